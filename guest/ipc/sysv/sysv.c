#include "guest/ipc/sysv/sysv.h"

#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define MODE_BITS 0777U

long sysv_now(void)
{
    return (long)(clock_wall() / NS_PER_SECOND);
}

static bool is_owner(const struct ipc64_perm *permissions)
{
    u32 user = current->process->credentials.user.effective;
    return user == permissions->uid || user == permissions->cuid;
}

static int check_access(const struct ipc64_perm *permissions, unsigned access)
{
    const struct credentials *credentials = &current->process->credentials;
    unsigned granted = permissions->mode;
    if (is_owner(permissions))
        granted >>= 6;
    else if (credentials_in_group(credentials, permissions->gid) ||
             credentials_in_group(credentials, permissions->cgid))
        granted >>= 3;
    unsigned wanted = (access >> 6 | access >> 3 | access) & 7;
    return wanted & ~granted && !capable(CAP_IPC_OWNER) ? -EACCES : 0;
}

int sysv_get(struct sysv_table *table, struct sysv_request request, struct sysv_object **created)
{
    unsigned mode = (unsigned)request.flags & MODE_BITS;
    *created = NULL;
    list_for_each (object, &table->objects, struct sysv_object, link) {
        if (request.key == IPC_PRIVATE || object->permissions.key != request.key)
            continue;
        if (request.flags & IPC_CREAT && request.flags & IPC_EXCL)
            return -EEXIST;
        if (request.size > object->size)
            return -EINVAL;
        return check_access(&object->permissions, mode) ?: object->id;
    }
    if (request.key != IPC_PRIVATE && !(request.flags & IPC_CREAT))
        return -ENOENT;
    if (request.size < request.least || request.size > request.most)
        return -EINVAL;
    if (table->count == SYSV_OBJECTS_MAX || table->next_id == INT32_MAX)
        return -ENOSPC;

    const struct credentials *credentials = &current->process->credentials;
    u32 user = credentials->user.effective, group = credentials->group.effective;
    struct sysv_object *object = *created = kalloc(request.struct_size);
    object->id = table->next_id++;
    object->permissions = (struct ipc64_perm){request.key, user, group, user, group, .mode = mode};
    object->size = request.size;
    object->change_time = sysv_now();
    list_append(&table->objects, &object->link);
    table->count++;
    return object->id;
}

int sysv_find(struct sysv_table *table, int id, unsigned access, struct sysv_object **object)
{
    list_for_each (candidate, &table->objects, struct sysv_object, link) {
        if (candidate->id == id) {
            *object = candidate;
            return check_access(&candidate->permissions, access);
        }
    }
    return -EINVAL;
}

int sysv_find_for(struct sysv_table *table, int id, int command, struct sysv_object **object)
{
    bool owners_only = command == IPC_SET || command == IPC_RMID;
    int error = sysv_find(table, id, owners_only ? 0 : SYSV_READ, object);
    if (error || !owners_only)
        return error;
    return capable(CAP_SYS_ADMIN) || is_owner(&(*object)->permissions) ? 0 : -EPERM;
}

int sysv_id_at(const struct sysv_table *table, int index)
{
    list_for_each (object, &table->objects, struct sysv_object, link)
        if (index-- == 0)
            return object->id;
    return -EINVAL;
}

int sysv_report(const struct sysv_table *table, uaddr address, const void *figures, size_t size)
{
    if (copy_to_user(address, figures, size))
        return -EFAULT;
    return table->count ? (int)table->count - 1 : 0;
}

size_t sysv_total_size(const struct sysv_table *table)
{
    size_t total = 0;
    list_for_each (object, &table->objects, struct sysv_object, link)
        total += object->size;
    return total;
}

int sysv_set(struct sysv_object *object, uaddr address)
{
    struct ipc64_perm wanted;
    if (copy_from_user(&wanted, address, sizeof wanted))
        return -EFAULT;
    object->permissions.uid = wanted.uid;
    object->permissions.gid = wanted.gid;
    object->permissions.mode = (object->permissions.mode & ~MODE_BITS) | (wanted.mode & MODE_BITS);
    object->change_time = sysv_now();
    return 0;
}

void sysv_remove(struct sysv_table *table, struct sysv_object *object)
{
    list_remove(&table->objects, &object->link);
    table->count--;
    kfree(object);
    wake_all(&table->changes, 0);
}

int sysv_wait(struct sysv_table *table, int id, u64 deadline)
{
    struct sysv_object *object;
    int error = wait_on(&table->changes, deadline);
    if (sysv_find(table, id, 0, &object))
        return -EIDRM;
    return error == -ETIMEDOUT ? -EAGAIN : error ? -EINTR : 0;
}
