/* Ancillary data: its framing, and the passing of files and credentials. */
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/net/socket.h"
#include "guest/proc/process.h"

#define CONTROL_ALIGNMENT sizeof(size_t)

const struct cmsghdr *control_next(const struct message *message, const struct cmsghdr *previous)
{
    size_t offset = 0;
    if (previous) {
        offset = (size_t)((const u8 *)previous - (const u8 *)message->control);
        offset += align_up(previous->size, CONTROL_ALIGNMENT);
    }
    if (offset + sizeof(struct cmsghdr) > message->control_size)
        return NULL;
    return (const void *)((const u8 *)message->control + offset);
}

bool control_is_valid(const struct message *message)
{
    const u8 *end = (const u8 *)message->control + message->control_size;
    for (const struct cmsghdr *header = NULL; (header = control_next(message, header));) {
        if (header->size < sizeof *header || header->size > (size_t)(end - (const u8 *)header))
            return false;
    }
    return true;
}

void control_put(struct message *message, int level, int type, const void *data, size_t size)
{
    struct cmsghdr header = {sizeof header + size, level, type};
    if (message->control_size < header.size) {
        message->result_flags |= MSG_CTRUNC;
        header.size = message->control_size;
    }
    if (header.size < sizeof header || copy_to_user(message->control_out, &header, sizeof header) ||
        copy_to_user(message->control_out + sizeof header, data, header.size - sizeof header))
        return;
    size_t used = MIN(align_up(header.size, CONTROL_ALIGNMENT), message->control_size);
    message->control_out += used;
    message->control_size -= used;
}

struct ucred credentials_of_sender(bool effective)
{
    const struct process *process = current->process;
    const struct ids *user = &process->credentials.user, *group = &process->credentials.group;
    return effective ? (struct ucred){process->pid, user->effective, group->effective}
                     : (struct ucred){process->pid, user->real, group->real};
}

static bool holds_id(const struct ids *ids, u32 id)
{
    return id == ids->real || id == ids->effective || id == ids->saved;
}

static int take_credentials(const struct cmsghdr *header, struct packet *packet)
{
    const struct process *process = current->process;
    struct ucred claim;
    if (header->size != sizeof *header + sizeof claim)
        return -EINVAL;
    memcpy(&claim, header->data, sizeof claim);
    if ((claim.pid != process->pid && !capable(CAP_SYS_ADMIN)) ||
        (!holds_id(&process->credentials.user, claim.uid) && !capable(CAP_SETUID)) ||
        (!holds_id(&process->credentials.group, claim.gid) && !capable(CAP_SETGID)))
        return -EPERM;
    packet->credentials = claim;
    return process_find(claim.pid) ? 0 : -ESRCH;
}

static int take_files(const struct cmsghdr *header, struct packet *packet)
{
    size_t count = (header->size - sizeof *header) / sizeof(int);
    if (packet->file_count + count > SCM_MAX_FD)
        return -EINVAL;
    if (count)
        packet->files =
            krealloc(packet->files, (packet->file_count + count) * sizeof(struct file *));
    for (size_t i = 0; i < count; i++) {
        struct file *file = fd_get(((const int *)header->data)[i]);
        if (!file)
            return -EBADF;
        packet->files[packet->file_count++] = file;
    }
    return 0;
}

int control_to_packet(const struct message *message, struct packet *packet)
{
    packet->credentials = credentials_of_sender(false);
    int error = 0;
    for (const struct cmsghdr *header = NULL; !error && (header = control_next(message, header));) {
        if (header->level != SOL_SOCKET)
            continue;
        if (header->type == SCM_RIGHTS)
            error = take_files(header, packet);
        else
            error = header->type == SCM_CREDENTIALS ? take_credentials(header, packet) : -EINVAL;
    }
    return error;
}

void control_put_files(struct message *message, const struct packet *packet)
{
    int fds[SCM_MAX_FD];
    size_t count = 0;
    while (count < packet->file_count &&
           sizeof(struct cmsghdr) + (count + 1) * sizeof(int) <= message->control_size) {
        fds[count] = fd_install(file_get(packet->files[count]), message->flags & MSG_CMSG_CLOEXEC);
        if (fds[count] < 0)
            break;
        count++;
    }
    if (count)
        control_put(message, SOL_SOCKET, SCM_RIGHTS, fds, count * sizeof(int));
    if (count < packet->file_count)
        message->result_flags |= MSG_CTRUNC;
}
