#include "guest/fs/erofs.h"

#include "guest/drivers/disk.h"
#include "guest/fs/cache.h"
#include "guest/fs/dentry.h"
#include "guest/fs/holes.h"
#include "guest/fs/read_ahead.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/page.h"

/* Blocks of inodes and folders that are read together. */
#define READ_WINDOW 8UL

/* One block of a folder, held in the cache. */
struct block {
    void *page;
    const struct erofs_dirent *entries;
    size_t size, count;
};

/* Where a byte of the disk is. The caller puts `*page` back. */
static const void *hold_bytes(const struct mount *mount, u64 offset, void **page)
{
    u64 number = offset / PAGE_SIZE, lowest = mount->inodes_offset / PAGE_SIZE;
    if (!cache_holds(mount->lower_bytes, number)) {
        struct page_range around = {MAX(align_down(number, READ_WINDOW), lowest), READ_WINDOW};
        cache_fetch(mount->lower_bytes, &around, 1);
    }
    *page = cache_page(mount->lower_bytes, number, 1);
    return (char *)*page + offset % PAGE_SIZE;
}

static void copy_bytes(const struct mount *mount, u64 offset, void *out, size_t size)
{
    void *page;
    memcpy(out, hold_bytes(mount, offset, &page), size);
    page_put(page);
}

static u64 last_lower_number(const struct mount *mount)
{
    return number_of_nid((mount->lower_bytes->size - mount->inodes_offset) / EROFS_SLOT_SIZE);
}

bool erofs_has_inode(const struct inode *inode)
{
    return inode->number <= last_lower_number(inode->mount);
}

struct inode *erofs_attach(struct mount *mount, struct virtio_device *disk)
{
    /* The superblock is read once, so it passes the cache by. */
    union {
        struct erofs_super super;
        char bytes[SECTOR_SIZE];
    } sector;
    if (disk_read(disk, EROFS_SUPER_OFFSET, &sector, sizeof sector) ||
        sector.super.magic != EROFS_MAGIC)
        panic("the disk for %s is not EROFS", mount->grant ?: "/");

    u64 size = (u64)sector.super.blocks * EROFS_BLOCK_SIZE;
    mount->lower = disk;
    mount->lower_bytes = inode_create(mount, S_IFREG);
    mount->lower_bytes->size = mount->lower_bytes->lower_size = size;
    mount->inodes_offset = (u64)sector.super.meta_block * EROFS_BLOCK_SIZE;
    mount->inode_count = sector.super.inodes;
    mount->last_number = last_lower_number(mount);
    return erofs_read_inode(mount, sector.super.root_nid);
}

void erofs_detach(struct mount *mount)
{
    for (u64 number = 0, *slot; (slot = index_next(&mount->hard_links, &number));)
        erofs_forget((struct inode *)*slot);
    if (mount->lower_bytes)
        inode_put(mount->lower_bytes);
    read_ahead_forget(mount->lower);
    mount->lower_bytes = NULL;
    mount->lower = NULL;
}

/* The table is read from end to end. Where an inode did not fit in a block, zeros fill that. */
void erofs_count(struct mount *mount)
{
    u64 left = mount->inode_count;
    size_t offset = sizeof(struct erofs_inode);

    for (u64 number = mount->inodes_offset / PAGE_SIZE; left > 0; number++, offset = 0) {
        char *page =
            cache_page(mount->lower_bytes, number, pages_in(left * sizeof(struct erofs_inode)));
        while (left > 0 && offset + sizeof(struct erofs_inode) <= PAGE_SIZE) {
            const struct erofs_inode *stored = (const void *)(page + offset);
            if (!stored->format)
                break;

            mount->lower_entries += S_ISDIR(stored->mode) ? 1 : stored->links;
            mount->lower_used += S_ISDIR(stored->mode) ? 0 : stored->size;
            u64 body = stored->format == EROFS_FORMAT_INLINE ? stored->size : 0;
            offset += align_up(sizeof *stored + body, EROFS_SLOT_SIZE);
            left--;
        }
        page_put(page);
    }
    mount->lower_entries--; /* the root is no entry */
}

void erofs_peek_inode(const struct mount *mount, u64 nid, struct erofs_inode *stored)
{
    copy_bytes(mount, mount->inodes_offset + nid * EROFS_SLOT_SIZE, stored, sizeof *stored);
}

static void read_holes(struct inode *inode, const struct erofs_inode *stored)
{
    size_t count = MIN(stored->hole_count, EROFS_HOLES_MAX);
    struct erofs_hole *holes = holes_attach(inode, count);

    /* One at a time, since the list may cross blocks. */
    for (size_t i = 0; i < count; i++)
        copy_bytes(inode->mount, stored->holes_offset + i * sizeof *holes, &holes[i],
                   sizeof *holes);
}

struct inode *erofs_read_inode(struct mount *mount, u64 nid)
{
    struct inode *inode = (struct inode *)index_get(&mount->hard_links, number_of_nid(nid));
    if (inode)
        return inode_get(inode);

