#include "apps/shell/listing.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

#define ENTRIES_AT_ONCE 256 /* then other channels get a turn */

struct listing {
    struct name_cache owner, group;
    struct buffer entry; /* the payload that is being made */
    FTS *walk;
    size_t root_length;
    uint64_t levels;
};

static void append_string(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

static void describe(struct listing *listing, const char *path, const char *name,
                     const struct stat *status)
{
    struct shell_entry entry = {
        .mode = status->st_mode,
        .uid = status->st_uid,
        .gid = status->st_gid,
        .mtime = status->st_mtim.tv_sec,
        .mtime_ns = (uint32_t)status->st_mtim.tv_nsec,
        .size = (uint64_t)status->st_size,
    };
    char target[PATH_MAX];
    ssize_t size = S_ISLNK(status->st_mode) ? readlink(path, target, sizeof target - 1) : 0;
    target[MAX(size, 0)] = '\0';

    listing->entry.size = 0;
    buffer_append(&listing->entry, &entry, sizeof entry);
    append_string(&listing->entry, name);
    append_string(&listing->entry, target);
    append_string(&listing->entry, user_name(&listing->owner, status->st_uid));
    append_string(&listing->entry, group_name(&listing->group, status->st_gid));
}

static void give_entry(struct channel *channel)
{
    const struct listing *listing = channel->state;
    channel_give(channel, SHELL_ENTRY, 0, listing->entry.data, listing->entry.size);
}

static void release(struct channel *channel)
{
    struct listing *listing = channel->state;
    buffer_free(&listing->entry);
    if (listing->walk)
        fts_close(listing->walk);
}

static void give_only_entry(struct channel *channel, struct outlet *outlet)
{
    (void)outlet;
    give_entry(channel);
    channel_end(channel, 0, 0, NULL);
}

static const struct channel_hooks stat_hooks = {.produce = give_only_entry, .release = release};

void listing_stat(const struct request *request)
{
    struct stat status;
    bool follows = request->detail & SHELL_FOLLOW;
    if ((follows ? stat(request->path, &status) : lstat(request->path, &status)) != 0) {
        request_fail(request);
        return;
    }

    struct listing *listing = xcalloc(1, sizeof *listing);
    describe(listing, request->path, request->path, &status);
    request->channel->state = listing;
    request->channel->hooks = &stat_hooks;
    request->channel->has_output_in_hand = true;
}

static void visit(struct channel *channel, FTSENT *found)
{
    struct listing *listing = channel->state;
    if (found->fts_info == FTS_NS || found->fts_info == FTS_DNR || found->fts_info == FTS_ERR) {
        if (found->fts_errno != ENOENT) /* what has been removed meanwhile is no fault */
            channel_end(channel, found->fts_errno, 0, found->fts_path);
        return;
    }
    if (found->fts_level == FTS_ROOTLEVEL || found->fts_info == FTS_DP)
        return;

    if ((uint64_t)found->fts_level >= listing->levels)
        fts_set(listing->walk, found, FTS_SKIP);
    const char *name = found->fts_path + listing->root_length;
    describe(listing, found->fts_path, name + strspn(name, "/"), found->fts_statp);
    give_entry(channel);
}

static void give_entries(struct channel *channel, struct outlet *outlet)
{
    (void)outlet;
    const struct listing *listing = channel->state;
    for (size_t i = 0; i < ENTRIES_AT_ONCE && channel->credit > 0 && !channel->has_ended; i++) {
        errno = 0;
        FTSENT *found = fts_read(listing->walk);
        if (found)
            visit(channel, found);
        else
            channel_end(channel, errno, 0, NULL);
    }
}

static const struct channel_hooks list_hooks = {.produce = give_entries, .release = release};

void listing_start(const struct request *request)
{
    /* With "/." at its end, the path fails unless it leads to a folder. */
    CLEANUP(free_text) char *root = xasprintf("%s/.", request->path);
    FTS *walk = NULL;
    if (access(request->path, F_OK) == 0 && eaccess(root, R_OK) == 0)
        walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk) {
        request_fail(request);
        return;
    }

    struct listing *listing = xcalloc(1, sizeof *listing);
    listing->walk = walk;
    listing->root_length = strlen(root);
    listing->levels = request->value;
    request->channel->state = listing;
    request->channel->hooks = &list_hooks;
    request->channel->has_output_in_hand = true;
}
