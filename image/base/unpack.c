/* Paths and layers in the unpacker's tree. Layers follow the OCI image specification's layer.md. */
#include "image/base/unpack.h"

#include <stdlib.h>
#include <string.h>

#include "image/build/stage.h"

#define WHITEOUT ".wh."
#define OPAQUE   ".wh..wh..opq"

struct walk {
    struct unpacker *unpacker;
    struct tree_node *root;
    bool makes_folders;
    unsigned links;
};

static unsigned depth_of(const struct tree_node *folder)
{
    unsigned depth = 0;
    for (; folder->parent != folder; folder = folder->parent)
        depth++;
    return depth;
}

struct tree_node *unpack_add_folder(struct unpacker *unpacker, struct tree_node *parent,
                                    const char *name)
{
    /* Links let a short path reach any depth, and the walks of this tree are recursive. */
    if (depth_of(parent) > STAGE_DEPTH_MAX) {
        error_set(unpacker->error, false, "a path is deeper than %d folders", STAGE_DEPTH_MAX);
        return NULL;
    }

    struct tree_node *node =
        tree_add(&unpacker->tree, parent, name, S_IFDIR | 0755, NULL, unpacker->error);
    if (node)
        node->mtime.tv_sec = STAGE_MTIME;
    return node;
}

struct tree_node *unpack_new_root(struct unpacker *unpacker)
{
    const char *name = pool_printf(&unpacker->pool, "%zu", unpacker->tree.entry_count);
    return unpack_add_folder(unpacker, unpacker->tree.root, name);
}

static struct tree_node *enter_path(struct walk *walk, struct tree_node *folder, const char *path);

static struct tree_node *enter_name(struct walk *walk, struct tree_node *folder, const char *name)
{
    struct error *error = walk->unpacker->error;
    if (strcmp(name, ".") == 0)
        return folder;
    if (strcmp(name, "..") == 0)
        return folder == walk->root ? folder : folder->parent;

    struct tree_node *node = tree_find(folder, name);
    if (!node)
        return walk->makes_folders ? unpack_add_folder(walk->unpacker, folder, name) : NULL;
    if (S_ISDIR(node->mode))
        return node;
    if (!node->target) {
        error_set(error, false, "its path goes through %s, which is a file", name);
        return NULL;
    }

    walk->links++;
    if (walk->links > LINKS_MAX) {
        error_set(error, false, "its path goes through %s, where links form a loop", name);
        return NULL;
    }
    return enter_path(walk, folder, node->target);
}

static struct tree_node *enter_path(struct walk *walk, struct tree_node *folder, const char *path)
{
    if (*path == '/')
        folder = walk->root;

    CLEANUP(pool_free) struct pool pool = {0};
    struct list names = pool_words(&pool, path, "/");
    for (size_t i = 0; folder && i < names.count; i++)
        folder = enter_name(walk, folder, names.items[i]);
    return folder;
}

struct tree_node *unpack_enter(struct unpacker *unpacker, struct tree_node *root,
                               struct tree_node *start, const char *path)
{
    struct walk walk = {unpacker, root, .makes_folders = true};
    return enter_path(&walk, start, path);
}

struct tree_node *unpack_find(struct unpacker *unpacker, struct tree_node *root, const char *path)
{
    CLEANUP(pool_free) struct pool pool = {0};
    const char *normal = path_normal(&pool, path);

    struct walk walk = {unpacker, root, .makes_folders = false};
    struct tree_node *folder = enter_path(&walk, root, path_folder(&pool, normal));
    return folder ? tree_find(folder, path_name(normal)) : NULL;
}

static bool is_whiteout(const char *name)
{
    return strncmp(name, WHITEOUT, strlen(WHITEOUT)) == 0;
}

static void remove_all(struct tree_node *folder)
{
    size_t count;
    struct tree_entry *entries = tree_list(folder, &count);
    for (size_t i = 0; i < count; i++)
        tree_remove(folder, entries[i].name);
    free(entries);
}

/* The folder under `lower` that takes the contents of one of the layer's folders. */
static struct tree_node *merged_folder(struct unpacker *unpacker, struct tree_node *root,
                                       struct tree_node *lower, const struct tree_entry *entry)
{
    const struct tree_node *new = entry->node;
    struct tree_node *folder = tree_find(lower, entry->name);
    bool is_described = new->data != NULL;

    /* A layer that adds lib/x and says nothing of lib leaves a link of that name in place. */
    if (folder && folder->target && !is_described)
        return unpack_enter(unpacker, root, lower, entry->name);

    if (!folder || !S_ISDIR(folder->mode)) {
        tree_remove(lower, entry->name);
        folder = unpack_add_folder(unpacker, lower, entry->name);
    }
    if (folder && is_described) {
        folder->mode = new->mode;
        folder->owner = new->owner;
        folder->group = new->group;
        folder->mtime = new->mtime;
    }
    return folder;
}

static bool merge_folder(struct unpacker *unpacker, struct tree_node *root, struct tree_node *lower,
                         const struct tree_node *layer);

static bool merge_entry(struct unpacker *unpacker, struct tree_node *root, struct tree_node *lower,
                        const struct tree_entry *entry)
{
    if (!S_ISDIR(entry->node->mode)) {
        tree_remove(lower, entry->name);
        return tree_link(&unpacker->tree, lower, entry->name, entry->node, unpacker->error);
    }

    struct tree_node *folder = merged_folder(unpacker, root, lower, entry);
    if (!folder)
        return fail(unpacker->error, "%s: %s", entry->name, unpacker->error->text);
    return merge_folder(unpacker, root, folder, entry->node);
}

/* Whiteouts go first: they hide only what lower layers hold, wherever they stand in their own. */
static bool merge_folder(struct unpacker *unpacker, struct tree_node *root, struct tree_node *lower,
                         const struct tree_node *layer)
{
    size_t count;
    struct tree_entry *entries = tree_list(layer, &count);

    if (tree_find(layer, OPAQUE))
        remove_all(lower);
    for (size_t i = 0; i < count; i++)
        if (is_whiteout(entries[i].name))
            tree_remove(lower, entries[i].name + strlen(WHITEOUT));

    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        if (!is_whiteout(entries[i].name))
            ok = merge_entry(unpacker, root, lower, &entries[i]);
    free(entries);
    return ok;
}

bool unpack_merge(struct unpacker *unpacker, struct tree_node *root, struct tree_node *layer)
{
    return merge_folder(unpacker, root, root, layer);
}
