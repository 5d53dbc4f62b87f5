/*
 * The sink that writes a volume's EROFS. Any link is safe here, since only a guest will follow it.
 *
 * A tree with a base is written as if it followed the old volume in one file. All its metadata is
 * new, and a kept file points at old blocks. The guest could read those anyway, so it may name any.
 *
 * With patches, the new table of inodes is a copy of the old one with a few fields replaced. Nids
 * count from the table's start, so every folder's listing stays true where it is. The table is
 * walked inode by inode, so a number that points anywhere else matches nothing. It was written by a
 * helper like this one, but is not trusted to be within bounds.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "image/erofs_writer.h"
#include "launcher/files/unpack.h"

struct volume {
    struct unpack_report *report;
    struct erofs_writer writer;
    bool has_patches;
    size_t base_blocks;
    bool *kept; /* for each of those, whether the new volume uses it */
};

static void take_base(void *context, bool has_patches)
{
    struct volume *volume = context;
    volume->has_patches = has_patches;
    volume->writer.size = volume->report->base_size;
    volume->base_blocks = volume->report->base_size / EROFS_BLOCK_SIZE;
    volume->kept = xcalloc(volume->base_blocks + 1, 1);
}

static void set_kept(struct volume *volume, uint64_t offset, uint64_t size, bool is_kept)
{
    for (uint64_t block = offset / EROFS_BLOCK_SIZE;
         block < volume->base_blocks && block * EROFS_BLOCK_SIZE < offset + size; block++)
        volume->kept[block] = is_kept;
}

static bool is_kept(const struct volume *volume, const struct tree_node *file)
{
    return file->first_block != 0 && file->first_block < volume->base_blocks;
}

/* What lies between is a hole, both in the host's file and for the next guest. */
static bool extend(void *context, struct tree_node *node, uint64_t size)
{
    struct volume *volume = context;
    if (!is_kept(volume, node))
        return erofs_append(&volume->writer, node, NULL, size - node->size, &volume->report->error);

    erofs_list_hole(node, size - node->size);
    node->size = size;
    return true;
}

static bool write_data(void *context, struct tree_node *file, uint64_t at, size_t size,
                       const void *bytes)
{
    struct volume *volume = context;
    if (!extend(volume, file, at))
        return false;
    if (bytes)
        return erofs_append(&volume->writer, file, bytes, size, &volume->report->error);

    file->size += size;
    set_kept(volume, (uint64_t)file->first_block * EROFS_BLOCK_SIZE + at, size, true);
    return true;
}

/* A kept file is refused: its blocks could be those of a listing, and be erased with it later. */
static bool patch_inode(struct volume *volume, const struct tree_node *patch,
                        struct erofs_inode *inode)
{
    if (is_kept(volume, patch) || (patch->mode & S_IFMT) != (inode->mode & S_IFMT))
        return false;

    inode->mode = (uint16_t)patch->mode;
    inode->mtime = patch->mtime.tv_sec;
    inode->mtime_ns = (uint32_t)patch->mtime.tv_nsec;
    if (S_ISREG(patch->mode)) {
        set_kept(volume, (uint64_t)inode->first_block * EROFS_BLOCK_SIZE, inode->size, false);
        inode->first_block = patch->first_block;
        inode->size = patch->size;
        inode->hole_count = 0;
    }
    return true;
}

/* Returns the inodes' size, or 0 if the patches do not fit. The report then counts them all. */
static size_t patch_table(struct volume *volume, const struct tree *patches, char *table,
                          size_t room, uint64_t inodes)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    tree_append_entries(patches->root, &list);
    const struct tree_entry *next = (struct tree_entry *)list.data;
    size_t left = list.size / sizeof *next;

    struct unpack_report *report = volume->report;
    report->entries = report->bytes = 0;
    size_t offset = sizeof(struct erofs_inode);
    for (uint64_t i = 0; i < inodes; i++) {
        /* Zeros fill a block in which the next inode did not fit. */
        if (offset < room && table[offset] == 0)
            offset = ROUND_UP(offset, EROFS_BLOCK_SIZE);
        if (offset > room - sizeof(struct erofs_inode))
            return 0;

        struct erofs_inode *inode = (struct erofs_inode *)(table + offset);
        if (left > 0 && strtoull(next->name, NULL, 10) == offset / EROFS_SLOT_SIZE) {
            if (!patch_inode(volume, next->node, inode))
                return 0;
            next++;
            left--;
        }

        report->entries += S_ISDIR(inode->mode) ? i > 0 : inode->links;
        report->bytes += S_ISDIR(inode->mode) ? 0 : inode->size;
        size_t body = inode->format == EROFS_FORMAT_INLINE ? inode->size % EROFS_BLOCK_SIZE : 0;
        offset += ROUND_UP(sizeof *inode + body, EROFS_SLOT_SIZE);
    }
    return left == 0 && offset <= room ? ROUND_UP(offset, EROFS_BLOCK_SIZE) : 0;
}

static bool finish_patches(struct volume *volume, const struct tree *patches, int old,
                           uint64_t quota)
{
    struct error *error = &volume->report->error;
    struct erofs_super super;
    if (!pread_exactly(old, &super, sizeof super, EROFS_SUPER_OFFSET) ||
        super.blocks != volume->base_blocks || super.meta_block >= super.blocks)
        return fail(error, "the task sent changes to another volume");

    uint64_t start = (uint64_t)super.meta_block * EROFS_BLOCK_SIZE;
    size_t room = volume->report->base_size - start;
    CLEANUP(free_text) char *table = xcalloc(1, room);
    if (!pread_exactly(old, table, room, start))
        return fail_errno(error, "cannot read the volume");

    memset(volume->kept, true, volume->base_blocks);
    size_t size = patch_table(volume, patches, table, room, super.inodes);
    if (size == 0)
        return fail(error, "the task sent changes that do not fit the volume");
    if (volume->report->bytes > quota) {
        volume->report->result = EXPORT_OVER_QUOTA;
        return fail(error, "its files are larger than its size allows");
    }

    set_kept(volume, start, size, false);
    return erofs_write_metadata(&volume->writer, table, size, super, error);
}

static bool finish(struct volume *volume, struct tree *tree, int old, uint64_t quota)
{
    struct erofs_writer *writer = &volume->writer;
    struct error *error = &volume->report->error;
    if (volume->has_patches ? !finish_patches(volume, tree, old, quota)
                            : !erofs_finish(writer, tree, error))
        return false;

    if (!pwrite_all(writer->fd, volume->kept, volume->base_blocks, writer->size))
        return fail_errno(error, "cannot store the files");
    return true;
}

void unpack_volume(const struct export_source *source, int old, int file,
                   struct unpack_report *report)
{
    struct volume volume = {report, .writer = {.fd = file}};
    const struct export_sink sink = {&volume, take_base, .write = write_data, .finish = extend};
    CLEANUP(tree_free) struct tree tree;
    export_read(source, &sink, &tree, report);

    if (report->result == EXPORT_WHOLE) {
        report->result = EXPORT_FAILED;
        if (finish(&volume, &tree, old, source->quota))
            report->result = EXPORT_WHOLE;
    }
    free(volume.kept);
}
