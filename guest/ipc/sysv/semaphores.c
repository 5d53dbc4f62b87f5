#include <linux/sem.h>

#include "guest/ipc/sysv/sysv.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

struct semaphore {
    int value, last_user;
    int awaiting_increase, awaiting_zero;
};

/* What to add to one semaphore when a process ends. */
struct undo {
    struct link link;
    const struct process *process;
    size_t index;
    int amount;
};

struct set {
    struct sysv_object object;
    struct semaphore *semaphores;
    struct list undos;
    long operation_time;
};

static struct sysv_table sets;

static struct set *set_of(struct sysv_object *object)
{
    return container_of(object, struct set, object);
}

SYSCALL(semget, int key, int count, int flags)
{
    struct sysv_object *created;
    struct sysv_request request = {key, flags, (size_t)count, 1, SEMMSL, sizeof(struct set)};
    int id = sysv_get(&sets, request, &created);
    if (created)
        set_of(created)->semaphores = kalloc(created->size * sizeof(struct semaphore));
    return id;
}

static void record_undo(struct set *set, size_t index, int amount)
{
    list_for_each (undo, &set->undos, struct undo, link) {
        if (undo->process == current->process && undo->index == index) {
            undo->amount += amount;
            return;
        }
    }
    struct undo *undo = kalloc(sizeof *undo);
    *undo = (struct undo){.process = current->process, .index = index, .amount = amount};
    list_append(&set->undos, &undo->link);
}

static void drop_undo(struct set *set, struct undo *undo)
{
    list_remove(&set->undos, &undo->link);
    kfree(undo);
}

void semaphores_undo(const struct process *process)
{
    list_for_each (object, &sets.objects, struct sysv_object, link) {
        struct set *set = set_of(object);
        list_for_each (undo, &set->undos, struct undo, link) {
            if (undo->process != process)
                continue;
            int *value = &set->semaphores[undo->index].value;
            *value = MIN(MAX(*value + undo->amount, 0), SEMVMX);
            drop_undo(set, undo);
            wake_all(&sets.changes, 0);
        }
    }
}

/* Does all the operations or none: 0, -ERANGE, or -EAGAIN with the one that must wait. */
static int attempt(struct set *set, const struct sembuf *operations, size_t count,
                   const struct sembuf **blocked)
{
    for (size_t i = 0; i < count; i++) {
        int *value = &set->semaphores[operations[i].sem_num].value;
        int result = *value + operations[i].sem_op;
        if (result < 0 || result > SEMVMX || (!operations[i].sem_op && result)) {
            *blocked = &operations[i];
            while (i--)
                set->semaphores[operations[i].sem_num].value -= operations[i].sem_op;
            return result > SEMVMX ? -ERANGE : -EAGAIN;
        }
        *value = result;
    }
    for (size_t i = 0; i < count; i++) {
        set->semaphores[operations[i].sem_num].last_user = current->process->pid;
        if (operations[i].sem_flg & SEM_UNDO)
            record_undo(set, operations[i].sem_num, -operations[i].sem_op);
    }
    set->operation_time = sysv_now();
    wake_all(&sets.changes, 0);
    return 0;
}

static int operate(struct set *set, const struct sembuf *operations, size_t count, u64 deadline)
{
    for (;;) {
        const struct sembuf *blocked;
        int error = attempt(set, operations, count, &blocked);
        if (error != -EAGAIN || blocked->sem_flg & IPC_NOWAIT)
            return error;
        struct semaphore *semaphore = &set->semaphores[blocked->sem_num];
        int *waiting = blocked->sem_op ? &semaphore->awaiting_increase : &semaphore->awaiting_zero;
        ++*waiting;
        error = sysv_wait(&sets, set->object.id, deadline);
        if (error != -EIDRM)
            --*waiting;
        if (error)
            return error;
    }
}

