/*
 * Finishing takes three passes over the nodes: one chains them breadth first, one gives each inode
 * its place, and one fills in the metadata, which is built in memory and written at once.
 */
#include "image/erofs_writer.h"

#include <stdlib.h>
#include <string.h>

#include "guest/abi/erofs.h"

#define INLINE_MAX (EROFS_BLOCK_SIZE - sizeof(struct erofs_inode))

/* Block 0 is kept for the superblock. */
static uint32_t start_block(struct erofs_writer *writer)
{
    writer->size = ROUND_UP(MAX(writer->size, 1), EROFS_BLOCK_SIZE);
    return (uint32_t)(writer->size / EROFS_BLOCK_SIZE);
}

/* Zeros are left as a hole. */
static bool put(struct erofs_writer *writer, const char *bytes, size_t size, struct error *error)
{
    if (writer->size + size > (uint64_t)UINT32_MAX * EROFS_BLOCK_SIZE)
        return fail(error, "the files take more than 16 TiB");
    writer->size += size;
    return !bytes || (!*bytes && memcmp(bytes, bytes + 1, size - 1) == 0) ||
           pwrite_all(writer->fd, bytes, size, writer->offset + writer->size - size) ||
           fail_errno(error, "cannot store the files");
}

bool erofs_append(struct erofs_writer *writer, struct tree_node *file, const void *bytes,
                  size_t size, struct error *error)
{
    if (size == 0)
        return true;
    if (file != writer->current) {
        if (!S_ISREG(file->mode) || file->size > 0)
            return fail(error, "data arrived for something that is not the file being written");
        file->first_block = start_block(writer);
        writer->current = file;
    }
    file->size += size;
    return put(writer, bytes, size, error);
}

static void encode_directory_block(const struct tree_entry *entries, size_t count,
                                   struct buffer *out)
{
    size_t name_offset = count * sizeof(struct erofs_dirent);
    for (size_t i = 0; i < count; i++) {
        mode_t mode = entries[i].node->mode;
        struct erofs_dirent dirent = {
            .nid = entries[i].node->nid,
            .name_offset = (uint16_t)name_offset,
            .type = S_ISDIR(mode)   ? EROFS_TYPE_DIRECTORY
                    : S_ISLNK(mode) ? EROFS_TYPE_SYMLINK
                                    : EROFS_TYPE_FILE,
        };
        buffer_append(out, &dirent, sizeof dirent);
        name_offset += strlen(entries[i].name);
    }
    for (size_t i = 0; i < count; i++)
        buffer_append_text(out, entries[i].name);
}

static void pad(struct buffer *out, size_t size)
{
    memset(buffer_reserve(out, size), 0, size);
    buffer_commit(out, size);
}

/* Fills an empty list with a directory's entries, "." and ".." among them. Returns their count. */
static size_t list_entries(struct tree_node *node, struct buffer *list)
{
    if (!S_ISDIR(node->mode))
        return 0;
    struct tree_entry dots[] = {{".", node}, {"..", node->parent}};
    buffer_append(list, dots, sizeof dots);
    tree_append_entries(node, list);
    qsort(list->data, list->size / sizeof *dots, sizeof *dots, tree_compare_entries);
    return list->size / sizeof *dots;
}

/* The bytes that the metadata holds for a node: none for a regular file. */
static struct buffer encode_body(struct tree_node *node)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    size_t count = list_entries(node, &list);
    const struct tree_entry *entries = (struct tree_entry *)list.data;
    struct buffer body = {0};
    if (S_ISLNK(node->mode))
        buffer_append_text(&body, node->target);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (size_t used = 0; end < count; end++) {
            used += sizeof(struct erofs_dirent) + strlen(entries[end].name);
            if (used > EROFS_BLOCK_SIZE)
                break;
        }
        pad(&body, -body.size % EROFS_BLOCK_SIZE);
        encode_directory_block(entries + first, end - first, &body);
    }
    return body;
}

/* Chains the nodes that a path leads to, numbers them and counts their links. Returns how many. */
static uint32_t chain_nodes(struct tree_node *root)
{
    struct tree_node *last = root;
    root->number = 1;
    for (struct tree_node *node = root; node; node = node->next) {
        CLEANUP(buffer_free) struct buffer list = {0};
        for (size_t i = 0, count = list_entries(node, &list); i < count; i++) {
            struct tree_node *named = ((struct tree_entry *)list.data)[i].node;
            named->links++;
            if (!named->number) {
                named->number = last->number + 1;
                last = last->next = named;
            }
        }
    }
    return last->number;
}

/* Gives each node its nid, and returns the size of all the inodes in whole blocks. */
static uint64_t place_inodes(struct tree_node *root)
{
    uint64_t offset = sizeof(struct erofs_inode); /* a nid of 0 would be inode number 0 on Linux */
    for (struct tree_node *node = root; node; node = node->next) {
        CLEANUP(buffer_free) struct buffer body = encode_body(node);
        size_t size = sizeof(struct erofs_inode) + (body.size <= INLINE_MAX ? body.size : 0);
        if (offset % EROFS_BLOCK_SIZE + size > EROFS_BLOCK_SIZE)
            offset = ROUND_UP(offset, EROFS_BLOCK_SIZE);
        node->nid = offset / EROFS_SLOT_SIZE;
        offset += ROUND_UP(size, EROFS_SLOT_SIZE);
    }
    return ROUND_UP(offset, EROFS_BLOCK_SIZE);
}

static void encode_inode(struct tree_node *node, uint32_t meta_block, struct buffer *meta)
{
    CLEANUP(buffer_free) struct buffer body = encode_body(node);
    struct erofs_inode inode = {
        .format = EROFS_FORMAT_PLAIN,
        .mode = (uint16_t)node->mode,
        .size = S_ISREG(node->mode) ? node->size : body.size,
        .first_block = node->first_block,
        .number = node->number,
        .mtime = node->mtime.tv_sec,
        .mtime_ns = (uint32_t)node->mtime.tv_nsec,
        .links = MAX(node->links, 1), /* a lone file has no name */
    };
    size_t offset = node->nid * EROFS_SLOT_SIZE;
    if (body.size > INLINE_MAX) {
        inode.first_block = meta_block + (uint32_t)(meta->size / EROFS_BLOCK_SIZE);
        buffer_append(meta, body.data, body.size);
        pad(meta, -meta->size % EROFS_BLOCK_SIZE);
    } else if (body.size > 0) {
        inode.format = EROFS_FORMAT_INLINE;
        memcpy(meta->data + offset + sizeof inode, body.data, body.size);
    }
    memcpy(meta->data + offset, &inode, sizeof inode);
}

bool erofs_finish(struct erofs_writer *writer, struct tree *tree, struct error *error)
{
    uint32_t count = chain_nodes(tree->root), meta_block = start_block(writer);
    CLEANUP(buffer_free) struct buffer meta = {0};
    pad(&meta, place_inodes(tree->root));
    for (struct tree_node *node = tree->root; node; node = node->next)
        encode_inode(node, meta_block, &meta);

    struct erofs_super super = {
        .magic = EROFS_MAGIC,
        .block_bits = EROFS_BLOCK_BITS,
        .root_nid = (uint16_t)tree->root->nid,
        .inodes = count,
        .blocks = meta_block + (uint32_t)(meta.size / EROFS_BLOCK_SIZE),
        .meta_block = meta_block,
    };
    return put(writer, meta.data, meta.size, error) &&
           (pwrite_all(writer->fd, &super, sizeof super, writer->offset + EROFS_SUPER_OFFSET) ||
            fail_errno(error, "cannot store the files"));
}
