/*
 * Linux's asynchronous I/O: io_submit(2). Each request is carried out before io_submit returns, as
 * it is on Linux for a file that goes through the page cache, so there is never one to cancel.
 */
#include <linux/aio_abi.h>
#include <linux/mman.h>

#include "guest/fs/fd.h"
#include "guest/fs/fs.h"
#include "guest/fs/open.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define EVENTS_MAX 65536 /* over all contexts */

struct completion {
    struct link link;
    struct io_event event;
};

struct context {
    struct link link;
    const struct process *process;
    /*
     * Its id is the address of a page. libaio looks there for a ring of events, finds zeros, and
     * so asks the kernel.
     */
    uaddr id;
    size_t capacity, count;
    struct list completions;
};

static struct list contexts;
static size_t capacity_in_use;
/* Sleepers look their context up again, since it may have been destroyed. */
static struct wait_queue changes;

static struct context *find(uaddr id)
{
    list_for_each (context, &contexts, struct context, link)
        if (context->id == id && context->process == current->process)
            return context;
    return NULL;
}

static void destroy(struct context *context)
{
    list_for_each (completion, &context->completions, struct completion, link)
        kfree(completion);
    capacity_in_use -= context->capacity;
    list_remove(&contexts, &context->link);
    kfree(context);
    wake_all(&changes, 0);
}

void aio_forget(void)
{
    list_for_each (context, &contexts, struct context, link)
        if (context->process == current->process)
            destroy(context);
}

SYSCALL(io_setup, unsigned capacity, uaddr id_out)
{
    uaddr id;
    if (copy_from_user(&id, id_out, sizeof id))
        return -EFAULT;
    if (id || !capacity)
        return -EINVAL;
    if (capacity > EVENTS_MAX - capacity_in_use)
        return -EAGAIN;

    struct space *space = current->process->space;
    id = space_find_room(space, PAGE_SIZE, space->layout.mmap_top);
    if (!id)
        return -ENOMEM;
    if (copy_to_user(id_out, &id, sizeof id))
        return -EFAULT;
    int error = space_map(
        space,
        &(struct region){.start = id, .end = id + PAGE_SIZE, .protection = PROT_READ | PROT_WRITE});
    if (error)
        return error;

    struct context *context = kalloc(sizeof *context);
    *context = (struct context){.process = current->process, .id = id, .capacity = capacity};
    list_append(&contexts, &context->link);
    capacity_in_use += capacity;
    return 0;
}

SYSCALL(io_destroy, uaddr id)
{
    struct context *context = find(id);
    if (!context)
        return -EINVAL;

    destroy(context);
    return space_unmap(current->process->space, id, id + PAGE_SIZE);
}

static int transfer(struct file *file, const struct iocb *request, long *result)
{
    unsigned command = request->aio_lio_opcode;
    bool writes = command == IOCB_CMD_PWRITE || command == IOCB_CMD_PWRITEV;
    if (writes ? !file_is_writable(file) : !file_is_readable(file))
        return -EBADF;
    if (request->aio_offset < 0 || (i64)request->aio_nbytes < 0)
        return -EINVAL;

    struct iter iter = iter_of_user(request->aio_buf, request->aio_nbytes);
    if (command == IOCB_CMD_PREADV || command == IOCB_CMD_PWRITEV) {
        int error = iter_of_vector(&iter, request->aio_buf, request->aio_nbytes);
        if (error)
            return error;
    }

    u64 offset = (u64)request->aio_offset;
    u64 *position = file->ops->seek ? &offset : NULL;
    *result = writes ? file_write(file, &iter, position) : file_read(file, &iter, position);
    if (*result == -ERESTARTSYS)
        *result = -EINTR;
    return 0;
}

/* An error means that the request is refused. How an accepted one went is in `*result`. */
static int carry_out(const struct iocb *request, long *result)
{
    SCOPED_FILE(file, (int)request->aio_fildes);
    if (!file)
        return -EBADF;

    switch (request->aio_lio_opcode) {
    case IOCB_CMD_PREAD:
    case IOCB_CMD_PWRITE:
    case IOCB_CMD_PREADV:
    case IOCB_CMD_PWRITEV:
        return transfer(file, request, result);
    case IOCB_CMD_FSYNC:
    case IOCB_CMD_FDSYNC:
        *result = S_ISBLK(file->inode->mode) ? block_device_flush(file) : 0;
        return file->ops->seek ? 0 : -EINVAL;
    default:
        return -EINVAL;
    }
}

static void complete(struct context *context, struct io_event event)
{
    struct completion *completion = kalloc(sizeof *completion);
    completion->event = event;
    list_append(&context->completions, &completion->link);
    context->count++;
    wake_all(&changes, 0);
}

static int submit(uaddr id, uaddr address)
{
    struct iocb request;
    if (copy_from_user(&request, address, sizeof request))
        return -EFAULT;
    const struct context *before = find(id);
    if (request.aio_reserved2 || !before)
        return -EINVAL;
    if (before->count >= before->capacity)
        return -EAGAIN;

    bool wants_event = request.aio_flags & IOCB_FLAG_RESFD;
    SCOPED_FILE(eventfd, wants_event ? (int)request.aio_resfd : -1);
    if (wants_event && !eventfd)
        return -EBADF;

    long result = 0;
    int error = carry_out(&request, &result);
    if (error)
        return error;

    /* A request on a pipe may have slept. */
    struct context *context = find(id);
    if (context)
        complete(context, (struct io_event){request.aio_data, address, result, 0});
    if (eventfd) {
        struct iter one = iter_of_kernel(&(u64){1}, sizeof(u64));
        file_write(eventfd, &one, NULL);
    }
    return 0;
}

SYSCALL(io_submit, uaddr id, long count, uaddr requests)
{
    if (count < 0 || !find(id))
        return -EINVAL;

    for (long done = 0; done < count; done++) {
        uaddr address;
        int error = copy_from_user(&address, requests + (u64)done * sizeof address, sizeof address);
        if (!error)
            error = submit(id, address);
        if (error)
            return done ? done : error;
    }
    return count;
}

SYSCALL(io_cancel, uaddr id, uaddr request)
{
    (void)id;
    u32 key;
    return copy_from_user(&key, request + offsetof(struct iocb, aio_key), sizeof key) ? -EFAULT
                                                                                      : -EINVAL;
}

static long take_events(struct context *context, long most, uaddr events)
{
    long count = 0;
    for (; count < most && context->count; count++) {
        struct completion *completion = list_first(&context->completions, struct completion, link);
        if (copy_to_user(events + (u64)count * sizeof completion->event, &completion->event,
                         sizeof completion->event))
            return count ? count : -EFAULT;

        list_remove(&context->completions, &completion->link);
        context->count--;
        kfree(completion);
    }
    return count;
}

SYSCALL(io_getevents, uaddr id, long least, long most, uaddr events, uaddr timeout)
{
    u64 duration = NEVER;
    int error = timeout ? timespec_from_user(timeout, &duration) : 0;
    if (error)
        return error;
    if (least < 0 || least > most)
        return -EINVAL;

    u64 deadline = call_deadline(duration);
    for (;;) {
        struct context *context = find(id);
        if (!context)
            return -EINVAL;
        if (error == -ERESTARTSYS && !context->count)
            return -EINTR;
        if (error || context->count >= (size_t)least)
            return take_events(context, most, events);
        error = wait_on(&changes, deadline);
    }
}
