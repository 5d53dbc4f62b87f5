#include "guest/fs/notify.h"

#include <asm/ioctls.h>

#include "guest/fs/fd.h"
#include "guest/fs/walk.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define WATCH_OPTIONS                                                                              \
    (IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ONESHOT)

struct watcher {
    struct index watches; /* by number */
    int last_number;
    struct list events;
    unsigned event_count, event_bytes;
    struct wait_queue queue;
};

/* It holds no reference: a file that has a name stays in memory anyway. */
struct watch {
    struct link link;        /* in its inode's list */
    struct watcher *watcher; /* NULL for F_NOTIFY */
    struct inode *inode;
    int number;
    u32 mask;
    const struct file *folder; /* for F_NOTIFY */
};

struct event {
    struct link link;
    struct inotify_event record;
};

static unsigned size_of(const struct event *event)
{
    return (unsigned)sizeof event->record + event->record.len;
}

static bool repeats_last(const struct watcher *watcher, const struct event *event)
{
    const struct event *last = list_item(watcher->events.last, struct event, link);
    return last && size_of(last) == size_of(event) &&
           memcmp(&last->record, &event->record, size_of(event)) == 0;
}

static void post(struct watcher *watcher, int number, u32 mask, u32 cookie, const char *name)
{
    if (watcher->event_count >= NOTIFY_EVENTS_MAX) {
        number = -1;
        mask = IN_Q_OVERFLOW;
        cookie = 0;
        name = "";
    }
    size_t size = strlen(name);
    u32 padded = size ? (u32)align_up(size + 1, sizeof(struct inotify_event)) : 0;
    struct event *event = kalloc(sizeof *event + padded);
    event->record = (struct inotify_event){number, mask, cookie, padded};
    memcpy(event + 1, name, size);
    if (repeats_last(watcher, event)) {
        kfree(event);
        return;
    }
    list_append(&watcher->events, &event->link);
    watcher->event_count++;
    watcher->event_bytes += size_of(event);
    wake_all(&watcher->queue, POLLIN | POLLRDNORM);
}

static void drop_event(struct watcher *watcher, struct event *event)
{
    list_remove(&watcher->events, &event->link);
    watcher->event_count--;
    watcher->event_bytes -= size_of(event);
    kfree(event);
}

static void end_watch(struct watch *watch)
{
    if (watch->watcher) {
        post(watch->watcher, watch->number, IN_IGNORED, 0, "");
        index_remove(&watch->watcher->watches, (u64)watch->number);
    }
    list_remove(&watch->inode->watches, &watch->link);
    kfree(watch);
}

/* `entry` is the name concerned, when `inode` is its folder. */
static void tell(struct inode *inode, u32 event, u32 cookie, const struct dentry *entry)
{
    u32 type =
        S_ISDIR((entry ? entry->inode : inode)->mode) && event != IN_MOVE_SELF ? IN_ISDIR : 0;
    bool after_removal = entry && entry->removed && event != IN_DELETE;
    list_for_each (watch, &inode->watches, struct watch, link) {
        if (!(watch->mask & event) || (after_removal && watch->mask & IN_EXCL_UNLINK))
            continue;
        if (watch->watcher)
            post(watch->watcher, watch->number, event | type, cookie, entry ? entry->name : "");
        else
            file_signal_owner(watch->folder, POLLIN | POLLMSG);
        if (watch->mask & IN_ONESHOT)
            end_watch(watch);
    }
}

void notify_inode(struct inode *inode, u32 event)
{
    tell(inode, event, 0, NULL);
}

void notify_folder(const struct dentry *dentry, u32 event, u32 cookie)
{
    if (dentry->parent && !dentry->mount)
        tell(dentry->parent->inode, event, cookie, dentry);
}

void notify(const struct dentry *dentry, u32 event)
{
    notify_folder(dentry, event, 0);
    notify_inode(dentry->inode, event);
}

void notify_inode_gone(struct inode *inode)
{
    list_for_each (watch, &inode->watches, struct watch, link) {
        if (!inode->links && watch->mask & IN_DELETE_SELF)
            post(watch->watcher, watch->number, IN_DELETE_SELF, 0, "");
        end_watch(watch);
    }
}

static u32 events_of(u32 signal_mask)
{
    return (signal_mask & DN_ACCESS ? IN_ACCESS : 0) | (signal_mask & DN_MODIFY ? IN_MODIFY : 0) |
           (signal_mask & DN_CREATE ? IN_CREATE | IN_MOVED_TO : 0) |
           (signal_mask & DN_DELETE ? IN_DELETE | IN_MOVED_FROM : 0) |
           (signal_mask & DN_RENAME ? IN_MOVED_TO : 0) | (signal_mask & DN_ATTRIB ? IN_ATTRIB : 0);
}

