/* What the tests of the file system share. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

#include "tests/linux/check.h"

#define PAGE   4096
#define NOBODY 65534

/* Gives a descriptor that is open to read and write, at the start of the file. */
static inline int make_file(const char *path, const char *text)
{
    int fd = CHECK_OK(open(path, O_RDWR | O_CREAT | O_TRUNC, 0644));
    CHECK_EQ(pwrite(fd, text, strlen(text), 0), strlen(text));
    return fd;
}

/* The result of each of these lasts until its next call. */
static inline const char *text_of(const char *path)
{
    static char text[65536];
    int fd = CHECK_OK(open(path, O_RDONLY));
    size_t size = 0;
    for (ssize_t count; (count = CHECK_OK(read(fd, text + size, sizeof text - 1 - size)));)
        size += count;
    text[size] = '\0';
    close(fd);
    return text;
}

static inline const char *target_of(const char *path)
{
    static char target[PATH_MAX];
    target[CHECK_OK(readlink(path, target, sizeof target - 1))] = '\0';
    return target;
}

static inline const char *fd_path(int fd)
{
    static char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

/* A folder's names but the dots, sorted, each followed by a space. */
static inline const char *names_in(const char *path)
{
    static char names[4096];
    struct dirent **entries;
    int count = CHECK_OK(scandir(path, &entries, NULL, alphasort));
    char *end = stpcpy(names, "");
    for (int i = 0; i < count; i++)
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
            end += snprintf(end, names + sizeof names - end, "%s ", entries[i]->d_name);
    return names;
}

static inline struct stat status_of(const char *path)
{
    struct stat status;
    CHECK_OK(lstat(path, &status));
    return status;
}

/* Root becomes another user, who may use the working folder. */
static inline void leave_root(void)
{
    if (geteuid() != 0)
        return;
    CHECK_OK(chown(".", NOBODY, NOBODY));
    CHECK_OK(setgroups(0, NULL));
    CHECK_OK(setgid(NOBODY));
    CHECK_OK(setuid(NOBODY));
}
