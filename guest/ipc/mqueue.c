/* POSIX message queues: mq_overview(7). They have names of their own, outside the file tree. */
#include <linux/limits.h>
#include <linux/mqueue.h>

#include "guest/fs/context.h"
#include "guest/fs/fd.h"
#include "guest/ipc/bytes.h"
#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/net/net.h"
#include "guest/proc/process.h"

/* Linux's defaults, which are also its limits for all but root. */
#define MESSAGES_DEFAULT 10
#define SIZE_DEFAULT     8192
#define MESSAGES_MAX     65536
#define SIZE_MAX_BYTES   (16L << 20)

struct queued {
    struct link link;
    unsigned priority;
    struct bytes data;
};

/* Who is to hear when a message comes to an empty queue. */
struct registration {
    int pid; /* 0 for nobody */
    sigevent_t event;
    struct file *socket; /* for SIGEV_THREAD: where the C library waits for `cookie` */
    u8 cookie[NOTIFY_COOKIE_LEN];
};

struct mqueue {
    struct link link; /* in `named`, while it has a name */
    char *name;
    struct file *anchor; /* has the queue's inode. The name and each open file hold it. */
    struct mq_attr attributes;
    struct list messages; /* the most urgent first */
    unsigned receivers;   /* that are asleep */
    struct wait_queue changes;
    struct registration registration;
};

static struct list named;

static void end_registration(struct mqueue *queue, u8 outcome)
{
    struct registration *registration = &queue->registration;
    if (registration->socket) {
        registration->cookie[NOTIFY_COOKIE_LEN - 1] = outcome;
        netlink_post(registration->socket, registration->cookie, NOTIFY_COOKIE_LEN);
        file_put(registration->socket);
    }
    *registration = (struct registration){0};
}

static void announce_message(struct mqueue *queue)
{
    const sigevent_t *event = &queue->registration.event;
    struct process *process = process_find(queue->registration.pid);
    if (process && event->sigev_notify == SIGEV_SIGNAL && event->sigev_signo) {
        siginfo_t info = signal_info_from_current(event->sigev_signo, SI_MESGQ);
        info.si_value = event->sigev_value;
        signal_send(process, NULL, &info);
    }
    end_registration(queue, NOTIFY_WOKENUP);
}

static void free_message(struct queued *message)
{
    bytes_drop(&message->data, SIZE_MAX);
    kfree(message);
}

static void anchor_release(struct file *anchor)
{
    struct mqueue *queue = anchor->private;
    end_registration(queue, NOTIFY_REMOVED);
    list_for_each (message, &queue->messages, struct queued, link)
        free_message(message);
    kfree(queue->name);
    kfree(queue);
}

static unsigned queue_poll(struct file *file)
{
    const struct mq_attr *attributes = &((const struct mqueue *)file->private)->attributes;
    unsigned events = 0;
    if (attributes->mq_curmsgs)
        events |= POLL_READABLE;
    if (attributes->mq_curmsgs < attributes->mq_maxmsg)
        events |= POLL_WRITABLE;
    return events;
}

static void queue_release(struct file *file)
{
    struct mqueue *queue = file->private;
    if (queue->registration.pid == current->process->pid)
        end_registration(queue, NOTIFY_REMOVED);
    file_put(queue->anchor);
}

static const struct file_ops anchor_ops = {.release = anchor_release};
static const struct file_ops queue_ops = {.poll = queue_poll, .release = queue_release};

