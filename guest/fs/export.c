/*
 * Sends each output and volume to the host, in the form of guest/abi/export.h.
 *
 * That happens when the program has ended, when the host asks for it, and when memory has run out.
 * No thread runs again afterwards. In the last case this code is called from inside an allocation,
 * so it allocates nothing for a tree whose names are in memory, as an output's always are.
 */
#include "guest/abi/export.h"

#include <asm/signal.h>

#include "guest/drivers/platform.h"
#include "guest/drivers/virtio.h"
#include "guest/fs/fs.h"
#include "guest/fs/open.h"
#include "guest/fs/slot.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/power.h"
#include "guest/kernel/resume.h"
#include "guest/lib/string.h"

struct exporter {
    struct virtio_device *console;
    size_t used; /* of grant_buffer */
    u32 file_count;
};

static bool has_begun;

static void flush(struct exporter *exporter)
{
    console_write(exporter->console, grant_buffer, exporter->used);
    exporter->used = 0;
}

/* Returns where the next bytes go, with room for at least `size` of them. */
static char *make_room(struct exporter *exporter, size_t size)
{
    if (exporter->used + size > GRANT_BUFFER_SIZE)
        flush(exporter);
    return grant_buffer + exporter->used;
}

static void put(struct exporter *exporter, const void *bytes, size_t size)
{
    memcpy(make_room(exporter, size), bytes, size);
    exporter->used += size;
}

static void put_record(struct exporter *exporter, struct export_record record, const char *name)
{
    record.name_size = (u8)strlen(name);
    put(exporter, &record, sizeof record);
    put(exporter, name, record.name_size);
}

static void put_mark(struct exporter *exporter, u8 type)
{
    put_record(exporter, (struct export_record){.type = type}, "");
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

/*
 * Copies up to `most` pages of data from `first` on, and returns how many. One that is out of
 * memory goes straight from its disk to `out`, with those that follow it there.
 */
static size_t copy_pages(const struct inode *inode, u64 first, size_t most, char *out)
{
    struct slot slot = slot_at(inode, first);
    if (slot.frame) {
        memcpy(out, slot_page(slot), PAGE_SIZE);
        return 1;
    }

    size_t count = 1;
    for (; count < most; count++) {
        struct slot next = slot_at(inode, first + count);
        if (next.frame || next.block != (slot.block ? slot.block + count : 0))
            break;
    }

    void *pages[GRANT_BUFFER_SIZE / PAGE_SIZE];
    for (size_t i = 0; i < count; i++)
        pages[i] = out + i * PAGE_SIZE;
    pages_read(inode, first, pages, count);
    return count;
}

/* The range has no hole, and starts on a page. */
static void put_data(struct exporter *exporter, const struct inode *inode, u64 start, u64 end)
{
    struct export_record record = {.type = EXPORT_DATA, .offset = start, .size = end - start};
    put_record(exporter, record, "");

    while (start < end) {
        char *out = make_room(exporter, PAGE_SIZE);
        size_t most = MIN(pages_in(end - start), (GRANT_BUFFER_SIZE - exporter->used) / PAGE_SIZE);
        size_t count = copy_pages(inode, start / PAGE_SIZE, most, out);

        size_t size = MIN(count * PAGE_SIZE, end - start);
        exporter->used += size;
        start += size;
    }
}

static void put_file(struct exporter *exporter, const struct dentry *dentry)
{
    struct inode *inode = dentry->inode;
    if (inode->exported_as) {
        struct export_record record = {.type = EXPORT_LINK, .offset = inode->exported_as - 1};
        put_record(exporter, record, dentry->name);
        return;
    }
    inode->exported_as = ++exporter->file_count;

    put_entry(exporter, EXPORT_FILE, dentry);
    u64 start = cache_next_data(inode, 0);
    while (start < inode->size) {
        u64 end = cache_next_hole(inode, start);
        put_data(exporter, inode, start, end);
        start = cache_next_data(inode, end);
    }
}

static void put_tree(struct exporter *exporter, const struct mount *mount)
{
    const struct dentry *open_folder = mount->root;
    for (struct dentry *dentry = mount->root; (dentry = dentry_next_in_mount(dentry));) {
        for (; open_folder != dentry->parent; open_folder = open_folder->parent)
            put_mark(exporter, EXPORT_END);

        const struct inode *inode = dentry->inode;
        if (S_ISDIR(inode->mode)) {
            put_entry(exporter, EXPORT_FOLDER, dentry);
            open_folder = dentry;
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

    for (; open_folder != mount->root->parent; open_folder = open_folder->parent)
        put_mark(exporter, EXPORT_END);
}

static void export_mount(const struct mount *mount, struct virtio_device *console)
{
    struct exporter exporter = {.console = console};
    struct export_header header = {EXPORT_MAGIC, EXPORT_VERSION};
    put(&exporter, &header, sizeof header);

    if (mount->changed)
        put_tree(&exporter, mount);
    else if (grant_lower_disk(mount->grant))
        put_mark(&exporter, EXPORT_UNCHANGED);
    else
        put_mark(&exporter, EXPORT_END);
    flush(&exporter);
}

static bool host_has_asked(const struct virtio_device *console)
{
    const struct virtq *requests = &console->queues[0];
    return __atomic_load_n(&requests->used->idx, __ATOMIC_ACQUIRE) != 0;
}

enum selection {
    ALL_TREES,
    TREES_ASKED_FOR,
};

static void export_mounts(enum selection selection, bool with_lower_disk)
{
    list_for_each (mount, &mounts, struct mount, link) {
        if (!mount->grant || mount->stale || (mount->lower != NULL) != with_lower_disk)
            continue;
        struct virtio_device *console = virtio_find(MACHINE_ROLE_EXPORT, mount->grant);
        if (console && (selection == ALL_TREES || host_has_asked(console)))
            export_mount(mount, console);
    }
}

/* A tree on a lower disk may need memory for its names, and so fail. Those go last. */
static void export_trees(enum selection selection)
{
    has_begun = true;
    export_mounts(selection, false);
    export_mounts(selection, true);
}

void fs_export(void)
{
    block_devices_flush();
    export_trees(ALL_TREES);
}

void fs_export_out_of_memory(void)
{
    /* Such a guest has touched no grant, and to export would make a warm start of its end. */
    if (!has_begun && !resume_is_making_warm()) {
        if (boot.resume)
            platform_write32(MACHINE_POWER_BASE,
                             POWER_SOON | POWER_OUT_OF_MEMORY << POWER_REASON_SHIFT);
        export_trees(ALL_TREES);
    }
    power_off(POWER_OUT_OF_MEMORY, 0);
}

/* Services run only while every thread is at a point where it may sleep, so each tree is whole. */
static void serve_request(struct virtio_device *console)
{
    if (has_begun || !host_has_asked(console))
        return;

    /* A guest that was restored a moment ago may not have seen yet that a binding has changed. */
    resume_check_at_rest();
    block_devices_flush();
    export_trees(TREES_ASKED_FOR);
    power_off(POWER_SIGNALED, SIGKILL);
}

void export_listen(struct virtio_device *console)
{
    /* The host looks for this buffer when it needs it. A notification would end a warm start. */
    static char unused;
    virtq_add(&console->queues[0], &(struct segment){&unused, sizeof unused, true}, 1, console);
    console->service = serve_request;

    /* The interrupt starts masked, which would hide the request while a program computes. */
    interrupt_pending = true;
}
