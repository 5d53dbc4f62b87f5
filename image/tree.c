/* A directory is a balanced search tree of its entries, so no choice of names can make it slow. */
#include "image/tree.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "guest/abi/erofs.h"

int tree_compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct tree_entry *)a)->name, ((const struct tree_entry *)b)->name);
}

static struct tree_node *new_node(struct tree *tree, mode_t mode)
{
    struct tree_node *node = xcalloc(1, sizeof *node);
    node->mode = mode;
    node->older = tree->newest;
    tree->newest = node;
    return node;
}

void tree_init(struct tree *tree)
{
    *tree = (struct tree){0};
    tree->root = new_node(tree, S_IFDIR | 0755);
    tree->root->parent = tree->root;
}

void tree_free(struct tree *tree)
{
    while (tree->newest) {
        struct tree_node *node = tree->newest;
        tree->newest = node->older;
        tdestroy(node->entries, free);
        free(node->target);
        free(node);
    }
}

bool tree_link(struct tree *tree, struct tree_node *directory, const char *name,
               struct tree_node *node, struct error *error)
{
    size_t length = strlen(name);
    if (S_ISDIR(node->mode) && node->parent)
        return fail(error, "\"%s\" is a hard link to a folder", name);
    if (length > EROFS_NAME_MAX)
        return fail(error, "a name is longer than %d bytes: %.64s...", EROFS_NAME_MAX, name);
    if (length == 0 || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(error, "\"%s\" is not a file name", name);
    if (!S_ISDIR(directory->mode))
        return fail(error, "\"%s\" is inside something that is not a folder", name);
    if (tfind(&(struct tree_entry){.name = name}, &directory->entries, tree_compare_entries))
        return fail(error, "\"%s\" appears twice in one folder", name);
    if (tree->entry_count == TREE_ENTRIES_MAX)
        return fail(error, "there are more than %d files", TREE_ENTRIES_MAX);

    struct tree_entry *entry = xcalloc(1, sizeof *entry + length + 1);
    *entry = (struct tree_entry){memcpy(entry + 1, name, length + 1), node};
    if (!tsearch(entry, &directory->entries, tree_compare_entries))
        abort(); /* out of memory */
    node->name = node->name ?: entry->name;
    tree->entry_count++;
    return true;
}

static bool check_kind(const char *name, mode_t mode, const char *target, struct error *error)
{
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode))
        return fail(error, "\"%s\" is not a regular file, a folder or a symbolic link", name);
    return !S_ISLNK(mode) || (target && *target && strlen(target) <= EROFS_TARGET_MAX) ||
           fail(error, "the target of \"%s\" is empty, or longer than %d bytes", name,
                EROFS_TARGET_MAX);
}

struct tree_node *tree_add(struct tree *tree, struct tree_node *directory, const char *name,
                           mode_t mode, const char *target, struct error *error)
{
    struct tree_node *node = new_node(tree, mode);
    if (!check_kind(name, mode, target, error) || !tree_link(tree, directory, name, node, error))
        return NULL;
    node->parent = directory;
    node->target = S_ISLNK(mode) ? xstrdup(target) : NULL;
    return node;
}

static void list_entry(const void *slot, VISIT visit, void *list)
{
    if (visit == postorder || visit == leaf) /* twalk's "postorder" is between the two children */
        buffer_append(list, *(struct tree_entry *const *)slot, sizeof(struct tree_entry));
}

void tree_append_entries(const struct tree_node *directory, struct buffer *list)
{
    twalk_r(directory->entries, list_entry, list);
}
