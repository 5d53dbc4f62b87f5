/*
 * The two ways to store a container image. An OCI layout has index.json, whose descriptors lead by
 * digest to a manifest, and from there to the settings and the layers. `docker save` has
 * manifest.json, which names them by path; newer versions write both.
 */
#include "image/base/container.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "image/base/platform.h"
#include "image/base/tar.h"

#define JSON_SIZE_MAX   (4 * MIB)
#define LAYERS_MAX      512
#define DESCRIPTORS_MAX 256 /* followed in search of the manifest */

#define TAG_ANNOTATION "org.opencontainers.image.ref.name"

/* The best image that has been found so far. */
struct choice {
    unsigned rank;
    const char *tag;
    const char *configuration; /* a path */
    struct list layers;        /* paths */
    bool has_rival;            /* another image suits as well, and has another tag */
};

struct container {
    struct unpacker *unpacker;
    struct tree_node *archive;
    const char *tag;
    struct error *error;
    json_t *documents; /* owns all that has been parsed */
    unsigned descriptors;
    struct choice choice;
    const char *lacking; /* a manifest that an index names, and that is not in the archive */
};

bool container_is_image(struct tree_node *archive)
{
    if (tree_find(archive, "oci-layout") && tree_find(archive, "index.json"))
        return true;

    bool is_root = tree_find(archive, "bin") || tree_find(archive, "usr");
    return tree_find(archive, "manifest.json") && !is_root;
}

static const struct member *find_member(struct container *container, const char *path)
{
    struct unpacker *unpacker = container->unpacker;
    struct pool *pool = &unpacker->pool;
    struct tree_node *node = unpack_find(unpacker, container->archive, path);

    /* docker stores a repeated layer as a link to its twin. */
    if (node && node->target) {
        const char *folder = path_folder(pool, path_normal(pool, path));
        node = unpack_find(unpacker, container->archive, path_join(pool, folder, node->target));
    }
    return node && S_ISREG(node->mode) ? node->data : NULL;
}

/* A file that is named after a digest, as every blob and docker's settings are, must have it. */
static bool open_member(struct container *container, const char *path, struct extent *file)
{
    const struct member *member = find_member(container, path);
    if (!member)
        return fail(container->error, "the image lacks %s", path);
    *file = (struct extent){container->unpacker->spool, member->offset, member->size};

    const char *name = path_name(path);
    if (strncmp(name, "sha256:", strlen("sha256:")) == 0)
        name += strlen("sha256:");
    CLEANUP(free_text) char *named = xasprintf("sha256:%.*s", (int)strcspn(name, "."), name);
    struct digest expected;
    if (!digest_parse(named, &expected))
        return true;

    struct digest found;
    if (!extent_digest(file, NULL, NULL, &found, container->error))
        return false;
    if (!digest_equal(&found, &expected))
        return fail(container->error, "%s does not match its digest", path);
    return true;
}

