#include "guest/fs/synthetic/proc_memory.h"

#include <linux/fs.h>
#include <linux/mman.h>

#include "guest/fs/open.h"
#include "guest/mm/paging.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

/* Where the name starts in a line of `maps`. */
#define MAPS_NAME_COLUMN 73

/* What some regions have in memory, in bytes. */
struct tally {
    size_t resident, proportional, anonymous;
    size_t shared_clean, shared_dirty, private_clean, private_dirty;
};

/* And what all of a process's regions span, by their use. */
struct spans {
    size_t code, libraries, data, stack;
};

static void tally_page(struct tally *tally, u64 entry)
{
    /* The page cache holds a reference of its own. */
    bool is_file = entry_is_file(entry);
    u32 users = MAX(page_references(entry_page(entry)) - is_file, 1);
    bool is_dirty = !is_file || entry_is_writable(entry);

    tally->resident += PAGE_SIZE;
    tally->proportional += PAGE_SIZE / users;
    if (!is_file)
        tally->anonymous += PAGE_SIZE;
    if (users > 1)
        *(is_dirty ? &tally->shared_dirty : &tally->shared_clean) += PAGE_SIZE;
    else
        *(is_dirty ? &tally->private_dirty : &tally->private_clean) += PAGE_SIZE;
}

static void tally_region(struct tally *tally, const struct space *space,
                         const struct region *region)
{
    uaddr at = paging_next_mapped(space, region->start, region->end);
    for (; at < region->end; at = paging_next_mapped(space, at + PAGE_SIZE, region->end))
        tally_page(tally, paging_lookup(space, at));
}

static struct tally tally_space(const struct space *space)
{
    struct tally tally = {0};
    regions_for_each (region, &space->regions)
        tally_region(&tally, space, region);
    return tally;
}

static struct spans measure_spans(const struct space *space)
{
    struct spans spans = {0};
    regions_for_each (region, &space->regions) {
        size_t size = region->end - region->start;
        bool in_program =
            region->start >= space->layout.program_start && region->end <= space->layout.heap_start;
        if (region->flags & REGION_STACK)
            spans.stack += size;
        else if (region->protection & PROT_WRITE && !(region->flags & REGION_SHARED))
            spans.data += size;
        else if (region->protection & PROT_EXEC)
            *(in_program ? &spans.code : &spans.libraries) += size;
    }
    return spans;
}

static const char *anonymous_name(const struct space *space, const struct region *region)
{
    if (region->flags & REGION_VDSO)
        return "[vdso]";
    if (region->flags & REGION_STACK)
        return "[stack]";
    if (region->start < space->layout.heap_end && region->end > space->layout.heap_start)
        return "[heap]";
    return "";
}

static void put_region(struct text *out, const struct space *space, const struct region *region)
{
    const char rights[] = {
        region->protection & PROT_READ ? 'r' : '-',
        region->protection & PROT_WRITE ? 'w' : '-',
        region->protection & PROT_EXEC ? 'x' : '-',
        region->flags & REGION_SHARED ? 's' : 'p',
        '\0',
    };
    const struct inode *inode = region->file ? region->file->inode : NULL;
    char fields[MAPS_NAME_COLUMN + 32];
    snprintf(fields, sizeof fields, "%08lx-%08lx %s %08lx 00:%02x %lu ", region->start, region->end,
             rights, inode ? region->offset : 0, inode ? inode->mount->device : 0,
             inode ? inode->number : 0);

    char path[PATH_MAX];
    const char *name = anonymous_name(space, region);
    if (inode)
        name = dentry_path(region->file->dentry, path) < 0 ? "" : path;
    text_printf(out, "%-*s%s\n", *name ? MAPS_NAME_COLUMN : 0, fields, name);
}

static void put_size(struct text *out, const char *label, size_t bytes)
{
    text_printf(out, "%-16s%8zu kB\n", label, bytes / KIB);
}

static void put_tally(struct text *out, const struct tally *tally)
{
    put_size(out, "Rss:", tally->resident);
    put_size(out, "Pss:", tally->proportional);
    put_size(out, "Shared_Clean:", tally->shared_clean);
    put_size(out, "Shared_Dirty:", tally->shared_dirty);
    put_size(out, "Private_Clean:", tally->private_clean);
    put_size(out, "Private_Dirty:", tally->private_dirty);
    put_size(out, "Referenced:", tally->resident);
    put_size(out, "Anonymous:", tally->anonymous);
    put_size(out, "Swap:", 0);
    put_size(out, "SwapPss:", 0);
    put_size(out, "Locked:", 0);
}