int notify_by_signal(struct file *folder, u32 mask)
{
    u32 events = events_of(mask) | (mask & DN_MULTISHOT ? 0 : IN_ONESHOT);
    list_for_each (old, &folder->inode->watches, struct watch, link) {
        if (old->folder == folder) {
            events = ((events | old->mask) & ~IN_ONESHOT) | (events & old->mask & IN_ONESHOT);
            end_watch(old);
            break;
        }
    }
    if (!events_of(mask))
        return 0;
    if (!S_ISDIR(folder->inode->mode))
        return -ENOTDIR;
    folder->owner = folder->owner ?: current->process->pid;
    struct watch *watch = kalloc(sizeof *watch);
    *watch = (struct watch){.inode = folder->inode, .mask = events, .folder = folder};
    list_append(&folder->inode->watches, &watch->link);
    return 0;
}

static long watcher_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    struct watcher *watcher = file->private;
    while (!watcher->event_count) {
        int error = file->flags & O_NONBLOCK ? -EAGAIN : wait_on(&watcher->queue, NEVER);
        if (error)
            return error;
    }
    long count = 0;
    list_for_each (event, &watcher->events, struct event, link) {
        if (size_of(event) > out->left)
            break;
        if (iter_put(out, &event->record, size_of(event)) < size_of(event))
            return count ?: -EFAULT;
        count += size_of(event);
        drop_event(watcher, event);
    }
    return count ?: -EINVAL;
}

static unsigned watcher_poll(struct file *file)
{
    const struct watcher *watcher = file->private;
    return watcher->event_count ? POLLIN | POLLRDNORM : 0;
}

static long watcher_ioctl(struct file *file, unsigned request, u64 argument)
{
    const struct watcher *watcher = file->private;
    if (request != FIONREAD)
        return -ENOTTY;
    return copy_to_user(argument, &watcher->event_bytes, sizeof watcher->event_bytes);
}

static void watcher_release(struct file *file)
{
    struct watcher *watcher = file->private;
    u64 number = 0;
    for (u64 *slot; (slot = index_next(&watcher->watches, &number));)
        end_watch((struct watch *)*slot);
    list_for_each (event, &watcher->events, struct event, link)
        drop_event(watcher, event);
    kfree(watcher);
}

static const struct file_ops watcher_ops = {
    .read = watcher_read,
    .poll = watcher_poll,
    .ioctl = watcher_ioctl,
    .release = watcher_release,
};

SYSCALL(inotify_init1, unsigned flags)
{
    if (flags & ~(unsigned)(IN_CLOEXEC | IN_NONBLOCK))
        return -EINVAL;
    struct watcher *watcher = kalloc(sizeof *watcher);
    struct file *file = file_create(&watcher_ops, watcher, O_RDONLY | flags, 0600, "inotify");
    file->queue = &watcher->queue;
    return fd_install(file, flags & IN_CLOEXEC);
}

SYSCALL(inotify_init, void)
{
    return sys_inotify_init1(0);
}

static int find_watcher(int fd, struct watcher **watcher)
{
    const struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    *watcher = file->private;
    return file->ops == &watcher_ops ? 0 : -EINVAL;
}

static int watch_inode(struct watcher *watcher, struct inode *inode, u32 mask)
{
    list_for_each (watch, &inode->watches, struct watch, link) {
        if (watch->watcher != watcher)
            continue;
        if (mask & IN_MASK_CREATE)
            return -EEXIST;
        watch->mask = mask | (mask & IN_MASK_ADD ? watch->mask : 0);
        return watch->number;
    }
    if (watcher->last_number == INT32_MAX)
        return -ENOSPC;
    struct watch *watch = kalloc(sizeof *watch);
    *watch = (struct watch){{0}, watcher, inode, ++watcher->last_number, mask, NULL};
    list_append(&inode->watches, &watch->link);
    *index_slot(&watcher->watches, (u64)watch->number) = (u64)watch;
    return watch->number;
}

SYSCALL(inotify_add_watch, int fd, uaddr path, u32 mask)
{
    u32 known = IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ISDIR | WATCH_OPTIONS;
    if (!mask || mask & ~known || (mask & IN_MASK_ADD && mask & IN_MASK_CREATE))
        return -EINVAL;
    struct watcher *watcher = NULL;
    SCOPED_PLACE(place);
    unsigned how = mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0;
    int error = find_watcher(fd, &watcher) ?: walk_user(AT_FDCWD, path, how, &place);
    if (error)
        return error;
    struct inode *inode = place.dentry->inode;
    if (mask & IN_ONLYDIR && !S_ISDIR(inode->mode))
        return -ENOTDIR;
    return inode_permit(inode, MAY_READ) ?: watch_inode(watcher, inode, mask);
}

SYSCALL(inotify_rm_watch, int fd, unsigned number)
{
    struct watcher *watcher = NULL;
    int error = find_watcher(fd, &watcher);
    if (error)
        return error;
    struct watch *watch = (struct watch *)index_get(&watcher->watches, number);
    if (!watch)
        return -EINVAL;
    end_watch(watch);
    return 0;
}
