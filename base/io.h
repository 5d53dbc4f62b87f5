/* Files and their paths. Reads and writes are whole, and a failure leaves its cause in errno. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"

/* Waits for room if the descriptor is non-blocking. */
bool write_all(int fd, const void *bytes, size_t size);
bool pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset);

/* An early end of file is ENODATA. */
bool read_exactly(int fd, void *bytes, size_t size);
bool pread_exactly(int fd, void *bytes, size_t size, uint64_t offset);

/* Appends all that is left to read. More than `limit` bytes in `out` is EFBIG. */
bool read_to_end(int fd, struct buffer *out, size_t limit);
/* The same for a whole file or pipe, by name. */
bool read_path(const char *path, struct buffer *out, size_t limit);

/* A new file in memory that holds these bytes, positioned at its start; or -1. */
int memory_file(const char *name, const void *bytes, size_t size);

/* All zeros on failure. libc's fstat is fstatat, which a jail refuses since it takes a path. */
struct stat file_status(int fd);

/* Whether both are the status of one file. */
bool is_same_file(struct stat a, struct stat b);

/* Closes the descriptor unless it is -1, and sets it to -1. It keeps errno, and suits CLEANUP. */
void close_fd(int *fd);

/* Blocks or unblocks one signal in this thread, around a wait. Returns the mask to go back to. */
sigset_t signal_mask(int how, int number);

/* Whether `path` is `folder` or lies under it. Both are absolute, with no links or dot segments. */
bool path_is_within(const char *path, const char *folder);

/* Makes a folder and its missing parents. True if the name exists afterwards; else sets errno. */
bool make_folders(const char *path, mode_t mode);
