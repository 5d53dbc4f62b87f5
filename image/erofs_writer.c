/*
 * File data is written as it arrives, each file from a block boundary. Finishing then takes two
 * passes over the nodes: one chains them breadth first and gives each inode its place, and one
 * fills in the metadata, which is built in memory and written at once.
 *
 * It trusts the tree, whose names and link targets image/tree.c has checked and bounded. It never
 * looks into a file's data, except to see whether that is all zeros.
 *
 * A node's "body" is what the metadata holds for it: a directory's entries, or a link's target.
 */
#include "image/erofs_writer.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

/* The largest body that fits after its inode, in one block. */
#define INLINE_MAX (EROFS_BLOCK_SIZE - sizeof(struct erofs_inode))

/* Block numbers have 32 bits. */
#define SIZE_LIMIT ((uint64_t)UINT32_MAX * EROFS_BLOCK_SIZE)

/* Moves on to a fresh block, and returns its number. Block 0 is kept for the superblock. */
static uint32_t start_block(struct erofs_writer *writer)
{
    writer->size = ROUND_UP(MAX(writer->size, 1), EROFS_BLOCK_SIZE);
    return (uint32_t)(writer->size / EROFS_BLOCK_SIZE);
}

static bool write_at(const struct erofs_writer *writer, const void *bytes, size_t size,
                     uint64_t position, struct error *error)
{
    if (!pwrite_all(writer->fd, bytes, size, writer->offset + position))
        return fail_errno(error, "cannot store the files");
    return true;
}

/* `size` is not 0. Zeros are left as a hole. */
static bool write_next(struct erofs_writer *writer, const char *bytes, size_t size,
                       struct error *error)
{
    uint64_t position = writer->size;
    if (size > SIZE_LIMIT - position)
        return fail(error, "the files take more than 16 TiB");
    writer->size += size;

    if (!bytes || bytes_are_zeros(bytes, size))
        return true;
    return write_at(writer, bytes, size, position, error);
}

void erofs_list_hole(struct tree_node *file, uint64_t size)
{
    uint64_t first = ROUND_UP(file->size, EROFS_BLOCK_SIZE) / EROFS_BLOCK_SIZE;
    uint64_t end = (file->size + size) / EROFS_BLOCK_SIZE;
    if (first >= end)
        return;

    uint32_t count = file->hole_count;
    if (count > 0 && file->holes[count - 1].end == first) {
        file->holes[count - 1].end = (uint32_t)end;
        return;
    }
    if (count == EROFS_HOLES_MAX)
        return;

    file->holes = xreallocarray(file->holes, count + 1, sizeof *file->holes);
    file->holes[file->hole_count++] = (struct erofs_hole){(uint32_t)first, (uint32_t)end};
}

bool erofs_append(struct erofs_writer *writer, struct tree_node *file, const void *bytes,
                  size_t size, struct error *error)
{
    if (size == 0)
        return true;

    /* A file's blocks are contiguous, so one that has been left cannot be continued. */
    if (file->size == 0)
        file->first_block = start_block(writer);
    if (!S_ISREG(file->mode) ||
        (uint64_t)file->first_block * EROFS_BLOCK_SIZE + file->size != writer->size)
        return fail(error, "data arrived for something that is not the file being written");

    if (!bytes)
        erofs_list_hole(file, size);

    file->size += size;
    return write_next(writer, bytes, size, error);
}

static void append_zeros(struct buffer *out, size_t size)
{
    memset(buffer_reserve(out, size), 0, size);
    buffer_commit(out, size);
}

static void pad_to_block(struct buffer *out)
{
    append_zeros(out, ROUND_UP(out->size, EROFS_BLOCK_SIZE) - out->size);
}

/* A directory entry's type, by the number that readdir would give it. */
static const uint8_t entry_types[IFTODT(S_IFMT) + 1] = {
    [DT_REG] = EROFS_TYPE_FILE,
    [DT_DIR] = EROFS_TYPE_DIRECTORY,
    [DT_LNK] = EROFS_TYPE_SYMLINK,
    [DT_FIFO] = EROFS_TYPE_FIFO,
    [DT_CHR] = EROFS_TYPE_CHARACTER_DEVICE,
    [DT_BLK] = EROFS_TYPE_BLOCK_DEVICE,
};

/* Adds a block with as many of the entries as fit, and returns how many. At least one does. */
static size_t encode_directory_block(const struct tree_entry *entries, size_t most,
                                     struct buffer *out)
{
    size_t count = 0;
    for (size_t used = 0; count < most; count++) {
        used += sizeof(struct erofs_dirent) + strlen(entries[count].name);
        if (used > EROFS_BLOCK_SIZE)
            break;
    }

    pad_to_block(out);
    size_t start = out->size;
    append_zeros(out, count * sizeof(struct erofs_dirent));
    for (size_t i = 0; i < count; i++) {
        ((struct erofs_dirent *)(out->data + start))[i] = (struct erofs_dirent){
            .nid = entries[i].node->nid,
            .name_offset = (uint16_t)(out->size - start),
            .type = entry_types[IFTODT(entries[i].node->mode)],
        };
        buffer_append_text(out, entries[i].name);
    }
    return count;
}

