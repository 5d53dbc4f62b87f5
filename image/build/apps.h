/* Puts the guest programs that come with cordon (policy/apps.h) into an image. */
#pragma once

#include "image/build/stage.h"

/* Whether a spec's `program`, or an entry of its `files`, has the form "cordon:NAME". */
bool app_is_named(const char *name);

/*
 * Copies that program from beside cordon, and lists it as a source of the kind "app". Returns its
 * path in the image, or NULL.
 */
const char *app_add(struct stage *stage, const char *name, struct error *error);
