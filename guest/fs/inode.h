/* Files of every type, apart from their names. */
#pragma once

#include <linux/capability.h>
#include <linux/stat.h>

#include "guest/fs/mount.h"
#include "guest/fs/special.h"

struct node;

#define MODE_BITS     07777U
#define MODE_EXECUTE  0111U
#define FILE_SIZE_MAX ((u64)INT64_MAX)

/* As access() numbers them. */
#define MAY_EXECUTE 1U
#define MAY_WRITE   2U
#define MAY_READ    4U

/* A regular file's place in the page cache; see cache.c and reclaim.c. */
struct cache_state {
    struct link link;  /* among the files that have evictable pages */
    u64 hand;          /* where reclaim looks next */
    u64 lowest;        /* no page before both this and the hand is evictable */
    u64 next_miss;     /* where a sequential reader will next need the disk */
    u32 evictable;     /* pages */
    u32 written_pages; /* that the lower disk has no version of */
    u32 read_ahead;    /* pages */
    u16 seals;         /* F_SEAL_* */
    bool was_loaded;   /* as a program or a library */
    bool has_holes;    /* on the lower disk; see holes.h */
};

struct folder_state {
    u64 next_position;
    bool complete; /* every name is in memory */
};

struct inode {
    unsigned references;
    u32 mode, uid, gid, links;
    u32 device; /* that a device file stands for */
    u64 number, size;
    struct timespec accessed, modified, changed;
    struct mount *mount;

    u64 lower_offset, lower_size; /* the first bytes, where the lower disk has them */
    struct index contents;        /* a file's pages, or a folder's dentries by position */
    union {
        struct cache_state cache;
        struct folder_state folder;
        char *target;
    };

    const struct node *node; /* see synthetic/node.h */
    union {
        struct {
            int task, fd; /* what it describes, under /proc */
        };
        struct {
            u32 exported_as;   /* in a grant, once it has been sent: its number there, plus 1 */
            bool is_as_stored; /* in a grant: it is just as the lower disk has it */
        };
    };

    void *attachment;
    struct list locks, attributes, watches;
};

_Static_assert(sizeof(struct inode) <= 256,
               "the heap's next size would cost each file half as much again");

static inline u32 device_number(u32 major, u32 minor)
{
    return (minor & 0xff) | major << 8 | (minor & ~0xffU) << 12;
}

static inline u32 device_major(u32 device)
{
    return (device >> 8) & 0xfff;
}

static inline u32 device_minor(u32 device)
{
    return (device & 0xff) | ((device >> 12) & ~0xffU);
}

/* A new inode of root's, with one reference, and the links that its first name gives it. */
struct inode *inode_create(struct mount *mount, u32 mode);
/* The same, of the current user's, by the rules for a new entry of `folder`. */
struct inode *inode_create_in(const struct inode *folder, u32 mode);
void inode_set_target(struct inode *inode, const char *target);
/* One of its names is gone. */
void inode_drop_link(struct inode *inode);

/* Keeps the mount's count in step. The caller has asked mount_room, and sees to the contents. */
void inode_set_size(struct inode *inode, u64 size);

/* It has to be sent to the host, if it is in an output or a volume. */
void inode_mark_unsaved(struct inode *inode);

/* Each sets its time to now. Modifying is also a change. */
void inode_mark_accessed(struct inode *inode);
void inode_mark_modified(struct inode *inode);
void inode_mark_changed(struct inode *inode);
/* Clears the set-ID bits, as a write or a change of owner must. */
void inode_drop_privileges(struct inode *inode);

/* Whether the current user has a CAP_*. */
bool user_may(int capability);
bool user_in_group(u32 group);
/* CAP_FOWNER counts as owning. */
bool user_owns(const struct inode *inode);
/* Whether the current user has all of the MAY_* rights: 0 or -EACCES. */
int inode_permit(const struct inode *inode, unsigned rights);

/* Extended attributes, in calls/xattr.c. */
void attributes_free(struct inode *inode);
