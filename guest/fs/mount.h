/* The parts of the tree that count as separate file systems: the image, each grant, /proc... */
#pragma once

#include "guest/fs/index.h"
#include "guest/lib/list.h"

struct dentry;
struct inode;
struct virtio_device;

struct mount_kind {
    const char *name;
    u32 magic;
    bool generated; /* every look-up makes its answer afresh, and nothing can be added */
};

/* Where dirty pages go when memory is short. Blocks are pages, numbered from 1. */
struct spill {
    struct virtio_device *disk;
    u32 used;          /* no block past this has been handed out */
    struct index free; /* a bitmap of those that came back */
    u32 free_count;
    bool failed;
};

struct mount {
    struct link link; /* in `mounts` */
    const struct mount_kind *kind;
    struct dentry *root;
    u32 device;
    u64 last_number;   /* of an inode */
    const char *grant; /* the path that the spec gave, if this is a grant */

    struct virtio_device *lower; /* the EROFS beneath, if any */
    struct inode *lower_bytes;   /* that whole disk as a file, to cache its metadata */
    u64 inodes_offset, inode_count;
    struct index hard_links; /* nid to inode, with a reference */
    struct index holes;      /* see holes.c */

    struct spill *spill;           /* NULL unless it has a disk of its own: see spill.h */
    u64 quota;                     /* 0 if there is none */
    u64 used;                      /* the sizes of the files and links that are in memory */
    u64 entries;                   /* the names that are in memory */
    u64 lower_used, lower_entries; /* the same for what is only on the lower disk, once `counted` */
    bool counted;
    bool changed, reported_full;
    bool stale; /* fs_rebind has replaced it, and its lower disk is another's */
};

extern struct list mounts;
extern const struct mount_kind memory_kind;
/* Holds what has no name: pipes, sockets, shared memory. */
extern struct mount nameless_mount;

/* Makes `root` the top of a new mount. The caller gives it its inode. */
struct mount *mount_create(const struct mount_kind *kind, struct dentry *root);

/* Up to `wanted`, how many more bytes the quota allows. Tells the user when that is fewer. */
u64 mount_room(struct mount *mount, u64 wanted);
/* Whether it allows one more name, likewise. */
bool mount_has_room_for_entry(struct mount *mount);
/* What the whole of a mount that has a quota holds, as that counts it. */
u64 mount_bytes(struct mount *mount);
u64 mount_entries(struct mount *mount);

/* Puts each grant's name in the tree, without reading from its disks. */
void grants_place(void);
/*
 * Room for one transfer to or from a grant's device, for callers that do not sleep. It is set aside
 * at the start, because so many adjacent pages may not be had later.
 */
#define GRANT_BUFFER_SIZE (256 * KIB)
extern char *grant_buffer;
/* The size of a grant's disk. Its first use ends a warm start, and only then is the size known. */
u64 grant_disk_sectors(struct virtio_device *disk);
/* NULL if the grant starts empty. */
struct virtio_device *grant_lower_disk(const char *path);
/* Lets the host ask for the tree that goes to this console (guest/abi/export.h). */
void export_listen(struct virtio_device *console);
/* Finds a grant's devices and gives its root inode. Runs at the first look-up of its name. */
struct inode *grant_attach(struct mount *mount);
/* A grant's files come with no owner, and belong to whoever the task runs as. */
void grant_give_to_user(struct inode *inode);
