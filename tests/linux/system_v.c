/* System V shared memory, semaphores and message queues. Each case removes what it made. */
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "tests/linux/check.h"

static int operate(int id, unsigned short index, short amount, short flags)
{
    return semop(id, &(struct sembuf){index, amount, flags}, 1);
}

CASE(removed_segment_lasts_while_attached)
{
    struct shmid_ds status;
    int id = CHECK_OK(shmget(IPC_PRIVATE, 5000, 0600));
    char *first = CHECK_OK(shmat(id, NULL, 0));
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    char *second = CHECK_OK(shmat(id, NULL, SHM_RDONLY));
    pid_t child = CHECK_OK(fork());
    if (!child) {
        first[4999] = 7;
        _exit(0);
    }
    CHECK_EXITS(child, 0);
    CHECK_EQ(second[4999], 7);
    CHECK_OK(shmctl(id, IPC_STAT, &status));
    CHECK(status.shm_segsz == 5000 && status.shm_nattch == 2 && status.shm_cpid == getpid());
    CHECK_OK(shmdt(first));
    CHECK_FAILS(shmdt(first), EINVAL);
    CHECK_OK(shmdt(second));
    CHECK_FAILS(shmctl(id, IPC_STAT, &status), EINVAL);
}

CASE(key_finds_the_same_object)
{
    key_t key = 0x51000000 + getpid();
    CHECK_FAILS(semget(key, 1, 0), ENOENT);
    int id = CHECK_OK(semget(key, 2, IPC_CREAT | IPC_EXCL | 0600));
    CHECK_EQ(semget(key, 0, 0), id);
    CHECK_FAILS(semget(key, 3, 0), EINVAL);
    CHECK_FAILS(semget(key, 2, IPC_CREAT | IPC_EXCL), EEXIST);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

CASE(semaphore_operations_are_atomic_and_undone_at_exit)
{
    int id = CHECK_OK(semget(IPC_PRIVATE, 2, 0600));
    CHECK_OK(semctl(id, 0, SETALL, (unsigned short[]){1, 0}));
    CHECK_FAILS(semop(id, (struct sembuf[]){{0, -1, 0}, {1, -1, IPC_NOWAIT}}, 2), EAGAIN);
    CHECK_EQ(semctl(id, 0, GETVAL), 1);
    CHECK_FAILS(operate(id, 2, 1, 0), EFBIG);
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(operate(id, 0, -1, SEM_UNDO) || operate(id, 1, 1, 0));
    CHECK_OK(operate(id, 1, -1, 0));
    CHECK_OK(operate(id, 0, -1, 0));
    CHECK_EXITS(child, 0);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

CASE(removal_wakes_a_waiter)
{
    int id = CHECK_OK(semget(IPC_PRIVATE, 1, 0600));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(operate(id, 0, -1, 0) ? errno : 0);
    while (!CHECK_OK(semctl(id, 0, GETNCNT)))
        usleep(1000);
    CHECK_OK(semctl(id, 0, IPC_RMID));
    CHECK_EXITS(child, EIDRM);
}

CASE(messages_are_chosen_by_type)
{
    struct {
        long type;
        char text[4];
    } message = {0, "abc"};
    int id = CHECK_OK(msgget(IPC_PRIVATE, 0600));
    CHECK_FAILS(msgsnd(id, &message, 4, 0), EINVAL);
    for (message.type = 3; message.type; message.type--)
        CHECK_OK(msgsnd(id, &message, 4, 0));
    CHECK_FAILS(msgrcv(id, &message, 2, 0, 0), E2BIG);
    CHECK(msgrcv(id, &message, 4, -2, 0) == 4 && message.type == 1);
    CHECK(msgrcv(id, &message, 2, 3, MSG_EXCEPT | MSG_NOERROR) == 2 && message.type == 2);
    CHECK_FAILS(msgrcv(id, &message, 4, 2, IPC_NOWAIT), ENOMSG);
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
}
