/* The rules are those of image-index.md and manifest.md in the OCI image specification. */
#include "image/base/platform.h"

#include <string.h>

#include "base/json.h"
#include "base/macros.h"

/* Every x86-64 CPU runs the first, and fewer run each of the rest. */
static const char *const variants[] = {"v1", "v2", "v3", "v4"};

static const char *const manifest_types[] = {
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
};

static const char *const configuration_types[] = {
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
};

static const char *const architectures[] = {"amd64", "x86_64"};
static const char *const systems[] = {"linux"};

/* What is left out, or empty, may be anything. */
static bool may_be(const json_t *object, const char *name, const char *const *values, size_t count)
{
    const char *text = json_get_text(object, name);
    if (!text || *text == '\0')
        return true;

    for (size_t i = 0; i < count; i++)
        if (strcmp(text, values[i]) == 0)
            return true;
    return false;
}

unsigned platform_rank(const json_t *platform)
{
    if (!may_be(platform, "os", systems, ARRAY_COUNT(systems)))
        return PLATFORM_UNSUITED;
    if (!may_be(platform, "architecture", architectures, ARRAY_COUNT(architectures)))
        return PLATFORM_UNSUITED;

    unsigned rank = 0;
    while (rank < ARRAY_COUNT(variants) && !may_be(platform, "variant", &variants[rank], 1))
        rank++;
    return rank;
}

unsigned platform_rank_descriptor(const json_t *descriptor)
{
    if (!may_be(descriptor, "mediaType", manifest_types, ARRAY_COUNT(manifest_types)))
        return PLATFORM_UNSUITED;
    if (!may_be(descriptor, "artifactType", configuration_types, ARRAY_COUNT(configuration_types)))
        return PLATFORM_UNSUITED;
    return platform_rank(json_object_get(descriptor, "platform"));
}

bool platform_is_runnable(const json_t *manifest)
{
    const json_t *configuration = json_object_get(manifest, "config");
    if (!may_be(configuration, "mediaType", configuration_types, ARRAY_COUNT(configuration_types)))
        return false;
    if (!may_be(manifest, "artifactType", configuration_types, ARRAY_COUNT(configuration_types)))
        return false;

    /* Older signatures and attestations pose as images, and only their layers give them away. */
    const json_t *layer;
    size_t i;
    json_array_foreach (json_object_get(manifest, "layers"), i, layer) {
        const char *type = json_get_text(layer, "mediaType");
        if (type && !strstr(type, ".tar"))
            return false;
    }
    return true;
}