SYSCALL(semtimedop, int id, uaddr address, unsigned count, uaddr timeout)
{
    struct sembuf operations[SEMOPM];
    if (!count || count > SEMOPM)
        return count ? -E2BIG : -EINVAL;
    u64 duration = NEVER;
    int error = copy_from_user(operations, address, count * sizeof *operations);
    if (error || (timeout && (error = timespec_from_user(timeout, &duration))))
        return error;
    unsigned access = SYSV_READ, highest = 0;
    for (size_t i = 0; i < count; i++) {
        access = operations[i].sem_op ? SYSV_WRITE : access;
        highest = MAX(highest, operations[i].sem_num);
    }
    struct sysv_object *object;
    if ((error = sysv_find(&sets, id, access, &object)))
        return error;
    if (highest >= object->size)
        return -EFBIG;
    return operate(set_of(object), operations, count, deadline_after(duration));
}

SYSCALL(semop, int id, uaddr address, unsigned count)
{
    return sys_semtimedop(id, address, count, 0);
}

static int set_value(struct set *set, size_t index, int value)
{
    if (value < 0 || value > SEMVMX)
        return -ERANGE;
    set->semaphores[index].value = value;
    set->semaphores[index].last_user = current->process->pid;
    set->object.change_time = sysv_now();
    list_for_each (undo, &set->undos, struct undo, link) {
        if (undo->index == index)
            drop_undo(set, undo);
    }
    wake_all(&sets.changes, 0);
    return 0;
}

static int transfer_all(struct set *set, uaddr address, bool setting)
{
    size_t count = set->object.size;
    u16 *values = kalloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (u16)set->semaphores[i].value;
    int error = setting ? copy_from_user(values, address, count * sizeof *values)
                        : copy_to_user(address, values, count * sizeof *values);
    for (size_t i = 0; !error && i < count; i++)
        error = values[i] > SEMVMX ? -ERANGE : 0;
    for (size_t i = 0; !error && setting && i < count; i++)
        set_value(set, i, values[i]);
    kfree(values);
    return error;
}

static int control_one(struct set *set, size_t index, int command, int value)
{
    if (index >= set->object.size)
        return -EINVAL;
    switch (command) {
    case GETVAL:
        return set->semaphores[index].value;
    case GETPID:
        return set->semaphores[index].last_user;
    case GETNCNT:
        return set->semaphores[index].awaiting_increase;
    case GETZCNT:
        return set->semaphores[index].awaiting_zero;
    case SETVAL:
        return set_value(set, index, value);
    default:
        return -EINVAL;
    }
}

static long control_set(int id, unsigned index, int command, u64 argument)
{
    struct sysv_object *object;
    int error = command == SETVAL || command == SETALL ? sysv_find(&sets, id, SYSV_WRITE, &object)
                                                       : sysv_find_for(&sets, id, command, &object);
    if (error)
        return error;
    struct set *set = set_of(object);
    struct semid64_ds status = {
        .sem_perm = object->permissions,
        .sem_otime = set->operation_time,
        .sem_ctime = object->change_time,
        .sem_nsems = object->size,
    };
    switch (command) {
    case IPC_STAT:
        return copy_to_user(argument, &status, sizeof status);
    case IPC_SET:
        return sysv_set(object, argument);
    case IPC_RMID:
        list_for_each (undo, &set->undos, struct undo, link)
            drop_undo(set, undo);
        kfree(set->semaphores);
        sysv_remove(&sets, object);
        return 0;
    case GETALL:
    case SETALL:
        return transfer_all(set, argument, command == SETALL);
    default:
        return control_one(set, index, command, (int)argument);
    }
}

static int report(int command, uaddr address)
{
    struct seminfo figures = {.semmni = SYSV_OBJECTS_MAX,
                              .semmns = SYSV_OBJECTS_MAX * SEMMSL,
                              .semmsl = SEMMSL,
                              .semopm = SEMOPM,
                              .semvmx = SEMVMX,
                              .semaem = SEMAEM};
    if (command == SEM_INFO) {
        figures.semusz = (int)sets.count;
        figures.semaem = (int)sysv_total_size(&sets);
    }
    return sysv_report(&sets, address, &figures, sizeof figures);
}

SYSCALL(semctl, int id, unsigned index, int command, u64 argument)
{
    if (command == IPC_INFO || command == SEM_INFO)
        return report(command, argument);
    if (command != SEM_STAT && command != SEM_STAT_ANY)
        return control_set(id, index, command, argument);

    id = sysv_id_at(&sets, id);
    return control_set(id, 0, IPC_STAT, argument) ?: id;
}
