#include "apps/shell/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

/* A FIFO or a terminal must hold up only its own channel. */
#define OPEN_FLAGS (O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

#define FOLDERS_OPEN_MAX 64

static void finish(const struct request *request, int result)
{
    if (result == 0)
        channel_end(request->channel, 0, 0, NULL);
    else
        request_fail(request);
}

static void end_transfer(struct channel *channel, int error)
{
    channel_end(channel, error, 0, error ? channel->state : NULL);
}

static const struct channel_hooks transfer_hooks = {.output_ended = end_transfer,
                                                    .input_ended = end_transfer};

static void begin_transfer(const struct request *request)
{
    request->channel->hooks = &transfer_hooks;
    request->channel->state = xstrdup(request->path);
}

void file_read(const struct request *request)
{
    int fd = open(request->path, O_RDONLY | OPEN_FLAGS);
    request->channel->outlets[0].watch.fd = fd;
    if (fd < 0 || (request->value > 0 && lseek(fd, (off_t)request->value, SEEK_SET) < 0))
        request_fail(request);
    else
        begin_transfer(request);
}

static bool make_parents(const char *path)
{
    CLEANUP(free_text) char *parent = xstrdup(path);
    size_t size = strlen(parent);
    while (size > 0 && parent[size - 1] == '/')
        size--;
    while (size > 0 && parent[size - 1] != '/')
        size--;
    if (size <= 1)
        return true;

    parent[size - 1] = '\0';
    return make_folders(parent, ACCESSPERMS);
}

/* The file is written in place, as an editor's "save" would, so its links and watchers stay. */
void file_write(const struct request *request)
{
    bool sets_mode = request->detail & SHELL_SET_MODE;
    mode_t mode = sets_mode ? (mode_t)request->value & ALLPERMS : DEFFILEMODE;
    int flags = O_WRONLY | O_CREAT | OPEN_FLAGS;
    flags |= request->detail & SHELL_APPEND ? O_APPEND : O_TRUNC;

    int fd = open(request->path, flags, mode);
    if (fd < 0 && errno == ENOENT && make_parents(request->path))
        fd = open(request->path, flags, mode);
    request->channel->inlet.fd = fd;

    if (fd < 0 || (sets_mode && fchmod(fd, mode) != 0))
        request_fail(request);
    else
        begin_transfer(request);
}

void file_make_folder(const struct request *request)
{
    if (make_parents(request->path))
        finish(request, mkdir(request->path, (mode_t)request->value & ALLPERMS));
    else
        request_fail(request);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void file_remove(const struct request *request)
{
    if (request->detail & SHELL_RECURSIVE)
        finish(request, nftw(request->path, remove_one, FOLDERS_OPEN_MAX, FTW_DEPTH | FTW_PHYS));
    else
        finish(request, remove(request->path));
}

void file_move(const struct request *request)
{
    struct stat status;
    if (!request->target)
        channel_end(request->channel, EINVAL, 0, "the request has no target");
    else if (lstat(request->path, &status) != 0 || !make_parents(request->target))
        request_fail(request);
    else
        finish(request, rename(request->path, request->target));
}

static void give_space(struct channel *channel, struct outlet *outlet)
{
    (void)outlet;
    channel_give(channel, SHELL_DATA, SHELL_STDOUT, channel->state, sizeof(struct shell_space));
    channel_end(channel, 0, 0, NULL);
}

static const struct channel_hooks space_hooks = {.produce = give_space};

void file_space(const struct request *request)
{
    struct statvfs facts;
    if (statvfs(request->path, &facts) != 0) {
        request_fail(request);
        return;
    }

    struct shell_space *space = xcalloc(1, sizeof *space);
    space->total = facts.f_blocks * facts.f_frsize;
    space->available = facts.f_bavail * facts.f_frsize;
    request->channel->state = space;
    request->channel->hooks = &space_hooks;
    request->channel->has_output_in_hand = true;
}
