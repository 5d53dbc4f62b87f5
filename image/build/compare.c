/*
 * Three things are compared: the source lists, the tables and the roots. Equal sources do not make
 * equal roots, since a spec may have moved a file. So where the roots' digests differ, each root is
 * walked for a digest of only what a spec decides: its files' paths, permissions and contents.
 */
#include "image/build/compare.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "guest/abi/erofs.h"
#include "image/build/lock.h"
#include "image/root.h"
#include "policy/apps.h"

struct walk {
    struct image_root *root;
    uint64_t inodes_offset;
    struct sha256 hash;
    struct error *error;
};

struct inode {
    struct erofs_inode stored;
    uint64_t data_offset;
};

static bool read_inode(struct walk *walk, uint64_t nid, struct inode *inode)
{
    uint64_t offset = walk->inodes_offset + nid * EROFS_SLOT_SIZE;
    if (!image_root_read(walk->root, &inode->stored, sizeof inode->stored, offset, walk->error))
        return false;

    if (inode->stored.format == EROFS_FORMAT_INLINE)
        inode->data_offset = offset + sizeof inode->stored;
    else
        inode->data_offset = (uint64_t)inode->stored.first_block * EROFS_BLOCK_SIZE;
    return true;
}

/* Reads the block of the inode's data that starts at `done`, and ends it with a NUL. */
static bool read_block(struct walk *walk, const struct inode *inode, uint64_t done,
                       char block[EROFS_BLOCK_SIZE + 1], size_t *size)
{
    *size = MIN(inode->stored.size - done, EROFS_BLOCK_SIZE);
    block[*size] = '\0';
    return image_root_read(walk->root, block, *size, inode->data_offset + done, walk->error);
}

static bool add_file(struct walk *walk, const struct inode *inode, const char *path)
{
    const uint64_t facts[] = {inode->stored.mode & ~(unsigned)(S_ISUID | S_ISGID),
                              inode->stored.size};
    sha256_add(&walk->hash, path, strlen(path) + 1);
    sha256_add(&walk->hash, facts, sizeof facts);

    char block[EROFS_BLOCK_SIZE + 1];
    size_t size;
    for (uint64_t done = 0; done < inode->stored.size; done += size) {
        if (!read_block(walk, inode, done, block, &size))
            return false;
        sha256_add(&walk->hash, block, size);
    }
    return true;
}

static bool add_node(struct walk *walk, uint64_t nid, const char *path);

static bool add_directory_block(struct walk *walk, const char *block, size_t size, const char *path)
{
    const struct erofs_dirent *entries = (const struct erofs_dirent *)block;
    if (size < sizeof *entries || entries[0].name_offset > size)
        return fail(walk->error, "a folder in the image is damaged");

    size_t count = entries[0].name_offset / sizeof *entries;
    for (size_t i = 0; i < count; i++) {
        size_t start = entries[i].name_offset;
        size_t end = i + 1 < count ? entries[i + 1].name_offset : size;
        if (start >= end || end > size)
            return fail(walk->error, "a folder in the image is damaged");

        CLEANUP(pool_free) struct pool pool = {0};
        const char *name = pool_printf(&pool, "%.*s", (int)(end - start), block + start);
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (!add_node(walk, entries[i].nid, path_join(&pool, path, name)))
            return false;
    }
    return true;
}

/* A folder counts only through what is in it, since cordon makes some that a base lacks. */
static bool add_node(struct walk *walk, uint64_t nid, const char *path)
{
    if (strlen(path) >= PATH_MAX)
        return fail(walk->error, "a path in the image is too long");
    if (strncmp(path, APP_FOLDER, strlen(APP_FOLDER)) == 0)
        return true;

    struct inode inode;
    if (!read_inode(walk, nid, &inode))
        return false;
    if (!S_ISDIR(inode.stored.mode))
        return add_file(walk, &inode, path);

    char block[EROFS_BLOCK_SIZE + 1];
    size_t size;
    for (uint64_t done = 0; done < inode.stored.size; done += size) {
        if (!read_block(walk, &inode, done, block, &size))
            return false;
        if (!add_directory_block(walk, block, size, path))
            return false;
    }
    return true;
}

static bool digest_files(const struct image *image, struct digest *digest, struct error *error)
{
    struct walk walk = {.root = image_root_new(image), .hash = sha256_begin(), .error = error};
    struct erofs_super super;
    bool ok = image_root_read(walk.root, &super, sizeof super, EROFS_SUPER_OFFSET, error);
    if (ok) {
        walk.inodes_offset = (uint64_t)super.meta_block * EROFS_BLOCK_SIZE;
        ok = add_node(&walk, super.root_nid, "/");
    }

    *digest = sha256_end(&walk.hash);
    free(walk.root);
    return ok;
}

static bool compare_roots(const struct image *earlier, const struct image *fresh,
                          struct error *error)
{
    struct digest then = earlier->manifest.sections[IMAGE_ROOT].digest;
    struct digest now = fresh->manifest.sections[IMAGE_ROOT].digest;
    if (digest_equal(&then, &now))
        return true;

    if (!digest_files(earlier, &then, error))
        return false;
    if (!digest_files(fresh, &now, error))
        return false;
    if (!digest_equal(&then, &now))
        return fail(error, "a file's place, its executable bit or a link to it has changed");
    return true;
}

static json_t *read_table(const struct image *image, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!image_read_section(image, IMAGE_TABLE, &text, error))
        return NULL;
    return json_parse_object(text.data, text.size, error);
}

static bool compare_tables(const struct image *earlier, const struct image *fresh,
                           bool user_is_from_base, struct error *error)
{
    json_auto_t *then = read_table(earlier, error);
    json_auto_t *now = read_table(fresh, error);
    if (!then || !now)
        return false;

    /* The first release ran every program as root. */
    if (user_is_from_base && !json_object_get(then, "user"))
        json_object_del(now, "user");

    if (!json_equal(then, now))
        return fail(error,
                    "the spec's program, arguments, environment, limits or grants have changed");
    return true;
}

bool compare_images(const struct image *earlier, const struct image *fresh, const char *name,
                    struct error *error)
{
    json_auto_t *then = lock_of_image(earlier, error);
    json_auto_t *now = lock_of_image(fresh, error);
    if (!then || !now)
        return false;

    if (lock_compare_sources(then, now, LOCK_ANY_SUPPLIED, name) > 0)
        return fail(error, "the spec's sources have changed");
    if (!compare_tables(earlier, fresh, lock_find(now, SOURCE_USER, NULL) != NULL, error))
        return false;
    return compare_roots(earlier, fresh, error);
}
