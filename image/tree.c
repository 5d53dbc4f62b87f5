/*
 * Names come from archives, from the host's folders and from a guest's volume, so any may be
 * hostile. All of them pass through tree_link, which holds the checks. A directory is a balanced
 * search tree of its entries, so no choice of names can make it slow.
 */
#include "image/tree.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "guest/abi/erofs.h"

int tree_compare_entries(const void *a, const void *b)
{
    const struct tree_entry *left = a;
    const struct tree_entry *right = b;
    return strcmp(left->name, right->name);
}

/* The tree owns the node from here on, even if it never gets a name. */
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
        free(node->listing);
        free(node->target);
        free(node->holes);
        free(node);
    }
}

static bool check_name(const char *name, struct error *error)
{
    if (strlen(name) > EROFS_NAME_MAX)
        return fail(error, "a name is longer than %d bytes: %.64s...", EROFS_NAME_MAX, name);

    bool is_dots = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    if (*name == '\0' || is_dots || strchr(name, '/'))
        return fail(error, "\"%s\" is not a file name", name);
    return true;
}

bool tree_link(struct tree *tree, struct tree_node *directory, const char *name,
               struct tree_node *node, struct error *error)
{
    /* A second name for a directory could make a cycle, and the writer would never finish. */
    if (S_ISDIR(node->mode) && node->parent)
        return fail(error, "\"%s\" is a hard link to a folder", name);
    if (!check_name(name, error))
        return false;
    if (!S_ISDIR(directory->mode))
        return fail(error, "\"%s\" is inside something that is not a folder", name);

    if (tree->entry_count == TREE_ENTRIES_MAX)
        return fail(error, "there are more than %d files", TREE_ENTRIES_MAX);

    /* The entry and its name are one allocation, so `free` releases both. */
    struct tree_entry *entry = xcalloc(1, sizeof *entry + strlen(name) + 1);
    *entry = (struct tree_entry){memcpy(entry + 1, name, strlen(name)), node};

    struct tree_entry **found = tsearch(entry, &directory->entries, tree_compare_entries);
    if (!found)
        abort(); /* out of memory */
    if (*found != entry) {
        free(entry);
        return fail(error, "\"%s\" appears twice in one folder", name);
    }

    tree->entry_count++;
    if (!node->name)
        node->name = entry->name;
    return true;
}

static bool check_kind(const char *name, mode_t mode, const char *target, struct error *error)
{
    if (S_ISDIR(mode) || S_ISREG(mode))
        return true;
    if (!S_ISLNK(mode))
        return fail(error, "\"%s\" is not a regular file, a folder or a symbolic link", name);

    if (!target || *target == '\0' || strlen(target) > EROFS_TARGET_MAX)
        return fail(error, "the target of \"%s\" is empty, or longer than %d bytes", name,
                    EROFS_TARGET_MAX);
    return true;
}

struct tree_node *tree_add(struct tree *tree, struct tree_node *directory, const char *name,
                           mode_t mode, const char *target, struct error *error)
{
    if (!check_kind(name, mode, target, error))
        return NULL;

    struct tree_node *node = new_node(tree, mode);
    if (!tree_link(tree, directory, name, node, error))
        return NULL;

    node->parent = directory;
    if (S_ISLNK(mode))
        node->target = xstrdup(target);
    return node;
}

static void append_entry(const void *slot, VISIT visit, void *list)
{
    /* twalk's "postorder" visit is the one between a node's two children. */
    if (visit != postorder && visit != leaf)
        return;

    const struct tree_entry *const *entry = slot;
    buffer_append(list, *entry, sizeof **entry);
}

void tree_append_entries(const struct tree_node *directory, struct buffer *list)
{
    twalk_r(directory->entries, append_entry, list);
}
