#include "apps/shell/watch.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

static const struct {
    uint32_t mask;
    enum shell_change change;
} changes[] = {
    {IN_CREATE | IN_MOVED_TO, SHELL_CREATED},
    {IN_MODIFY, SHELL_WRITTEN},
    {IN_DELETE, SHELL_REMOVED},
    {IN_MOVED_FROM, SHELL_MOVED_AWAY},
    {IN_ATTRIB, SHELL_ATTRIBUTES},
};

#define WATCHED_EVENTS (IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_DELETE | IN_MOVED_FROM | IN_ATTRIB)

struct watched {
    int descriptor;
    char *name; /* the path from the root, which is "" */
};

struct watcher {
    int inotify;
    char *root;
    bool is_recursive;
    struct watched *watched;
    size_t count;

    /* One event can make many changes. They wait here for credit: a byte of kind, and a string. */
    struct queue pending;
    int failure; /* the errno with which to end, once those are sent */
};

static char *join(const char *folder, const char *name)
{
    return xasprintf("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

static struct watched *find(const struct watcher *watcher, int descriptor)
{
    for (size_t i = 0; i < watcher->count; i++)
        if (watcher->watched[i].descriptor == descriptor)
            return &watcher->watched[i];
    return NULL;
}

static void note(struct watcher *watcher, enum shell_change change, const char *name)
{
    buffer_printf(&watcher->pending.buffer, "%c%s%c", change, name, '\0');
}

static bool add_one(struct watcher *watcher, const char *path, const char *name)
{
    int descriptor = inotify_add_watch(watcher->inotify, path, WATCHED_EVENTS);
    if (descriptor < 0)
        return false;

    struct watched *watched = find(watcher, descriptor);
    if (watched) {
        free(watched->name);
    } else {
        watcher->watched = xreallocarray(watcher->watched, watcher->count + 1, sizeof *watched);
        watched = &watcher->watched[watcher->count++];
    }
    *watched = (struct watched){descriptor, xstrdup(name)};
    return true;
}

/* A new folder may have been filled before its watch began, so what it holds counts as created. */
static bool add_tree(struct watcher *watcher, const char *name, bool is_new)
{
    CLEANUP(free_text) char *path = join(watcher->root, name);
    if (!add_one(watcher, path, name))
        return false;
    DIR *folder = watcher->is_recursive ? opendir(path) : NULL;
    if (!folder)
        return true;

    bool added = true;
    for (const struct dirent *entry; added && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        CLEANUP(free_text) char *inner = join(name, entry->d_name);
        if (is_new)
            note(watcher, SHELL_CREATED, inner);
        if (entry->d_type == DT_DIR)
            added = add_tree(watcher, inner, is_new) || errno == ENOENT;
    }
    closedir(folder);
    return added;
}

/* Stops watching a folder that has been moved, and all below it, whose names are now wrong. */
static void drop_tree(struct watcher *watcher, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = watcher->count; i-- > 0;) {
        struct watched *watched = &watcher->watched[i];
        if (strncmp(watched->name, name, length) != 0)
            continue;
        if (watched->name[length] != '\0' && watched->name[length] != '/')
            continue;
        inotify_rm_watch(watcher->inotify, watched->descriptor);
        free(watched->name);
        *watched = watcher->watched[--watcher->count];
    }
}

static void take_event(struct watcher *watcher, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        watcher->failure = EOVERFLOW;
    struct watched *watched = find(watcher, event->wd);
    if (!watched)
        return;

    bool is_root = *watched->name == '\0';
    if (event->mask & IN_IGNORED) {
        if (is_root)
            watcher->failure = ENOENT;
        free(watched->name);
        *watched = watcher->watched[--watcher->count];
        return;
    }
    if (event->len == 0 && !is_root) /* its parent reports it too */
        return;

    CLEANUP(free_text) char *name = join(watched->name, event->len ? event->name : "");
    for (size_t i = 0; i < ARRAY_COUNT(changes); i++)
        if (event->mask & changes[i].mask)
            note(watcher, changes[i].change, name);

    if (!watcher->is_recursive || !(event->mask & IN_ISDIR))
        return;
    if (event->mask & IN_MOVED_FROM)
        drop_tree(watcher, name);
    if (event->mask & (IN_CREATE | IN_MOVED_TO) && !add_tree(watcher, name, true) &&
        errno != ENOENT)
        watcher->failure = errno;
}

static void read_events(struct watcher *watcher)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    ssize_t size = read(watcher->inotify, events, sizeof events);
    for (const char *at = events; at < events + MAX(size, 0);) {
        const struct inotify_event *event = (const void *)at;
        take_event(watcher, event);
        at += sizeof *event + event->len;
    }
}

static void give_changes(struct channel *channel, struct outlet *outlet)
{
    (void)outlet;
    struct watcher *watcher = channel->state;
    struct queue *pending = &watcher->pending;
    if (queue_size(pending) == 0)
        read_events(watcher);

    while (queue_size(pending) > 0 && channel->credit > 0) {
        const char *record = queue_front(pending);
        size_t length = strlen(record + 1);
        channel_give(channel, SHELL_CHANGE, (uint32_t)record[0], record + 1, length);
        queue_drop(pending, length + 2);
    }

    channel->has_output_in_hand = queue_size(pending) > 0;
    if (!channel->has_output_in_hand && watcher->failure)
        channel_end(channel, watcher->failure, 0, watcher->root);
}

static void release(struct channel *channel)
{
    struct watcher *watcher = channel->state;
    for (size_t i = 0; i < watcher->count; i++)
        free(watcher->watched[i].name);
    free(watcher->watched);
    free(watcher->root);
    buffer_free(&watcher->pending.buffer);
}

static const struct channel_hooks hooks = {.produce = give_changes, .release = release};

void watch_start(const struct request *request)
{
    struct channel *channel = request->channel;
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->root = xstrdup(request->path);
    watcher->is_recursive = request->detail & SHELL_RECURSIVE;
    watcher->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    channel->state = watcher;
    channel->hooks = &hooks;
    channel->outlets[0].watch.fd = watcher->inotify;

    if (watcher->inotify >= 0 && add_tree(watcher, "", false))
        channel_tell(channel, SHELL_OPENED, 0);
    else
        request_fail(request);
}
