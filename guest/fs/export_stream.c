/* Writes the records of guest/abi/export.h. Nothing here allocates. */
#include "guest/fs/export_stream.h"

#include "guest/fs/slot.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"

void export_flush(struct exporter *exporter)
{
    console_write(exporter->console, grant_buffer, exporter->used);
    exporter->used = 0;
}

/* Returns where the next bytes go, with room for at least `size` of them. */
static char *make_room(struct exporter *exporter, size_t size)
{
    if (exporter->used + size > GRANT_BUFFER_SIZE)
        export_flush(exporter);
    return grant_buffer + exporter->used;
}

void export_put(struct exporter *exporter, const void *bytes, size_t size)
{
    memcpy(make_room(exporter, size), bytes, size);
    exporter->used += size;
}

void export_record(struct exporter *exporter, struct export_record record, const char *name)
{
    record.name_size = (u8)strlen(name);
    export_put(exporter, &record, sizeof record);
    export_put(exporter, name, record.name_size);
}

void export_mark(struct exporter *exporter, u8 type)
{
    export_record(exporter, (struct export_record){.type = type}, "");
}

static void put_entry(struct exporter *exporter, u8 type, const char *name,
                      const struct inode *inode, u64 kept_at)
{
    struct export_record record = {
        .type = type,
        .mode = (u16)(type == EXPORT_SYMLINK ? 0 : inode->mode & MODE_BITS),
        .mtime = inode->modified.tv_sec,
        .mtime_ns = (u32)inode->modified.tv_nsec,
        .size = type == EXPORT_FOLDER ? 0 : inode->size,
        .offset = kept_at,
    };
    export_record(exporter, record, name);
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

void export_range(struct exporter *exporter, u64 start, u64 end)
{
    struct export_record record = {.type = EXPORT_DATA, .offset = start, .size = end - start};
    export_put(exporter, &record, sizeof record);
}

/* The range has no hole, and starts on a page. */
static void put_data(struct exporter *exporter, const struct inode *inode, u64 start, u64 end)
{
    while (start < end) {
        char *out = make_room(exporter, PAGE_SIZE);
        size_t most = MIN(pages_in(end - start), (GRANT_BUFFER_SIZE - exporter->used) / PAGE_SIZE);
        size_t count = copy_pages(inode, start / PAGE_SIZE, most, out);

        size_t size = MIN(count * PAGE_SIZE, end - start);
        exporter->used += size;
        start += size;
    }
}

bool has_stored_data(struct inode *inode)
{
    if (inode->size == 0 || inode->size != inode->lower_size)
        return false;

    u64 number = 0;
    for (const struct slot *slot; (slot = slot_next(inode, &number)); number++)
        if (slot_was_written(*slot))
            return false;
    return true;
}

static void put_file(struct exporter *exporter, const char *name, struct inode *inode)
{
    if (inode->exported_as) {
        struct export_record record = {.type = EXPORT_LINK, .offset = inode->exported_as - 1};
        export_record(exporter, record, name);
        return;
    }
    inode->exported_as = ++exporter->file_count;

    bool is_kept = exporter->keeps_files && has_stored_data(inode);
    put_entry(exporter, EXPORT_FILE, name, inode, is_kept ? inode->lower_offset / PAGE_SIZE : 0);

    u64 start = cache_next_data(inode, 0);
    while (start < inode->size) {
        u64 end = cache_next_hole(inode, start);
        export_range(exporter, start, end);
        if (!is_kept)
            put_data(exporter, inode, start, end);
        start = cache_next_data(inode, end);
    }
}

void export_entry(struct exporter *exporter, const char *name, struct inode *inode)
{
    if (S_ISDIR(inode->mode)) {
        put_entry(exporter, EXPORT_FOLDER, name, inode, 0);
    } else if (S_ISREG(inode->mode)) {
        put_file(exporter, name, inode);
    } else if (S_ISLNK(inode->mode)) {
        put_entry(exporter, EXPORT_SYMLINK, name, inode, 0);
        export_put(exporter, inode->target, inode->size);
    } else {
        note("%s: left out \"%s\", which is a socket, a FIFO or a device", inode->mount->grant,
             name);
    }
}
