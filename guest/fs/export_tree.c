/*
 * Sends a whole tree. Where a volume's files are kept, those that the task never looked up are sent
 * straight from the lower disk's table, and get no inode.
 */
#include "guest/fs/erofs.h"
#include "guest/fs/export_stream.h"

/* Sends an entry of the open folder that has no inode yet, or else gives it one. */
static void put_or_look_up(struct exporter *exporter, const char *name, u64 nid)
{
    struct erofs_inode stored;
    erofs_peek_inode(exporter->folder->inode->mount, nid, &stored);
    bool is_plain = S_ISREG(stored.mode) && stored.links == 1 && stored.hole_count == 0;
    if (!exporter->keeps_files || !is_plain) {
        dentry_put(dentry_lookup(exporter->folder, name));
        return;
    }

    struct export_record record = {
        .type = EXPORT_FILE,
        .mode = stored.mode & MODE_BITS,
        .mtime = stored.mtime,
        .mtime_ns = stored.mtime_ns,
        .size = stored.size,
        .offset = stored.first_block,
    };
    export_record(exporter, record, name);
    exporter->file_count++;
    if (stored.size > 0)
        export_range(exporter, 0, stored.size);
}

static void take_unlisted(void *context, const struct erofs_entry *entry)
{
    struct exporter *exporter = context;
    if (!dentry_in_memory(exporter->folder, entry->name))
        put_or_look_up(exporter, entry->name, entry->nid);
}

/* Afterwards each of its entries has been sent, or has an inode. */
static void open_folder(struct exporter *exporter, struct dentry *folder)
{
    exporter->folder = folder;
    if (!exporter->keeps_files)
        folder_complete(folder);
    if (!folder->inode->folder.complete)
        erofs_list(folder->inode, take_unlisted, exporter);

    u64 position = 0;
    for (u64 *slot; (slot = index_next(&folder->inode->contents, &position)); position++) {
        const struct dentry *entry = (const struct dentry *)*slot;
        if (!entry->inode && !entry->mount)
            put_or_look_up(exporter, entry->name, entry->nid);
    }
}

static void close_folders_within(struct exporter *exporter, const struct dentry *outer)
{
    for (; exporter->folder != outer; exporter->folder = exporter->folder->parent)
        export_mark(exporter, EXPORT_END);
}

void export_tree(struct exporter *exporter, const struct mount *mount)
{
    open_folder(exporter, mount->root);
    for (struct dentry *dentry = mount->root; (dentry = dentry_next_in_use(dentry));) {
        close_folders_within(exporter, dentry->parent);

        export_entry(exporter, dentry->name, dentry->inode);
        if (S_ISDIR(dentry->inode->mode))
            open_folder(exporter, dentry);
    }
    close_folders_within(exporter, mount->root->parent);
}