/* Its size does not depend on the nids in it, so it can be measured before they are known. */
static struct buffer encode_body(const struct tree_node *node)
{
    struct buffer body = {0};
    if (S_ISLNK(node->mode))
        buffer_append_text(&body, node->target);

    for (size_t done = 0; done < node->listed;)
        done += encode_directory_block(node->listing + done, node->listed - done, &body);
    return body;
}

/*
 * Lists a directory's entries in strcmp order, with "." and ".." among them. It counts a link for
 * each, and chains the nodes not met before. Returns the chain's end.
 */
static struct tree_node *list_directory(struct tree_node *directory, struct tree_node *last)
{
    struct tree_entry dots[] = {{".", directory}, {"..", directory->parent}};
    struct buffer list = {0};
    buffer_append(&list, dots, sizeof dots);
    tree_append_entries(directory, &list);

    directory->listing = (struct tree_entry *)list.data;
    directory->listed = (uint32_t)(list.size / sizeof *dots);
    qsort(directory->listing, directory->listed, sizeof *dots, tree_compare_entries);

    for (size_t i = 0; i < directory->listed; i++) {
        struct tree_node *node = directory->listing[i].node;
        node->links++;
        if (node->number == 0) {
            node->number = last->number + 1;
            last->next = node;
            last = node;
        }
    }
    return last;
}

/*
 * The first pass chains the nodes and gives each its nid. The chain is its own queue, so depth
 * costs no stack. Returns the size of all the inodes, in whole blocks.
 */
static uint64_t place_inodes(struct tree_node *root)
{
    uint64_t offset = sizeof(struct erofs_inode); /* a nid of 0 would be inode number 0 on Linux */
    root->number = 1;

    for (struct tree_node *node = root, *last = root; node; node = node->next) {
        if (S_ISDIR(node->mode))
            last = list_directory(node, last);

        CLEANUP(buffer_free) struct buffer body = encode_body(node);
        size_t size = sizeof(struct erofs_inode);
        if (body.size <= INLINE_MAX)
            size += body.size;

        /* An inode and its inline body lie within one block. */
        if (offset % EROFS_BLOCK_SIZE + size > EROFS_BLOCK_SIZE)
            offset = ROUND_UP(offset, EROFS_BLOCK_SIZE);

        node->nid = offset / EROFS_SLOT_SIZE;
        offset += ROUND_UP(size, EROFS_SLOT_SIZE);
    }
    return ROUND_UP(offset, EROFS_BLOCK_SIZE);
}

/* The second pass. `meta` has room for every inode, and large bodies are added after them. */
static void encode_inode(struct tree_node *node, uint32_t meta_block, struct buffer *meta)
{
    CLEANUP(buffer_free) struct buffer body = encode_body(node);
    size_t offset = node->nid * EROFS_SLOT_SIZE;
    struct erofs_inode inode = {
        .format = EROFS_FORMAT_PLAIN,
        .mode = (uint16_t)node->mode,
        .size = S_ISREG(node->mode) ? node->size : body.size,
        .first_block = node->first_block,
        .number = node->number,
        .uid = node->owner,
        .gid = node->group,
        .mtime = node->mtime.tv_sec,
        .mtime_ns = (uint32_t)node->mtime.tv_nsec,
        .links = MAX(node->links, 1), /* a lone file has no name */
    };

    if (node->hole_count > 0) {
        inode.holes_offset = (uint64_t)meta_block * EROFS_BLOCK_SIZE + meta->size;
        inode.hole_count = node->hole_count;
        buffer_append(meta, node->holes, node->hole_count * sizeof *node->holes);
    }

    if (body.size > INLINE_MAX) {
        pad_to_block(meta);
        inode.first_block = meta_block + (uint32_t)(meta->size / EROFS_BLOCK_SIZE);
        buffer_append(meta, body.data, body.size);
        pad_to_block(meta);
    } else if (body.size > 0) {
        inode.format = EROFS_FORMAT_INLINE;
        memcpy(meta->data + offset + sizeof inode, body.data, body.size);
    }

    memcpy(meta->data + offset, &inode, sizeof inode);
}

bool erofs_write_metadata(struct erofs_writer *writer, const char *bytes, size_t size,
                          struct erofs_super super, struct error *error)
{
    super.meta_block = start_block(writer);
    if (!write_next(writer, bytes, size, error))
        return false;

    super.blocks = start_block(writer);
    return write_at(writer, &super, sizeof super, EROFS_SUPER_OFFSET, error);
}

bool erofs_finish(struct erofs_writer *writer, struct tree *tree, struct error *error)
{
    CLEANUP(buffer_free) struct buffer meta = {0};
    append_zeros(&meta, place_inodes(tree->root));

    struct erofs_super super = {
        .magic = EROFS_MAGIC,
        .block_bits = EROFS_BLOCK_BITS,
        .root_nid = (uint16_t)tree->root->nid,
    };
    for (struct tree_node *node = tree->root; node; node = node->next, super.inodes++)
        encode_inode(node, start_block(writer), &meta);

    pad_to_block(&meta);
    return erofs_write_metadata(writer, meta.data, meta.size, super, error);
}
