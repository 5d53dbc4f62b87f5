#include "image/tree_edit.h"

#include <search.h>
#include <stdlib.h>

static struct tree_entry *find_entry(const struct tree_node *directory, const char *name)
{
    struct tree_entry **found =
        tfind(&(struct tree_entry){.name = name}, &directory->entries, tree_compare_entries);
    return found ? *found : NULL;
}

struct tree_node *tree_find(const struct tree_node *directory, const char *name)
{
    struct tree_entry *entry = find_entry(directory, name);
    return entry ? entry->node : NULL;
}

struct tree_node *tree_add_special(struct tree *tree, struct tree_node *directory, const char *name,
                                   mode_t mode, struct error *error)
{
    if (!S_ISFIFO(mode) && !S_ISCHR(mode) && !S_ISBLK(mode)) {
        error_set(error, false, "\"%s\" is of no kind of file that an image can hold", name);
        return NULL;
    }

    /* Such a node is like an empty file in all but its type. */
    struct tree_node *node = tree_add(tree, directory, name, S_IFREG, NULL, error);
    if (node)
        node->mode = mode;
    return node;
}

void tree_remove(struct tree_node *directory, const char *name)
{
    struct tree_entry *entry = find_entry(directory, name);
    if (entry)
        tdelete(entry, &directory->entries, tree_compare_entries);
    free(entry);
}

struct tree_entry *tree_list(const struct tree_node *directory, size_t *count)
{
    struct buffer list = {0};
    tree_append_entries(directory, &list);
    *count = list.size / sizeof(struct tree_entry);
    return (struct tree_entry *)list.data;
}
