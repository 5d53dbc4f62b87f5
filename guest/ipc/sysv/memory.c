/* Shared memory. A segment is a nameless file, and each of its other references is an attachment.
 */
#include <linux/mman.h>
#include <linux/shm.h>

#include "guest/fs/file.h"
#include "guest/ipc/sysv/sysv.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/page.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define SHM_DEST 01000U /* in the mode: removed, but still attached */

struct shared_segment {
    struct sysv_object object;
    struct file *file;
    int creator, last_user;
    long attach_time, detach_time;
};

static struct sysv_table segments;

static struct shared_segment *segment_of(struct sysv_object *object)
{
    return container_of(object, struct shared_segment, object);
}

void segments_sweep(void)
{
    list_for_each (object, &segments.objects, struct sysv_object, link) {
        if (object->permissions.mode & SHM_DEST && segment_of(object)->file->references == 1) {
            file_put(segment_of(object)->file);
            sysv_remove(&segments, object);
        }
    }
}

SYSCALL(shmget, int key, size_t size, int flags)
{
    if (flags & SHM_HUGETLB)
        return -ENOMEM;
    struct sysv_object *created;
    struct sysv_request request = {key, flags, size, 1, USER_TOP, sizeof(struct shared_segment)};
    int id = sysv_get(&segments, request, &created);
    if (created) {
        segment_of(created)->file = file_create_memory("SYSV", size);
        segment_of(created)->creator = current->process->pid;
    }
    return id;
}

SYSCALL(shmat, int id, uaddr address, int flags)
{
    struct sysv_object *object;
    bool read_only = flags & SHM_RDONLY;
    segments_sweep();
    int error = sysv_find(&segments, id, SYSV_READ | (read_only ? 0 : SYSV_WRITE), &object);
    if (error)
        return error;
    struct space *space = current->process->space;
    size_t size = align_up(object->size, PAGE_SIZE);
    if (address) {
        address = flags & SHM_RND ? align_down(address, PAGE_SIZE) : address;
        if (address % PAGE_SIZE || address < USER_BOTTOM || address > USER_TOP - size ||
            (!(flags & SHM_REMAP) && !space_is_free(space, address, address + size)))
            return -EINVAL;
    } else if (!(address = space_find_room(space, size, space->layout.mmap_top))) {
        return -ENOMEM;
    }
    struct shared_segment *segment = segment_of(object);
    struct region region = {
        .start = address,
        .end = address + size,
        .protection =
            PROT_READ | (read_only ? 0U : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0U),
        .flags = REGION_SHARED | (read_only ? REGION_NEVER_WRITABLE : 0U),
        .file = segment->file,
    };
    segment->last_user = current->process->pid;
    segment->attach_time = sysv_now();
    return space_map(space, &region) ?: (long)address;
}

/* Unmaps what is left of the segment's attachment at `address`, which mprotect may have split. */
static bool detach(struct shared_segment *segment, struct space *space, uaddr address)
{
    bool found = false;
    for (uaddr next = address; next - address < segment->object.size;) {
        const struct region *region = space_region_from(space, next);
        if (!region)
            break;
        next = region->end;
        if (region->file == segment->file && region->start - region->offset == address)
            found |= !space_unmap(space, region->start, region->end);
    }
    return found;
}

SYSCALL(shmdt, uaddr address)
{
    list_for_each (object, &segments.objects, struct sysv_object, link) {
        if (detach(segment_of(object), current->process->space, address)) {
            segment_of(object)->last_user = current->process->pid;
            segment_of(object)->detach_time = sysv_now();
            segments_sweep();
            return 0;
        }
    }
    return -EINVAL;
}

static long control_segment(int id, int command, uaddr argument)
{
    struct sysv_object *object;
    int error = sysv_find_for(&segments, id, command, &object);
    if (error)
        return error;
    const struct shared_segment *segment = segment_of(object);
    struct shmid64_ds status = {
        .shm_perm = object->permissions,
        .shm_segsz = object->size,
        .shm_atime = segment->attach_time,
        .shm_dtime = segment->detach_time,
        .shm_ctime = object->change_time,
        .shm_cpid = segment->creator,
        .shm_lpid = segment->last_user,
        .shm_nattch = segment->file->references - 1,
    };
    switch (command) {
    case IPC_STAT:
        return copy_to_user(argument, &status, sizeof status);
    case IPC_SET:
        return sysv_set(object, argument);
    case IPC_RMID:
        object->permissions.key = IPC_PRIVATE;
        object->permissions.mode |= SHM_DEST;
        segments_sweep();
        return 0;
    default:
        return -EINVAL;
    }
}

SYSCALL(shmctl, int id, int command, uaddr argument)
{
    segments_sweep();

    if (command == IPC_INFO) {
        const struct shminfo64 limits = {.shmmax = USER_TOP,
                                         .shmmin = SHMMIN,
                                         .shmmni = SYSV_OBJECTS_MAX,
                                         .shmseg = SYSV_OBJECTS_MAX,
                                         .shmall = USER_TOP / PAGE_SIZE};
        return sysv_report(&segments, argument, &limits, sizeof limits);
    }
    if (command == SHM_INFO) {
        const struct shm_info use = {.used_ids = (int)segments.count,
                                     .shm_tot = align_up(sysv_total_size(&segments), PAGE_SIZE) /
                                                PAGE_SIZE};
        return sysv_report(&segments, argument, &use, sizeof use);
    }
    if (command != SHM_STAT && command != SHM_STAT_ANY)
        return control_segment(id, command, argument);

    id = sysv_id_at(&segments, id);
    return control_segment(id, IPC_STAT, argument) ?: id;
}
