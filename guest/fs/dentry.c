#include "guest/fs/dentry.h"

#include "guest/fs/context.h"
#include "guest/fs/erofs.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/trust/trust.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"

#define BUCKETS_MIN 64

struct dentry *tree_root;

/* Every name in the tree, hashed with its folder. Unlike an array, an index needs no run of pages.
 */
static struct {
    struct index buckets;
    size_t size, count;
} names;

static u64 bucket_of(const struct dentry *folder, const char *name)
{
    u64 hash = (u64)folder;
    while (*name)
        hash = (hash ^ (u8)*name++) * 0x9e3779b97f4a7c15;
    return (hash >> 32) & (names.size - 1);
}

static struct dentry **chain_of(const struct dentry *dentry)
{
    return (struct dentry **)index_slot(&names.buckets, bucket_of(dentry->parent, dentry->name));
}

static void hash_in(struct dentry *dentry)
{
    struct dentry **chain = chain_of(dentry);
    dentry->next_in_bucket = *chain;
    *chain = dentry;
}

static void grow_names(void)
{
    struct index old = names.buckets;
    names.buckets = (struct index){0};
    names.size = MAX(names.size * 4, BUCKETS_MIN);
    for (u64 bucket = 0, *chain; (chain = index_next(&old, &bucket)); bucket++) {
        for (struct dentry *dentry = (struct dentry *)*chain, *next; dentry; dentry = next) {
            next = dentry->next_in_bucket;
            hash_in(dentry);
        }
    }
    index_clear(&old);
}

struct dentry *dentry_in_memory(const struct dentry *folder, const char *name)
{
    struct dentry *dentry = (struct dentry *)index_get(&names.buckets, bucket_of(folder, name));
    while (dentry && (dentry->parent != folder || strcmp(dentry->name, name) != 0))
        dentry = dentry->next_in_bucket;
    return dentry;
}

static void list_last(struct dentry *dentry)
{
    struct inode *folder = dentry->parent->inode;
    dentry->position = folder->folder.next_position++;
    *index_slot(&folder->contents, dentry->position) = (u64)dentry;
}

static void attach(struct dentry *dentry)
{
    if (names.count++ >= 2 * names.size)
        grow_names();
    hash_in(dentry);
    list_last(dentry);
    dentry->parent->inode->mount->entries++;
}

static void detach(struct dentry *dentry)
{
    folder_complete(dentry->parent);
    struct dentry **link = chain_of(dentry);
    while (*link != dentry)
        link = &(*link)->next_in_bucket;
    *link = dentry->next_in_bucket;
    names.count--;
    dentry->parent->inode->mount->entries--;
    index_remove(&dentry->parent->inode->contents, dentry->position);
}

struct dentry *dentry_create(struct dentry *parent, const char *name, struct inode *inode)
{
    size_t size = strnlen(name, NAME_MAX);
    struct dentry *dentry = kalloc(sizeof *dentry + size + 1);
    dentry->references = 1;
    dentry->name = memcpy(dentry + 1, name, size);
    dentry->parent = dentry_get(parent);
    dentry->inode = inode;
    return dentry;
}

struct dentry *dentry_get(struct dentry *dentry)
{
    if (dentry)
        dentry->references++;
    return dentry;
}

static void free_name(struct dentry *dentry)
{
    if (dentry->name != (char *)(dentry + 1))
        kfree(dentry->name);
}

void dentry_put(struct dentry *dentry)
{
    while (dentry && !--dentry->references) {
        struct dentry *parent = dentry->parent;
        if (dentry->inode)
            inode_put(dentry->inode);
        free_name(dentry);
        kfree(dentry);
        dentry = parent;
    }
}

struct dentry *dentry_add(struct dentry *folder, const char *name, struct inode *inode)
{
    struct dentry *dentry = dentry_create(folder, name, inode);
    attach(dentry);
    return dentry;
}

void dentry_remove(struct dentry *dentry)
{
    detach(dentry);
    dentry->removed = true;
    dentry_put(dentry);
}

/* The references to the old folder and the new are the caller's to settle. */
static void rename_detached(struct dentry *dentry, struct dentry *folder, const char *name)
{
    char *copy = kstrdup(name);
    free_name(dentry);
    dentry->name = copy;
    dentry->parent = folder;
    attach(dentry);
}

void dentry_move(struct dentry *dentry, struct dentry *folder, const char *name)
{
    struct dentry *old_folder = dentry->parent;
    detach(dentry);
    rename_detached(dentry, dentry_get(folder), name);
    dentry_put(old_folder);
}

void dentry_exchange(struct dentry *a, struct dentry *b)
{
    struct dentry *folder = a->parent;
    char *name = kstrdup(a->name);
    folder_complete(b->parent);
    detach(a);
    detach(b);
    rename_detached(a, b->parent, b->name);
    rename_detached(b, folder, name);
    kfree(name);
}

