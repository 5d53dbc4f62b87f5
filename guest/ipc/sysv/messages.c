#include <linux/msg.h>

#include "guest/ipc/sysv/sysv.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

struct queued_message {
    struct link link;
    size_t size;
    long type; /* with the text, as the application lays them out */
    u8 text[];
};

struct message_queue {
    struct sysv_object object;
    struct list messages;
    struct msqid64_ds status;
};

static struct sysv_table queues;

static struct message_queue *queue_of(struct sysv_object *object)
{
    return container_of(object, struct message_queue, object);
}

SYSCALL(msgget, int key, int flags)
{
    struct sysv_object *created;
    struct sysv_request request = {key, flags, .struct_size = sizeof(struct message_queue)};
    int id = sysv_get(&queues, request, &created);
    if (created)
        queue_of(created)->status.msg_qbytes = MSGMNB;
    return id;
}

static int enqueue(int id, struct queued_message *message, int flags)
{
    struct sysv_object *object;
    int error = sysv_find(&queues, id, SYSV_WRITE, &object);
    while (!error) {
        struct msqid64_ds *status = &queue_of(object)->status;
        if (status->msg_cbytes + message->size <= status->msg_qbytes &&
            status->msg_qnum < status->msg_qbytes) {
            list_append(&queue_of(object)->messages, &message->link);
            status->msg_cbytes += message->size;
            status->msg_qnum++;
            status->msg_lspid = current->process->pid;
            status->msg_stime = sysv_now();
            wake_all(&queues.changes, 0);
            break;
        }
        error = flags & IPC_NOWAIT ? -EAGAIN : sysv_wait(&queues, id, NEVER);
    }
    return error;
}

SYSCALL(msgsnd, int id, uaddr address, size_t size, int flags)
{
    if (size > MSGMAX)
        return -EINVAL;
    struct queued_message *message = kalloc(sizeof *message + size);
    message->size = size;
    int error = copy_from_user(&message->type, address, sizeof message->type + size);
    if (!error)
        error = message->type > 0 ? enqueue(id, message, flags) : -EINVAL;
    if (error)
        kfree(message);
    return error;
}

/* A negative `type` asks for the lowest type up to its magnitude. */
static struct queued_message *choose(struct message_queue *queue, long type, bool except)
{
    struct queued_message *best = NULL;
    list_for_each (message, &queue->messages, struct queued_message, link) {
        if (!type || (type > 0 && (message->type == type) != except))
            return message;
        if (type < 0 && -message->type >= type && (!best || message->type < best->type))
            best = message;
    }
    return best;
}

static void discard(struct message_queue *queue, struct queued_message *message)
{
    list_remove(&queue->messages, &message->link);
    queue->status.msg_cbytes -= message->size;
    queue->status.msg_qnum--;
    kfree(message);
}

SYSCALL(msgrcv, int id, uaddr address, size_t size, long type, int flags)
{
    if ((long)size < 0 || flags & MSG_COPY)
        return -EINVAL;
    struct sysv_object *object;
    struct queued_message *message = NULL;
    int error = sysv_find(&queues, id, SYSV_READ, &object);
    while (!error && !(message = choose(queue_of(object), type, flags & MSG_EXCEPT)))
        error = flags & IPC_NOWAIT ? -ENOMSG : sysv_wait(&queues, id, NEVER);
    if (error)
        return error;
    if (message->size > size && !(flags & MSG_NOERROR))
        return -E2BIG;
    size = MIN(size, message->size);
    error = copy_to_user(address, &message->type, sizeof message->type + size);
    struct message_queue *queue = queue_of(object);
    discard(queue, message);
    queue->status.msg_lrpid = current->process->pid;
    queue->status.msg_rtime = sysv_now();
    wake_all(&queues.changes, 0);
    return error ?: (long)size;
}

static long control_queue(int id, int command, uaddr argument)
{
    struct sysv_object *object;
    int error = sysv_find_for(&queues, id, command, &object);
    if (error)
        return error;
    struct message_queue *queue = queue_of(object);
    struct msqid64_ds status = queue->status;
    switch (command) {
    case IPC_STAT:
        status.msg_perm = object->permissions;
        status.msg_ctime = object->change_time;
        return copy_to_user(argument, &status, sizeof status);
    case IPC_SET:
        if (copy_from_user(&status, argument, sizeof status))
            return -EFAULT;
        queue->status.msg_qbytes = status.msg_qbytes;
        wake_all(&queues.changes, 0);
        return sysv_set(object, argument);
    case IPC_RMID:
        list_for_each (message, &queue->messages, struct queued_message, link)
            discard(queue, message);
        sysv_remove(&queues, object);
        return 0;
    default:
        return -EINVAL;
    }
}

static int report(int command, uaddr address)
{
    struct msginfo figures = {.msgmax = MSGMAX, .msgmnb = MSGMNB, .msgmni = SYSV_OBJECTS_MAX};
    if (command == MSG_INFO) {
        figures.msgpool = (int)queues.count;
        list_for_each (object, &queues.objects, struct sysv_object, link) {
            figures.msgmap += (int)queue_of(object)->status.msg_qnum;
            figures.msgtql += (int)queue_of(object)->status.msg_cbytes;
        }
    }
    return sysv_report(&queues, address, &figures, sizeof figures);
}

SYSCALL(msgctl, int id, int command, uaddr argument)
{
    if (command == IPC_INFO || command == MSG_INFO)
        return report(command, argument);
    if (command != MSG_STAT && command != MSG_STAT_ANY)
        return control_queue(id, command, argument);

    id = sysv_id_at(&queues, id);
    return control_queue(id, IPC_STAT, argument) ?: id;
}