    struct erofs_inode stored;
    u64 offset = mount->inodes_offset + nid * EROFS_SLOT_SIZE;
    copy_bytes(mount, offset, &stored, sizeof stored);
    inode = inode_create(mount, stored.mode);
    inode->number = number_of_nid(nid);
    inode->links = stored.links;
    inode->uid = stored.uid;
    inode->gid = stored.gid;
    if (mount->grant) {
        grant_give_to_user(inode);
        inode->is_as_stored = true;
    }
    inode->accessed = inode->modified = inode->changed =
        (struct timespec){stored.mtime, stored.mtime_ns};
    inode->lower_offset = stored.format == EROFS_FORMAT_INLINE
                              ? offset + sizeof stored
                              : (u64)stored.first_block * EROFS_BLOCK_SIZE;
    inode->lower_size = stored.size;
    if (S_ISDIR(stored.mode))
        return inode;

    inode_set_size(inode, stored.size);
    mount->lower_used -= stored.size;
    if (S_ISLNK(stored.mode)) {
        inode->target = kalloc(stored.size + 1);
        copy_bytes(mount, inode->lower_offset, inode->target, stored.size);
    }
    if (S_ISREG(stored.mode) && stored.hole_count > 0)
        read_holes(inode, &stored);
    if (stored.links > 1)
        *index_slot(&mount->hard_links, inode->number) = (u64)inode_get(inode);
    return inode;
}

void erofs_forget(struct inode *inode)
{
    if (index_get(&inode->mount->hard_links, inode->number)) {
        index_remove(&inode->mount->hard_links, inode->number);
        inode_put(inode);
    }
}

static u64 block_count(const struct inode *folder)
{
    return pages_in(folder->lower_size);
}

static struct block hold_block(const struct inode *folder, u64 number)
{
    struct block block;
    u64 start = number * EROFS_BLOCK_SIZE;
    block.entries = hold_bytes(folder->mount, folder->lower_offset + start, &block.page);
    block.size = MIN(folder->lower_size - start, EROFS_BLOCK_SIZE);
    block.count = block.entries[0].name_offset / sizeof *block.entries;
    return block;
}

static u32 format_of(u8 type)
{
    switch (type) {
    case EROFS_TYPE_DIRECTORY:
        return S_IFDIR;
    case EROFS_TYPE_SYMLINK:
        return S_IFLNK;
    case EROFS_TYPE_FIFO:
        return S_IFIFO;
    case EROFS_TYPE_CHARACTER_DEVICE:
        return S_IFCHR;
    case EROFS_TYPE_BLOCK_DEVICE:
        return S_IFBLK;
    default:
        return S_IFREG;
    }
}

static void read_entry(const struct block *block, size_t i, struct erofs_entry *entry)
{
    const struct erofs_dirent *stored = &block->entries[i];
    const char *name = (const char *)block->entries + stored->name_offset;
    size_t end = i + 1 < block->count ? stored[1].name_offset : block->size;
    size_t size = strnlen(name, MIN(end - stored->name_offset, EROFS_NAME_MAX));
    memcpy(entry->name, name, size);
    entry->name[size] = '\0';
    entry->nid = stored->nid;
    entry->type = type_of_mode(format_of(stored->type));
}

enum search {
    SEARCH_BEFORE,
    SEARCH_FOUND,
    SEARCH_MISSING,
    SEARCH_AFTER,
};

static enum search search_block(const struct block *block, const char *name,
                                struct erofs_entry *entry)
{
    size_t low = 0, high = block->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        read_entry(block, middle, entry);
        int order = strcmp(name, entry->name);
        if (order == 0)
            return SEARCH_FOUND;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low == 0 ? SEARCH_BEFORE : low == block->count ? SEARCH_AFTER : SEARCH_MISSING;
}

bool erofs_find(const struct inode *folder, const char *name, struct erofs_entry *entry)
{
    for (u64 low = 0, high = block_count(folder); low < high;) {
        u64 middle = (low + high) / 2;
        struct block block = hold_block(folder, middle);
        enum search result = search_block(&block, name, entry);
        page_put(block.page);
        if (result == SEARCH_BEFORE)
            high = middle;
        else if (result == SEARCH_AFTER)
            low = middle + 1;
        else
            return result == SEARCH_FOUND;
    }
    return false;
}

void erofs_list(const struct inode *folder,
                void (*visit)(void *context, const struct erofs_entry *entry), void *context)
{
    for (u64 number = 0; number < block_count(folder); number++) {
        struct block block = hold_block(folder, number);
        for (size_t i = 0; i < block.count; i++) {
            struct erofs_entry entry;
            read_entry(&block, i, &entry);
            if (strcmp(entry.name, ".") != 0 && strcmp(entry.name, "..") != 0)
                visit(context, &entry);
        }
        page_put(block.page);
    }
}