/* Reads a name, and finds its queue if it has one. */
static int find(uaddr address, char name[NAME_MAX + 1], struct mqueue **found)
{
    long length = copy_string_from_user(name, address, NAME_MAX + 1);
    if (length <= 0)
        return length ? (int)length : -ENOENT;
    if (strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
        return -EACCES;

    *found = NULL;
    list_for_each (queue, &named, struct mqueue, link)
        if (!strcmp(queue->name, name))
            *found = queue;
    return 0;
}

static int create(const char *name, u32 mode, uaddr wanted, struct mqueue **created)
{
    struct mq_attr attributes = {.mq_maxmsg = MESSAGES_DEFAULT, .mq_msgsize = SIZE_DEFAULT};
    if (wanted && copy_from_user(&attributes, wanted, sizeof attributes))
        return -EFAULT;

    bool unlimited = capable(CAP_SYS_RESOURCE);
    if (attributes.mq_maxmsg <= 0 ||
        attributes.mq_maxmsg > (unlimited ? MESSAGES_MAX : MESSAGES_DEFAULT))
        return -EINVAL;
    if (attributes.mq_msgsize <= 0 ||
        attributes.mq_msgsize > (unlimited ? SIZE_MAX_BYTES : SIZE_DEFAULT))
        return -EINVAL;

    struct mqueue *queue = kalloc(sizeof *queue);
    queue->name = kstrdup(name);
    queue->attributes.mq_maxmsg = attributes.mq_maxmsg;
    queue->attributes.mq_msgsize = attributes.mq_msgsize;
    queue->anchor = file_create(&anchor_ops, queue, O_RDONLY,
                                S_IFREG | (mode & 0777 & ~fs_context()->umask), name);
    queue->anchor->queue = &queue->changes;
    list_append(&named, &queue->link);
    *created = queue;
    return 0;
}

static int may_open(const struct mqueue *queue, unsigned flags)
{
    static const unsigned rights[] = {
        [O_RDONLY] = MAY_READ, [O_WRONLY] = MAY_WRITE, [O_RDWR] = MAY_READ | MAY_WRITE};
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if ((flags & O_ACCMODE) == O_ACCMODE)
        return -EINVAL;
    return inode_permit(queue->anchor->inode, rights[flags & O_ACCMODE]);
}

SYSCALL(mq_open, uaddr path, unsigned flags, u32 mode, uaddr attributes)
{
    char name[NAME_MAX + 1];
    struct mqueue *queue;
    int error = find(path, name, &queue);
    if (error)
        return error;
    if (fd_next_free(0) < 0)
        return -EMFILE;

    if (queue)
        error = may_open(queue, flags);
    else
        error = flags & O_CREAT ? create(name, mode, attributes, &queue) : -ENOENT;
    if (error)
        return error;

    struct file *file = file_create_twin(file_get(queue->anchor), flags & (O_ACCMODE | O_NONBLOCK));
    file->ops = &queue_ops;
    return fd_install(file, true);
}

SYSCALL(mq_unlink, uaddr path)
{
    char name[NAME_MAX + 1];
    struct mqueue *queue;
    int error = find(path, name, &queue);
    if (error)
        return error;
    if (!queue)
        return -ENOENT;
    if (!user_owns(queue->anchor->inode))
        return -EACCES;

    list_remove(&named, &queue->link);
    file_put(queue->anchor);
    return 0;
}

/* Waits for room or for a message, until a wall-clock time that may be NULL. */
static int await(struct file *file, unsigned event, uaddr timeout)
{
    u64 time = NEVER;
    int error = timeout ? timespec_from_user(timeout, &time) : 0;
    u64 deadline = deadline_at(CLOCK_REALTIME, time);
    if (error)
        return error;

    while (!(queue_poll(file) & event)) {
        if (error)
            return error;
        error = file->flags & O_NONBLOCK ? -EAGAIN : wait_on(file->queue, deadline);
    }
    return 0;
}

static void enqueue(struct mqueue *queue, struct queued *message)
{
    struct link *before = queue->messages.last;
    while (before && container_of(before, struct queued, link)->priority < message->priority)
        before = before->previous;
    list_insert_after(&queue->messages, before, &message->link);

    queue->attributes.mq_curmsgs++;
    if (queue->attributes.mq_curmsgs == 1 && !queue->receivers)
        announce_message(queue);
    wake_all(&queue->changes, POLL_READABLE);
}

SYSCALL(mq_timedsend, int fd, uaddr buffer, size_t size, unsigned priority, uaddr timeout)
{
    if (priority >= MQ_PRIO_MAX)
        return -EINVAL;
    SCOPED_FILE(file, fd);
    if (!file || file->ops != &queue_ops || !file_is_writable(file))
        return -EBADF;
    struct mqueue *queue = file->private;
    if (size > (size_t)queue->attributes.mq_msgsize)
        return -EMSGSIZE;

    int error = await(file, POLLOUT, timeout);
    if (error)
        return error;

    struct queued *message = kalloc(sizeof *message);
    struct iter in = iter_of_user(buffer, size);
    message->priority = priority;
    if (bytes_fill(&message->data, &in, size) < size) {
        free_message(message);
        return -EFAULT;
    }
    enqueue(queue, message);
    return 0;
}

SYSCALL(mq_timedreceive, int fd, uaddr buffer, size_t size, uaddr priority, uaddr timeout)
{
    SCOPED_FILE(file, fd);
    if (!file || file->ops != &queue_ops || !file_is_readable(file))
        return -EBADF;
    struct mqueue *queue = file->private;
    if (size < (size_t)queue->attributes.mq_msgsize)
        return -EMSGSIZE;

    queue->receivers++;
    int error = await(file, POLLIN, timeout);
    queue->receivers--;
    if (error)
        return error;

    struct queued *message = list_first(&queue->messages, struct queued, link);
    struct iter out = iter_of_user(buffer, size);
    size = message->data.size;
    if (bytes_peek(&message->data, 0, &out, size) < size)
        return -EFAULT;
    if (priority && copy_to_user(priority, &message->priority, sizeof message->priority))
        return -EFAULT;

    list_remove(&queue->messages, &message->link);
    free_message(message);
    queue->attributes.mq_curmsgs--;
    wake_all(&queue->changes, POLL_WRITABLE);
    return (long)size;
}

static int read_registration(uaddr address, struct registration *registration)
{
    const sigevent_t *event = &registration->event;
    if (copy_from_user(&registration->event, address, sizeof *event))
        return -EFAULT;
    if (event->sigev_notify == SIGEV_NONE)
        return 0;
    if (event->sigev_notify == SIGEV_SIGNAL)
        return (unsigned)event->sigev_signo <= SIGNAL_COUNT ? 0 : -EINVAL;
    if (event->sigev_notify != SIGEV_THREAD)
        return -EINVAL;

    if (copy_from_user(registration->cookie, (uaddr)event->sigev_value.sival_ptr,
                       NOTIFY_COOKIE_LEN))
        return -EFAULT;
    registration->socket = fd_peek(event->sigev_signo);
    if (!registration->socket)
        return -EBADF;
    return net_is_netlink_socket(registration->socket) ? 0 : -EINVAL;
}

SYSCALL(mq_notify, int fd, uaddr event)
{
    struct registration wanted = {.pid = current->process->pid};
    int error = event ? read_registration(event, &wanted) : 0;
    if (error)
        return error;
    const struct file *file = fd_peek(fd);
    if (!file || file->ops != &queue_ops)
        return -EBADF;

    struct mqueue *queue = file->private;
    const struct process *holder = process_find(queue->registration.pid);
    bool is_taken = holder && !holder->zombie;
    if (!is_taken || (!event && holder == current->process))
        end_registration(queue, NOTIFY_REMOVED);
    if (!event)
        return 0;
    if (is_taken)
        return -EBUSY;

    if (wanted.socket)
        file_get(wanted.socket);
    queue->registration = wanted;
    return 0;
}

SYSCALL(mq_getsetattr, int fd, uaddr wanted, uaddr old)
{
    struct mq_attr attributes = {0};
    if (wanted && copy_from_user(&attributes, wanted, sizeof attributes))
        return -EFAULT;
    if (attributes.mq_flags & ~O_NONBLOCK)
        return -EINVAL;
    struct file *file = fd_peek(fd);
    if (!file || file->ops != &queue_ops)
        return -EBADF;

    struct mq_attr before = ((const struct mqueue *)file->private)->attributes;
    before.mq_flags = file->flags & O_NONBLOCK;
    if (wanted)
        file->flags = (file->flags & ~(unsigned)O_NONBLOCK) | (unsigned)attributes.mq_flags;
    return old ? copy_to_user(old, &before, sizeof before) : 0;
}
