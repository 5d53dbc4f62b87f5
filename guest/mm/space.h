/* Address spaces: sorted regions, and the page tables that are filled from them on demand. */
#pragma once

#include "guest/mm/region.h"

struct inode;
struct tree;

/* Where execve put things. */
struct layout {
    uaddr program_start, heap_start, heap_end;
    uaddr mmap_top;
    uaddr stack_start, args_start, args_end, env_end;
};

struct space {
    struct link link;
    unsigned references;
    u64 *root;         /* the top page table */
    struct tree *tree; /* what the CPU's code keeps about the tables */
    struct regions regions;
    size_t mapped_bytes, peak_mapped_bytes; /* the peak is noted only when the size falls */
    size_t resident_pages, peak_resident_pages;
    size_t unused_pages_lost; /* see fault_anonymous.c */
    bool condemned;           /* see oom.c */
    struct layout layout;
};

struct space *space_create(void);
/* A copy-on-write copy. */
struct space *space_fork(struct space *parent);
void space_put(struct space *space);

/* The first region that ends after `address`, or NULL. */
struct region *space_region_from(const struct space *space, uaddr address);
/* The region that holds `address`, or NULL. */
struct region *space_region(const struct space *space, uaddr address);
bool space_is_free(const struct space *space, uaddr start, uaddr end);
/* The highest place for `size` bytes below `top`, or 0. */
uaddr space_find_room(const struct space *space, size_t size, uaddr top);

/* Adds a copy of `region` in place of whatever is there, with its own reference to the file. */
int space_map(struct space *space, const struct region *region);
int space_unmap(struct space *space, uaddr start, uaddr end);
/* Grows an anonymous region into the free addresses below it. */
void space_extend_down(struct space *space, struct region *region, uaddr start);

/* Makes `start` and `end` edges of regions, before a change to those between. */
int space_split(struct space *space, uaddr start, uaddr end);
/* Joins what can be joined in and beside a range, after such a change. */
void space_merge(struct space *space, uaddr start, uaddr end);

/* `visit` must not allocate. */
void spaces_for_each(void (*visit)(struct space *space));
/* For truncation: unmaps a file's pages from `first_page` on, in every address space. */
void spaces_unmap_inode(const struct inode *inode, u64 first_page);
/* For F_SEAL_WRITE: whether a shared mapping could write to the file. */
bool spaces_can_write_inode(const struct inode *inode);
/* For reclaim: unmaps every file page that has no private changes. */
void spaces_release_file_pages(void);