static void put_flags(struct text *out, const struct region *region)
{
    const struct {
        bool holds;
        const char *name;
    } flags[] = {
        {region->protection & PROT_READ, "rd"},      {region->protection & PROT_WRITE, "wr"},
        {region->protection & PROT_EXEC, "ex"},      {region->flags & REGION_SHARED, "sh"},
        {region->flags & REGION_STACK, "gd"},        {region->flags & REGION_DONT_FORK, "dc"},
        {region->flags & REGION_WIPE_ON_FORK, "wf"},
    };

    text_printf(out, "VmFlags: ");
    for (size_t i = 0; i < ARRAY_COUNT(flags); i++)
        if (flags[i].holds)
            text_printf(out, "%s ", flags[i].name);
    text_printf(out, "\n");
}

void show_maps(struct text *out, const struct subject *subject)
{
    const struct space *space = subject->process->space;
    if (!space)
        return;

    regions_for_each (region, &space->regions)
        put_region(out, space, region);
}

void show_smaps(struct text *out, const struct subject *subject)
{
    const struct space *space = subject->process->space;
    if (!space)
        return;

    regions_for_each (region, &space->regions) {
        struct tally tally = {0};
        tally_region(&tally, space, region);

        put_region(out, space, region);
        put_size(out, "Size:", region->end - region->start);
        put_size(out, "KernelPageSize:", PAGE_SIZE);
        put_size(out, "MMUPageSize:", PAGE_SIZE);
        put_tally(out, &tally);
        put_flags(out, region);
    }
}

void show_smaps_rollup(struct text *out, const struct subject *subject)
{
    const struct space *space = subject->process->space;
    if (!space || !space->regions.count)
        return;

    struct tally tally = tally_space(space);
    text_printf(out, "%08lx-%08lx ---p 00000000 00:00 0 %34s\n", space_region_from(space, 0)->start,
                regions_last(&space->regions)->end, "[rollup]");
    put_tally(out, &tally);
}

void show_statm(struct text *out, const struct subject *subject)
{
    const struct space *space = subject->process->space;
    if (!space) {
        text_printf(out, "0 0 0 0 0 0 0\n");
        return;
    }

    struct tally tally = tally_space(space);
    struct spans spans = measure_spans(space);
    text_printf(out, "%zu %zu %zu %zu 0 %zu 0\n", space->mapped_bytes / PAGE_SIZE,
                tally.resident / PAGE_SIZE, (tally.resident - tally.anonymous) / PAGE_SIZE,
                spans.code / PAGE_SIZE, (spans.data + spans.stack) / PAGE_SIZE);
}

void put_memory_status(struct text *out, const struct subject *subject)
{
    const struct space *space = subject->process->space;
    if (!space)
        return;

    struct tally tally = tally_space(space);
    struct spans spans = measure_spans(space);
    const struct {
        const char *name;
        size_t bytes;
    } rows[] = {
        {"VmPeak", MAX(space->peak_mapped_bytes, space->mapped_bytes)},
        {"VmSize", space->mapped_bytes},
        {"VmLck", 0},
        {"VmHWM", space->peak_resident_pages * PAGE_SIZE},
        {"VmRSS", tally.resident},
        {"RssAnon", tally.anonymous},
        {"RssFile", tally.resident - tally.anonymous},
        {"RssShmem", 0},
        {"VmData", spans.data},
        {"VmStk", spans.stack},
        {"VmExe", spans.code},
        {"VmLib", spans.libraries},
        {"VmSwap", 0},
    };
    for (size_t i = 0; i < ARRAY_COUNT(rows); i++)
        text_printf(out, "%s:\t%8zu kB\n", rows[i].name, rows[i].bytes / KIB);
}

static long move_memory(const struct file *file, struct iter *iter, u64 *position, bool write)
{
    const struct process *process = process_named(file->inode->task);
    if (!process || !process->space || !iter->left)
        return 0;
    if (!ptrace_may_inspect(process))
        return -EACCES;

    size_t done = 0;
    while (iter->left) {
        char buffer[PAGE_SIZE];
        size_t wanted = MIN(iter->left, sizeof buffer);
        size_t moved = write ? iter_take(iter, buffer, wanted) : wanted;
        moved = space_force_copy(process->space, *position, buffer, moved, write);
        if (!write)
            moved = iter_put(iter, buffer, moved);

        *position += moved;
        done += moved;
        if (moved < wanted)
            break;
    }
    return done ? (long)done : -EIO;
}

static long memory_read(struct file *file, struct iter *out, u64 *position)
{
    return move_memory(file, out, position, false);
}

static long memory_write(struct file *file, struct iter *in, u64 *position)
{
    return move_memory(file, in, position, true);
}

static long memory_seek(struct file *file, i64 offset, int whence)
{
    return whence == SEEK_END ? -EINVAL : file_seek_within(file, offset, whence, 0);
}

const struct file_ops process_memory_ops = {
    .read = memory_read,
    .write = memory_write,
    .seek = memory_seek,
};
