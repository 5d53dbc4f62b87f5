/* Which of the images in an OCI index is the one to run. These only look at parsed JSON. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>

#define PLATFORM_UNSUITED UINT_MAX

/*
 * How well a descriptor's `platform`, or an image's configuration, suits a guest. Lower is better.
 * The choice does not depend on this host's CPU, so every host builds the same image.
 */
unsigned platform_rank(const json_t *platform);

/* The same for a whole descriptor. One that names a signature, an SBOM or the like is unsuited. */
unsigned platform_rank_descriptor(const json_t *descriptor);

/* Whether a manifest is that of a container image, and not of some other artifact. */
bool platform_is_runnable(const json_t *manifest);