static json_t *parse_extent(const struct extent *file)
{
    if (file->size > JSON_SIZE_MAX)
        return NULL;
    CLEANUP(free_text) char *text = xcalloc(1, file->size + 1);
    if (!extent_read(file, text, file->size, 0))
        return NULL;

    /* An image's history quotes the commands that built it, whatever bytes they held. */
    return json_loadb(text, file->size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
}

static json_t *read_json(struct container *container, const char *path)
{
    struct extent file;
    if (!open_member(container, path, &file))
        return NULL;

    json_t *json = parse_extent(&file);
    if (!json) {
        error_set(container->error, false, "%s is not JSON of at most %llu MiB", path,
                  JSON_SIZE_MAX / MIB);
        return NULL;
    }
    json_array_append_new(container->documents, json);
    return json;
}

static const char *blob_path(struct container *container, const json_t *descriptor)
{
    const char *text = json_get_text(descriptor, "digest");
    struct digest digest;
    if (!text || !digest_parse(text, &digest)) {
        error_set(container->error, false, "a descriptor has no SHA-256 digest");
        return NULL;
    }
    return pool_printf(&container->unpacker->pool, "blobs/sha256/%s", strchr(text, ':') + 1);
}

static bool choose_layers(struct container *container, const json_t *manifest)
{
    const json_t *layer;
    size_t i;
    list_free(&container->choice.layers);
    json_array_foreach (json_object_get(manifest, "layers"), i, layer) {
        const char *path = blob_path(container, layer);
        if (!path)
            return false;
        list_add(&container->choice.layers, path);
    }
    return true;
}

/* Of images that suit equally the first is taken, as image-index.md advises. */
static bool consider_manifest(struct container *container, const json_t *manifest, unsigned rank,
                              const char *tag)
{
    struct choice *choice = &container->choice;
    if (!platform_is_runnable(manifest))
        return true;

    const char *path = blob_path(container, json_object_get(manifest, "config"));
    const json_t *configuration = path ? read_json(container, path) : NULL;
    if (!configuration)
        return false;
    rank = MAX(rank, platform_rank(configuration));
    if (rank == PLATFORM_UNSUITED)
        return true;

    /* One image may have several tags, and one tag an image for each platform. */
    if (choice->configuration && strcmp(path, choice->configuration) != 0 &&
        strcmp(tag, choice->tag) != 0)
        choice->has_rival = true;
    if (rank >= choice->rank)
        return true;

    choice->rank = rank;
    choice->tag = tag;
    choice->configuration = path;
    return choose_layers(container, manifest);
}

static bool follow_descriptor(struct container *container, const json_t *descriptor,
                              const char *tag)
{
    unsigned rank = platform_rank_descriptor(descriptor);
    if (rank == PLATFORM_UNSUITED)
        return true;
    container->descriptors++;
    if (container->descriptors > DESCRIPTORS_MAX)
        return fail(container->error, "its index has more than %d manifests", DESCRIPTORS_MAX);

    /* An index lists every platform, even where only one has been saved. */
    const char *path = blob_path(container, descriptor);
    if (!path)
        return false;
    if (!find_member(container, path)) {
        container->lacking = path;
        return true;
    }

    const json_t *document = read_json(container, path);
    if (!document)
        return false;
    if (!json_object_get(document, "manifests"))
        return consider_manifest(container, document, rank, tag);

    const json_t *inner;
    size_t i;
    json_array_foreach (json_object_get(document, "manifests"), i, inner)
        if (!follow_descriptor(container, inner, tag))
            return false;
    return true;
}

static bool choose_from_layout(struct container *container)
{
    const json_t *index = read_json(container, "index.json");
    if (!index)
        return false;

    const json_t *descriptor;
    size_t i;
    json_array_foreach (json_object_get(index, "manifests"), i, descriptor) {
        const char *tag = json_get_text(json_object_get(descriptor, "annotations"), TAG_ANNOTATION);
        if (!tag)
            tag = "";
        if (*container->tag && strcmp(tag, container->tag) != 0)
            continue;
        if (!follow_descriptor(container, descriptor, tag))
            return false;
    }
    return true;
}

/* docker spells a tag with its repository, which the user may give or leave out. */
static bool has_docker_tag(const json_t *image, const char *wanted)
{
    const json_t *tag;
    size_t i;
    json_array_foreach (json_object_get(image, "RepoTags"), i, tag) {
        const char *text = json_is_string(tag) ? json_string_value(tag) : "";
        if (strlen(text) < strlen(wanted))
            continue;
        const char *end = text + strlen(text) - strlen(wanted);
        if (strcmp(end, wanted) == 0 && (end == text || end[-1] == '/' || end[-1] == ':'))
            return true;
    }
    return false;
}

static bool choose_from_docker_save(struct container *container)
{
    struct choice *choice = &container->choice;
    const json_t *images = read_json(container, "manifest.json");
    if (!images)
        return false;

    const json_t *chosen = NULL;
    const json_t *item;
    size_t i;
    json_array_foreach (images, i, item) {
        if (*container->tag && !has_docker_tag(item, container->tag))
            continue;
        choice->has_rival = chosen != NULL;
        chosen = item;
    }

    choice->configuration = json_get_text(chosen, "Config");
    json_array_foreach (json_object_get(chosen, "Layers"), i, item)
        list_add(&choice->layers, json_is_string(item) ? json_string_value(item) : "");
    return true;
}

static bool choose_image(struct container *container)
{
    bool is_docker = tree_find(container->archive, "manifest.json") != NULL;
    bool ok = is_docker ? choose_from_docker_save(container) : choose_from_layout(container);
    if (!ok)
        return false;

    if (container->choice.has_rival)
        return fail(container->error, "it holds more than one image: name one, as in oci:PATH:TAG");
    if (container->choice.configuration)
        return true;
    if (container->lacking)
        return fail(container->error, "the image lacks %s", container->lacking);
    if (*container->tag)
        return fail(container->error, "it holds no image for linux/amd64 with the tag %s",
                    container->tag);
    return fail(container->error, "it holds no image for linux/amd64");
}

static bool unpack_layer(struct unpacker *unpacker, const struct extent *file,
                         const struct digest *expected, struct tree_node *root)
{
    struct tree_node *layer = unpack_new_root(unpacker);
    if (!layer)
        return false;

    struct digest found;
    if (!tar_unpack_layer(unpacker, file, layer, root, &found))
        return false;
    if (!digest_equal(&found, expected))
        return fail(unpacker->error, "it does not match its digest");
    return unpack_merge(unpacker, root, layer);
}

static bool apply_layer(struct container *container, const char *path, const char *diff_id,
                        struct tree_node *root)
{
    struct digest expected;
    if (!diff_id || !digest_parse(diff_id, &expected))
        return fail(container->error, "the image gives no SHA-256 digest for its layer %s", path);

    struct extent file;
    if (!open_member(container, path, &file))
        return false;
    if (!unpack_layer(container->unpacker, &file, &expected, root))
        return fail(container->error, "layer %s: %s", path, container->error->text);
    return true;
}

static bool unpack_image(struct container *container, struct tree_node *root, json_t **settings)
{
    if (!choose_image(container))
        return false;
    const json_t *configuration = read_json(container, container->choice.configuration);
    if (!configuration)
        return false;
    if (platform_rank(configuration) == PLATFORM_UNSUITED)
        return fail(container->error, "the image is for another platform: use one for linux/amd64");

    const struct list *layers = &container->choice.layers;
    const json_t *diff_ids = json_object_get(json_object_get(configuration, "rootfs"), "diff_ids");
    if (layers->count > LAYERS_MAX || layers->count != json_array_size(diff_ids))
        return fail(container->error,
                    "the image has more than %d layers, or not the number that it states",
                    LAYERS_MAX);
    for (size_t i = 0; i < layers->count; i++) {
        const char *diff_id = json_string_value(json_array_get(diff_ids, i));
        if (!apply_layer(container, layers->items[i], diff_id, root))
            return false;
    }

    json_t *found = json_object_get(configuration, "config");
    *settings = json_is_object(found) ? json_incref(found) : json_object();
    return true;
}

json_t *container_unpack(struct unpacker *unpacker, struct tree_node *archive, const char *tag,
                         struct tree_node *root)
{
    struct container container = {
        .unpacker = unpacker,
        .archive = archive,
        .tag = tag,
        .error = unpacker->error,
        .documents = json_array(),
        .choice.rank = PLATFORM_UNSUITED,
    };
    json_t *settings = NULL;
    unpack_image(&container, root, &settings);

    json_decref(container.documents);
    list_free(&container.choice.layers);
    return settings;
}
