/*
 * Files that the kernel makes up, described by constant tables and made at their first look-up. In
 * an ordinary mount a node is supplied once, and is then a file like any other. In a generated one
 * (/proc, /sys) it is made for each look-up, and its text for each read.
 */
#pragma once

#include "guest/fs/dentry.h"
#include "guest/lib/format.h"

struct process;
struct thread;

/* What a generated file is about. Below /proc/PID, `process` is not NULL. */
struct subject {
    int task;
    struct process *process;
    struct thread *thread; /* NULL once it has ended */
    int fd;
};

struct node {
    const char *name;
    u32 mode;
    u32 device;

    /* A file's contents or a link's target: one of these. */
    const char *text;
    void (*show)(struct text *out, const struct subject *subject);
    struct dentry *(*follow)(const struct subject *subject); /* gives no reference */
    int (*store)(const struct subject *subject, const char *text);
    const struct file_ops *ops; /* for a file that is not text */

    /* If set: whether to supply it when the image lacks it or, in /sys, whether it exists. */
    bool (*is_wanted)(const struct node *node);
    int index;    /* tells a folder from its like; it is the `fd` of the subjects below it */
    bool extends; /* `text` also follows what the image has under this name */

    const struct mount_kind *mount;
    const struct node *children; /* up to one with no name */
    /* Further children, named by number: tasks if `numbered` is a folder, and else descriptors. */
    const struct node *numbered;
    const char *prefix; /* in `numbered`: goes before the number, which then names no task */
    int (*next_number)(const struct subject *subject, int from); /* -1 if there is none */
};

#define NODE_TEXT(name, contents)                                                                  \
    {                                                                                              \
        name, S_IFREG | 0444, .text = (contents)                                                   \
    }
#define NODE_SHOW(name, function)                                                                  \
    {                                                                                              \
        name, S_IFREG | 0444, .show = (function)                                                   \
    }
#define NODE_LINK(name, target)                                                                    \
    {                                                                                              \
        name, S_IFLNK | 0777, .text = (target)                                                     \
    }
#define NODE_FOLDER(name, table)                                                                   \
    {                                                                                              \
        name, S_IFDIR | 0555, .children = (table)                                                  \
    }

/* `folder` may be NULL. */
const struct node *node_child(const struct node *folder, const char *name);

/* Adds a node to an ordinary folder, or returns NULL if it is not wanted. No reference. */
struct dentry *node_supply(struct dentry *folder, const struct node *node);

/* For a name that the lower disk has too, and which is therefore the lower disk's. */
void node_merge(struct inode *lower, const struct node *node);

/* For a generated folder, as dentry_lookup and folder_entry, but both with a reference. */
struct dentry *node_generate(struct dentry *folder, const char *name);
struct dentry *node_entry(struct dentry *folder, u64 position);

/* Brings the count of links of a folder that has a node up to date. */
void node_refresh(struct inode *folder);

int node_open(struct file *file);
/* Where a link that has no target leads, with a reference; or NULL. */
struct dentry *node_follow(const struct inode *link);

/* Makes tree_root. */
void root_mount(void);
/* With a network, installs its name server and its CA. */
void root_install_network_files(void);
/* Puts an empty file in place of whatever has that path. No reference. */
struct inode *root_replace_file(const char *path);

extern const struct node dev_nodes[], proc_nodes[], proc_net_nodes[], sys_nodes[], cache_nodes[];
extern const struct node process_node;
int next_process(const struct subject *subject, int from);
/* A set of vCPUs that is not empty, as a line such as "0d", or "0,2-3". */
void put_cpu_mask(struct text *out, u64 set);
void put_cpu_list(struct text *out, u64 set);
void show_cpuinfo(struct text *out, const struct subject *subject);
void show_mounts(struct text *out, const struct subject *subject);
void show_mountinfo(struct text *out, const struct subject *subject);
void show_process_stat(struct text *out, const struct subject *subject);
void show_process_io(struct text *out, const struct subject *subject);
void show_thread_stat(struct text *out, const struct subject *subject);
void show_thread_io(struct text *out, const struct subject *subject);
void show_process_status(struct text *out, const struct subject *subject);

/* The unit of the times in /proc. */
#define NS_PER_TICK (10 * NS_PER_MS)
