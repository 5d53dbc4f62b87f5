/*
 * The two ways to store a container image. An OCI layout has index.json, whose descriptors lead by
 * digest to a manifest, and from there to the settings and the layers. `docker save` has
 * manifest.json, which names them by path; newer versions write both.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "image/base/unpack.h"

#define JSON_SIZE_MAX   (4 * MIB)
#define LAYERS_MAX      512
#define DESCRIPTORS_MAX 256 /* followed in search of the manifest */

struct container {
    struct unpacker *unpacker;
    struct tree_node *archive;
    struct error *error;
    json_t *documents; /* owns all that has been parsed */
    unsigned descriptors;

    const char *config;
    struct list layers; /* paths */
};

bool container_is_image(struct tree_node *archive)
{
    bool is_root = tree_find(archive, "bin") || tree_find(archive, "usr");
    return (tree_find(archive, "oci-layout") && tree_find(archive, "index.json")) ||
           (tree_find(archive, "manifest.json") && !is_root);
}

/* A file that is named after a digest, as every blob and docker's settings are, must have it. */
static bool open_member(struct container *container, const char *path, struct extent *file)
{
    struct unpacker *unpacker = container->unpacker;
    struct pool *pool = &unpacker->pool;
    struct tree_node *node = unpack_find(unpacker, container->archive, path);
    if (node && node->target) { /* docker stores a repeated layer as a link to its twin */
        const char *folder = path_folder(pool, path_normal(pool, path));
        node = unpack_find(unpacker, container->archive,
                           path_normal(pool, path_join(pool, folder, node->target)));
    }
    if (!node || !S_ISREG(node->mode))
        return fail(container->error, "the image lacks %s", path);
    const struct member *member = node->data;
    *file = (struct extent){unpacker->spool, member->offset, member->size};

    const char *name = path_name(path);
    if (strncmp(name, "sha256:", strlen("sha256:")) == 0)
        name += strlen("sha256:");
    struct digest expected, found;
    if (!digest_parse(pool_printf(pool, "sha256:%.*s", (int)strcspn(name, "."), name), &expected))
        return true;
    return extent_digest(file, NULL, NULL, &found, container->error) &&
           (digest_equal(&found, &expected) ||
            fail(container->error, "%s does not match its digest", path));
}

static json_t *read_json(struct container *container, const char *path)
{
    struct extent file;
    if (!open_member(container, path, &file))
        return NULL;
    size_t size = MIN(file.size, JSON_SIZE_MAX);
    char *text = xcalloc(1, size + 1);
    json_t *json = size == file.size && extent_read(&file, text, size, 0)
                       ? json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL)
                       : NULL;
    free(text);
    if (json)
        json_array_append_new(container->documents, json);
    else
        error_set(container->error, false, "%s is not JSON of at most %llu MiB", path,
                  JSON_SIZE_MAX / MIB);
    return json;
}

static const char *blob_path(struct container *container, const json_t *descriptor)
{
    const char *text = json_get_text(descriptor, "digest");
    struct digest digest;
    if (text && digest_parse(text, &digest))
        return pool_printf(&container->unpacker->pool, "blobs/sha256/%s", strchr(text, ':') + 1);
    error_set(container->error, false, "a descriptor has no SHA-256 digest");
    return NULL;
}

/* What names no platform may be for any. */
static bool suits_this_machine(const json_t *platform)
{
    const char *architecture = json_get_text(platform, "architecture");
    const char *system = json_get_text(platform, "os");
    return (!architecture || strcmp(architecture, "amd64") == 0) &&
           (!system || strcmp(system, "linux") == 0);
}

static bool more_than_one(struct container *container)
{
    return fail(container->error, "it holds more than one image: save just the one to run");
}

static bool read_oci_manifest(struct container *container, const json_t *manifest)
{
    const char *config = blob_path(container, json_object_get(manifest, "config"));
    if (!config)
        return false;
    if (container->config) /* one image may have several tags */
        return strcmp(config, container->config) == 0 || more_than_one(container);
    container->config = config;
    const json_t *layer;
    size_t i;
    json_array_foreach (json_object_get(manifest, "layers"), i, layer) {
        const char *path = blob_path(container, layer);
        if (!path)
            return false;
        list_add(&container->layers, path);
    }
    return true;
}

static bool read_oci(struct container *container, const char *path)
{
    if (++container->descriptors > DESCRIPTORS_MAX)
        return fail(container->error, "its index has more than %d manifests", DESCRIPTORS_MAX);
    const json_t *document = read_json(container, path), *descriptor;
    if (!document)
        return false;
    if (!json_object_get(document, "manifests"))
        return read_oci_manifest(container, document);
    size_t i;
    json_array_foreach (json_object_get(document, "manifests"), i, descriptor) {
        if (!suits_this_machine(json_object_get(descriptor, "platform")))
            continue;
        const char *next = blob_path(container, descriptor);
        if (!next || !read_oci(container, next))
            return false;
    }
    return true;
}

static bool read_docker(struct container *container)
{
    const json_t *images = read_json(container, "manifest.json"), *layer;
    if (!images)
        return false;
    if (json_array_size(images) > 1)
        return more_than_one(container);
    container->config = json_get_text(json_array_get(images, 0), "Config");
    size_t i;
    json_array_foreach (json_object_get(json_array_get(images, 0), "Layers"), i, layer)
        list_add(&container->layers, json_is_string(layer) ? json_string_value(layer) : "");
    return true;
}

static bool apply_layer(struct container *container, const char *path, const char *diff_id,
                        struct tree_node *root)
{
    struct unpacker *unpacker = container->unpacker;
    struct extent file;
    struct digest expected, found;
    if (!diff_id || !digest_parse(diff_id, &expected))
        return fail(container->error, "the image gives no SHA-256 digest for its layer %s", path);
    struct tree_node *layer = unpack_new_root(unpacker);
    if (!layer || !open_member(container, path, &file))
        return false;
    if (!unpack_tar(unpacker, &file, layer, root, &found) ||
        (!digest_equal(&found, &expected) &&
         !fail(container->error, "it does not match its digest")) ||
        !unpack_merge(unpacker, root, layer))
        return fail(container->error, "layer %s: %s", path, container->error->text);
    return true;
}

static bool unpack_image(struct container *container, struct tree_node *root, json_t **settings)
{
    if (!(tree_find(container->archive, "manifest.json") ? read_docker(container)
                                                         : read_oci(container, "index.json")))
        return false;
    if (!container->config)
        return fail(container->error, "it holds no image for linux/amd64");
    const json_t *config = read_json(container, container->config);
    if (!config)
        return false;
    if (!suits_this_machine(config))
        return fail(container->error, "the image is for another platform: use one for linux/amd64");
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    size_t count = container->layers.count;
    if (count > LAYERS_MAX || count != json_array_size(diff_ids))
        return fail(container->error,
                    "the image has more than %d layers, or not the number that it states",
                    LAYERS_MAX);
    for (size_t i = 0; i < count; i++)
        if (!apply_layer(container, container->layers.items[i],
                         json_string_value(json_array_get(diff_ids, i)), root))
            return false;
    json_t *found = json_object_get(config, "config");
    *settings = json_is_object(found) ? json_incref(found) : json_object();
    return true;
}

json_t *container_unpack(struct unpacker *unpacker, struct tree_node *archive,
                         struct tree_node *root)
{
    struct container container = {unpacker, archive, unpacker->error, json_array(), 0, NULL, {0}};
    json_t *settings = NULL;
    unpack_image(&container, root, &settings);
    json_decref(container.documents);
    list_free(&container.layers);
    return settings;
}