static struct dentry *with_inode(struct dentry *dentry)
{
    if (!dentry || dentry->inode)
        return dentry;

    if (dentry->mount) {
        dentry->inode = grant_attach(dentry->mount);
    } else {
        dentry->inode = erofs_read_inode(dentry->parent->inode->mount, dentry->nid);
        trust_notice(dentry);
    }
    return dentry;
}

static struct dentry *add_lower(struct dentry *folder, const struct erofs_entry *entry)
{
    struct dentry *dentry = dentry_add(folder, entry->name, NULL);
    dentry->nid = entry->nid;
    dentry->type = entry->type;
    folder->inode->mount->lower_entries--;
    return dentry;
}

/* The lower disk's entry wins over a synthetic one, unless that is a mount. */
static struct dentry *find_beneath(struct dentry *folder, const char *name)
{
    const struct node *node = node_child(folder->inode->node, name);
    struct erofs_entry entry;
    if ((node && node->mount) || !erofs_find(folder->inode, name, &entry))
        return node ? node_supply(folder, node) : NULL;
    struct dentry *dentry = with_inode(add_lower(folder, &entry));
    if (node)
        node_merge(dentry->inode, node);
    return dentry;
}

struct dentry *dentry_lookup(struct dentry *folder, const char *name)
{
    if (folder->inode->mount->kind->generated)
        return node_generate(folder, name);
    struct dentry *dentry = dentry_in_memory(folder, name);
    if (!dentry && !folder->inode->folder.complete)
        dentry = find_beneath(folder, name);
    return dentry_get(with_inode(dentry));
}

/* Relists a name that is already here, so that the order does not depend on earlier look-ups. */
static void take_lower_entry(void *folder, const struct erofs_entry *entry)
{
    struct dentry *dentry = dentry_in_memory(folder, entry->name);
    if (dentry) {
        index_remove(&dentry->parent->inode->contents, dentry->position);
        list_last(dentry);
    } else {
        add_lower(folder, entry);
    }
}

void folder_complete(struct dentry *folder)
{
    struct inode *inode = folder->inode;
    if (inode->folder.complete || inode->mount->kind->generated || inode->mount->stale)
        return;
    const struct node *child = inode->node ? inode->node->children : NULL;
    for (; child && child->name; child++)
        dentry_put(dentry_lookup(folder, child->name));
    erofs_list(inode, take_lower_entry, folder);
    inode->folder.complete = true;
}

struct dentry *folder_entry(struct dentry *folder, u64 position)
{
    folder_complete(folder);
    u64 *slot = index_next(&folder->inode->contents, &position);
    return slot ? (struct dentry *)*slot : NULL;
}

static struct dentry *entry_with_inode(const struct dentry *folder, u64 position)
{
    for (u64 *slot; (slot = index_next(&folder->inode->contents, &position)); position++) {
        struct dentry *entry = (struct dentry *)*slot;
        if (entry->inode && !entry->mount)
            return entry;
    }
    return NULL;
}

struct dentry *dentry_next_in_use(const struct dentry *dentry)
{
    struct dentry *next = S_ISDIR(dentry->inode->mode) ? entry_with_inode(dentry, 0) : NULL;
    for (; !next && !dentry->mount; dentry = dentry->parent)
        next = entry_with_inode(dentry->parent, dentry->position + 1);
    return next;
}

bool dentry_is_within(const struct dentry *dentry, const struct dentry *top)
{
    while (dentry && dentry != top)
        dentry = dentry->parent;
    return dentry;
}

static long describe_nameless(const struct dentry *dentry, char path[PATH_MAX])
{
    if (S_ISREG(dentry->inode->mode))
        return snprintf(path, PATH_MAX, "/%s (deleted)", dentry->name);
    if (dentry->name[0] == '[' || !(dentry->inode->mode & S_IFMT))
        return snprintf(path, PATH_MAX, "anon_inode:%s", dentry->name);
    return snprintf(path, PATH_MAX, "%s:[%lu]", dentry->name, dentry->inode->number);
}

long dentry_path(const struct dentry *dentry, char path[PATH_MAX])
{
    if (!dentry->parent && dentry != tree_root)
        return describe_nameless(dentry, path);
    const char *suffix = dentry->removed ? " (deleted)" : "";
    size_t start = PATH_MAX - 1 - strlen(suffix);
    memcpy(path + start, suffix, PATH_MAX - start);
    for (; dentry->parent && dentry != fs_context()->root; dentry = dentry->parent) {
        size_t size = strlen(dentry->name);
        if (size + 1 > start)
            return -ENAMETOOLONG;
        start -= size + 1;
        path[start] = '/';
        memcpy(path + start + 1, dentry->name, size);
    }
    if (path[start] != '/')
        path[--start] = '/';
    memmove(path, path + start, PATH_MAX - start);
    return (long)(PATH_MAX - 1 - start);
}
