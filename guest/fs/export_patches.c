/*
 * Sends only the inodes that have changed, if every folder of a volume still has just the entries
 * that the lower disk gives it. Names that came and went, as a database's journal does, do no harm.
 */
#include "guest/fs/cache.h"
#include "guest/fs/erofs.h"
#include "guest/fs/export_stream.h"
#include "guest/lib/format.h"

/* A patch carries all of a file's data. Past this, it is cheaper to keep that and send the tree. */
#define RESENT_MAX MIB

static void count_entry(void *count, const struct erofs_entry *entry)
{
    (void)entry;
    ++*(u64 *)count;
}

static bool has_stored_entries(struct inode *folder)
{
    u64 count = 0;
    u64 position = 0;
    for (u64 *slot; (slot = index_next(&folder->contents, &position)); position++, count++) {
        /* One that has no inode is only listed, and so has not moved. */
        const struct dentry *entry = (const struct dentry *)*slot;
        struct erofs_entry stored;
        if (entry->mount)
            return false;
        if (entry->inode && (!erofs_find(folder, entry->name, &stored) ||
                             number_of_nid(stored.nid) != entry->inode->number))
            return false;
    }

    /* A folder is completed before it loses a name. */
    if (!folder->folder.complete)
        return true;
    u64 stored_count = 0;
    erofs_list(folder, count_entry, &stored_count);
    return count == stored_count;
}

/* A patch lists no holes. */
static bool can_be_patched(struct inode *inode)
{
    if (S_ISDIR(inode->mode))
        return has_stored_entries(inode);
    if (!S_ISREG(inode->mode) || cache_next_hole(inode, 0) < inode->size)
        return false;
    return inode->size <= RESENT_MAX || !has_stored_data(inode);
}

/* Keys each changed inode by its number. The root's mode and time are not stored. */
static bool collect(const struct mount *mount, struct index *changed)
{
    for (struct dentry *dentry = mount->root; dentry; dentry = dentry_next_in_use(dentry)) {
        struct inode *inode = dentry->inode;
        if (inode->is_as_stored)
            continue;
        if (!erofs_has_inode(inode) || !can_be_patched(inode))
            return false;
        if (dentry != mount->root)
            *index_slot(changed, inode->number) = (u64)inode;
    }
    return true;
}

bool export_patches(struct exporter *exporter, const struct mount *mount)
{
    struct index changed = {0};
    if (!collect(mount, &changed)) {
        index_clear(&changed);
        return false;
    }

    struct export_record base = {EXPORT_BASE, .size = mount->lower_bytes->size,
                                 .offset = EXPORT_PATCHES};
    export_record(exporter, base, "");

    u64 number = 0;
    for (u64 *slot; (slot = index_next(&changed, &number)); number++) {
        struct inode *inode = (struct inode *)*slot;
        char name[24];
        snprintf(name, sizeof name, "%012lu", nid_of_number(number));
        export_entry(exporter, name, inode);
        if (S_ISDIR(inode->mode))
            export_mark(exporter, EXPORT_END);
    }

    export_mark(exporter, EXPORT_END);
    index_clear(&changed);
    return true;
}
