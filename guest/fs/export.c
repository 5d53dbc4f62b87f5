/* Sends each output and volume to the host, in the form of guest/abi/export.h. */
#include "guest/abi/export.h"

#include "guest/drivers/virtio.h"
#include "guest/fs/cache.h"
#include "guest/fs/fs.h"
#include "guest/fs/open.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"

struct exporter {
    struct virtio_device *console;
    size_t used; /* of grant_buffer */
    u64 file_count;
    struct index sent; /* for each inode with several names: its file's number, plus 1 */
};

static void flush(struct exporter *exporter)
{
    console_write(exporter->console, grant_buffer, exporter->used);
    exporter->used = 0;
}

/* `size` is far below GRANT_BUFFER_SIZE. */
static void put(struct exporter *exporter, const void *bytes, size_t size)
{
    if (exporter->used + size > GRANT_BUFFER_SIZE)
        flush(exporter);
    memcpy(grant_buffer + exporter->used, bytes, size);
    exporter->used += size;
}

static void put_record(struct exporter *exporter, struct export_record record, const char *name)
{
    record.name_size = (u8)strlen(name);
    put(exporter, &record, sizeof record);
    put(exporter, name, record.name_size);
}

static void put_entry(struct exporter *exporter, u8 type, const struct dentry *dentry)
{
    const struct inode *inode = dentry->inode;
    struct export_record record = {
        .type = type,
        .mode = (u16)(type == EXPORT_SYMLINK ? 0 : inode->mode & MODE_BITS),
        .mtime = inode->modified.tv_sec,
        .mtime_ns = (u32)inode->modified.tv_nsec,
        .size = type == EXPORT_FOLDER ? 0 : inode->size,
    };
    put_record(exporter, record, dentry->name);
}

static void put_data(struct exporter *exporter, struct inode *inode, u64 start, u64 end)
{
    struct export_record record = {.type = EXPORT_DATA, .offset = start, .size = end - start};
    put_record(exporter, record, "");
    while (start < end) {
        if (exporter->used == GRANT_BUFFER_SIZE)
            flush(exporter);
        struct iter out = iter_of_kernel(grant_buffer + exporter->used,
                                         MIN(end - start, GRANT_BUFFER_SIZE - exporter->used));
        size_t count = cache_read(inode, start, &out);
        exporter->used += count;
        start += count;
    }
}

static void put_file(struct exporter *exporter, const struct dentry *dentry)
{
    struct inode *inode = dentry->inode;
    u64 earlier = index_get(&exporter->sent, inode->number);
    if (earlier) {
        struct export_record record = {.type = EXPORT_LINK, .offset = earlier - 1};
        put_record(exporter, record, dentry->name);
        return;
    }
    exporter->file_count++;
    if (inode->links > 1)
        *index_slot(&exporter->sent, inode->number) = exporter->file_count;
    put_entry(exporter, EXPORT_FILE, dentry);
    for (u64 start, end = 0; (start = cache_next_data(inode, end)) < inode->size;) {
        end = cache_next_hole(inode, start);
        put_data(exporter, inode, start, end);
    }
}

static void put_tree(struct exporter *exporter, const struct mount *mount)
{
    const struct export_record end = {.type = EXPORT_END};
    const struct dentry *folder = mount->root;
    for (struct dentry *dentry = mount->root; (dentry = dentry_next_in_mount(dentry));) {
        for (; folder != dentry->parent; folder = folder->parent)
            put_record(exporter, end, "");
        const struct inode *inode = dentry->inode;
        if (S_ISDIR(inode->mode)) {
            put_entry(exporter, EXPORT_FOLDER, dentry);
            folder = dentry;
        } else if (S_ISREG(inode->mode)) {
            put_file(exporter, dentry);
        } else if (S_ISLNK(inode->mode)) {
            put_entry(exporter, EXPORT_SYMLINK, dentry);
            put(exporter, inode->target, inode->size);
        } else {
            note("%s: left out \"%s\", which is a socket, a FIFO or a device", mount->grant,
                 dentry->name);
        }
    }
    for (; folder != mount->root->parent; folder = folder->parent)
        put_record(exporter, end, "");
}

static void export_mount(const struct mount *mount, struct virtio_device *console)
{
    struct exporter exporter = {.console = console};
    struct export_header header = {EXPORT_MAGIC, EXPORT_VERSION};
    put(&exporter, &header, sizeof header);
    if (mount->changed)
        put_tree(&exporter, mount);
    else if (grant_lower_disk(mount->grant))
        put_record(&exporter, (struct export_record){.type = EXPORT_UNCHANGED}, "");
    else
        put_record(&exporter, (struct export_record){.type = EXPORT_END}, "");
    flush(&exporter);
    index_clear(&exporter.sent);
}

void fs_export(void)
{
    block_devices_flush();
    list_for_each (mount, &mounts, struct mount, link) {
        struct virtio_device *console =
            mount->grant && !mount->stale ? virtio_find(MACHINE_ROLE_EXPORT, mount->grant) : NULL;
        if (console)
            export_mount(mount, console);
    }
}
