#include "image/build/contents.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* PEP 552. With no flags, Python uses the file only if the source still has this time and size. */
struct pyc_header {
    uint32_t magic;
    uint32_t flags;
    uint32_t source_mtime;
    uint32_t source_size;
};

struct copier {
    struct stage *stage;
    struct erofs_writer *writer;
    void *written; /* nodes, by digest */
    struct error *error;

    /* The file in hand. */
    const char *folder;
    struct tree_entry file;
};

static bool is_pyc(const char *folder, const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, ".pyc") == 0 && strcmp(path_name(folder), "__pycache__") == 0;
}

/*
 * Every source gets a new time in the image, which would make Python compile it again at each
 * start. So a cached file that is valid on the host gets that time too, and a stale one another.
 */
static void restamp_pyc(struct stage *stage, const char *folder, const char *name, char *start)
{
    struct pyc_header header;
    memcpy(&header, start, sizeof header);
    if (header.flags != 0)
        return;
    const char *path =
        pool_printf(&stage->pool, "%s/../%.*s.py", folder, (int)strcspn(name, "."), name);
    const struct tree_node *node = stage_find(stage, path, NULL);
    const struct origin *source = node ? node->data : NULL;
    bool valid =
        source && source->file && header.source_mtime == (uint32_t)source->file->stamp.mtime.tv_sec;
    header.source_mtime = valid ? STAGE_MTIME : STAGE_MTIME - 1;
    memcpy(start, &header, sizeof header);
}

static int compare_digests(const void *left, const void *right)
{
    const struct origin *a = ((const struct tree_node *)left)->data;
    const struct origin *b = ((const struct tree_node *)right)->data;
    return memcmp(&a->digest, &b->digest, sizeof a->digest);
}

/*
 * Takes back a file that equals an earlier one, and shares that one's blocks. This stands in for
 * the host's hard links, which do not survive a copy of the sources and so may not count.
 */
static bool share_blocks(struct copier *copier, struct tree_node *node, uint64_t size_before)
{
    struct tree_node **twin = tsearch(node, &copier->written, compare_digests);
    if (!twin)
        return fail(copier->error, "out of memory");
    if (*twin == node || node->size == 0)
        return true;
    node->first_block = (*twin)->first_block;
    copier->writer->size = size_before;
    return ftruncate(copier->writer->fd, (off_t)(copier->writer->offset + size_before)) == 0 ||
           fail_errno(copier->error, "cannot write the image");
}

static bool copy_piece(void *context, char *piece, size_t size)
{
    struct copier *copier = context;
    struct tree_node *node = copier->file.node;
    const struct origin *origin = node->data;
    if (node->size == 0 && size >= sizeof(struct pyc_header) && origin->file &&
        is_pyc(copier->folder, copier->file.name))
        restamp_pyc(copier->stage, copier->folder, copier->file.name, piece);
    progress_show(&copier->stage->progress, "copying", copier->writer->size / MIB, "MiB");
    return erofs_append(copier->writer, node, piece, size, copier->error);
}

static bool copy_file(struct copier *copier, const char *folder, const struct tree_entry *entry)
{
    struct origin *origin = entry->node->data;
    struct extent extent;
    if (origin->size > IMAGE_ROOT_MAX - MIN(copier->writer->size, IMAGE_ROOT_MAX))
        return fail(copier->error, "the image would be above the limit of %llu GiB",
                    IMAGE_ROOT_MAX / GIB);
    if (!stage_open(copier->stage, origin, &extent, copier->error))
        return false;
    uint64_t size_before = copier->writer->size;
    copier->folder = folder;
    copier->file = *entry;
    bool ok = extent_digest(&extent, copy_piece, copier, &origin->digest, copier->error) ||
              fail(copier->error, "%s in the image: %s",
                   path_join(&copier->stage->pool, folder, entry->name), copier->error->text);
    origin->written = true;
    return stage_close(origin, &extent, copier->error) && ok &&
           share_blocks(copier, entry->node, size_before);
}

static bool copy_folder(struct copier *copier, const char *path, const struct tree_node *folder)
{
    size_t count;
    struct tree_entry *entries = tree_list(folder, &count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const struct tree_node *node = entries[i].node;
        if (S_ISDIR(node->mode))
            ok = copy_folder(copier, path_join(&copier->stage->pool, path, entries[i].name), node);
        else if (S_ISREG(node->mode) && !((const struct origin *)node->data)->written)
            ok = copy_file(copier, path, &entries[i]);
    }
    free(entries);
    return ok;
}

static void leave_to_tree(void *node)
{
    (void)node;
}

bool contents_write(struct stage *stage, struct erofs_writer *writer, struct error *error)
{
    struct copier copier = {.stage = stage, .writer = writer, .error = error};
    bool ok = copy_folder(&copier, "/", stage->tree.root);
    tdestroy(copier.written, leave_to_tree);
    return ok && erofs_finish(writer, &stage->tree, error);
}
