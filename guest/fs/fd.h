/* Descriptor tables, for the rest of guest/fs. file.h has what everyone else needs. */
#pragma once

#include "guest/fs/file.h"

/* However high RLIMIT_NOFILE is. */
#define FD_MAX 65536

struct descriptor {
    struct file *file;
    bool close_on_exec;
};

struct fd_table {
    unsigned references;
    unsigned size;
    unsigned lowest_free; /* none below it is free */
    struct descriptor *descriptors;
};

struct fd_table *fd_table_create(void);
/* The current process's table for a child: itself, or a copy. */
struct fd_table *fd_table_inherit(bool share);
void fd_table_leave(void);

/* NULL unless it is open. Good until the table next changes. */
struct descriptor *fd_find(const struct fd_table *table, int fd);

/* As fd_get, but with no reference, for calls that do not sleep. The second allows O_PATH. */
struct file *fd_peek(int fd);
struct file *fd_peek_any(int fd);

/* The descriptor that fd_install would give, or -EMFILE. */
int fd_next_free(unsigned from);
/* F_DUPFD. */
int fd_duplicate(struct file *file, unsigned from, bool close_on_exec);

/* Declares a file from fd_get, or NULL, whose reference is dropped at the end of the block. */
#define SCOPED_FILE(name, fd)                                                                      \
    __attribute__((cleanup(file_put_scoped))) struct file *(name) = fd_get(fd)

static inline void file_put_scoped(struct file **file)
{
    if (*file)
        file_put(*file);
}
