/* System V shared memory, semaphores and message queues: keys, identifiers and permissions. */
#pragma once

#include <linux/ipc.h>

#include "guest/kernel/wait.h"

#define SYSV_OBJECTS_MAX 4096 /* of each kind */
#define SYSV_READ        0444
#define SYSV_WRITE       0222

struct process;

/* The start of each kind's own struct. */
struct sysv_object {
    struct link link;
    int id;
    struct ipc64_perm permissions;
    size_t size; /* bytes of memory, or semaphores */
    long change_time;
};

struct sysv_table {
    struct list objects;
    size_t count;
    int next_id;
    /* Woken at any change. Sleepers look their object up again, since it may have been removed. */
    struct wait_queue changes;
};

long sysv_now(void);

/*
 * What shmget, semget and msgget do. A new object has `struct_size` zeroed bytes, and is also
 * returned in `created`, which is otherwise NULL. `size` must be from `least` to `most` for one.
 */
struct sysv_request {
    int key, flags;
    size_t size, least, most, struct_size;
};
int sysv_get(struct sysv_table *table, struct sysv_request request, struct sysv_object **created);

/* 0, -EINVAL or -EACCES. `access` is SYSV_READ, SYSV_WRITE, both or neither. */
int sysv_find(struct sysv_table *table, int id, unsigned access, struct sysv_object **object);
/* Like sysv_find, for the access that a control command needs; may also give -EPERM. */
int sysv_find_for(struct sysv_table *table, int id, int command, struct sysv_object **object);
/* For *_STAT, with which ipcs lists objects: the id of the one at an index, or -EINVAL. */
int sysv_id_at(const struct sysv_table *table, int index);
/* For IPC_INFO and *_INFO: stores the figures, and returns the highest index in use. */
int sysv_report(const struct sysv_table *table, uaddr address, const void *figures, size_t size);
/* The sum of the objects' sizes. */
size_t sysv_total_size(const struct sysv_table *table);
/* IPC_SET, from a struct that starts with a struct ipc64_perm. */
int sysv_set(struct sysv_object *object, uaddr address);
/* Frees the object. */
void sysv_remove(struct sysv_table *table, struct sysv_object *object);
/* Sleeps until a change: 0, -EAGAIN at the deadline, -EINTR, or -EIDRM if the object has gone. */
int sysv_wait(struct sysv_table *table, int id, u64 deadline);

/* For a process that is ending. */
void semaphores_undo(const struct process *process);
/* Frees the removed segments that nobody has attached any more. */
void segments_sweep(void);
