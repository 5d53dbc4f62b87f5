/* POSIX message queues, Linux's asynchronous I/O, and listing System V objects. */
#include <linux/aio_abi.h>
#include <mqueue.h>
#include <sys/eventfd.h>
#include <sys/sem.h>
#include <sys/syscall.h>

#include "tests/linux/streams.h"

static mqd_t make_queue(void)
{
    char name[32];
    snprintf(name, sizeof name, "/check-%d", getpid());
    struct mq_attr attributes = {.mq_maxmsg = 2, .mq_msgsize = 8};
    mqd_t queue = CHECK_OK(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attributes));
    CHECK_FAILS(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attributes), EEXIST);
    CHECK_OK(mq_unlink(name));
    CHECK_FAILS(mq_open(name, O_RDWR), ENOENT);
    return queue;
}

CASE(messages_come_by_priority_within_their_limits)
{
    const struct timespec past = {1, 0};
    mqd_t queue = make_queue();
    CHECK_FAILS(mq_send(queue, "too long!", 9, 0), EMSGSIZE);
    CHECK_OK(mq_send(queue, "low", 4, 1));
    CHECK_OK(mq_send(queue, "high", 5, 7));
    CHECK_EQ(events_now(queue), POLLIN);
    CHECK_FAILS(mq_timedsend(queue, "", 0, 0, &past), ETIMEDOUT);

    char text[8];
    unsigned priority;
    CHECK_EQ(mq_receive(queue, text, sizeof text, &priority), 5);
    CHECK_EQ(priority, 7);
    CHECK_EQ(mq_receive(queue, text, sizeof text, NULL), 4);
    CHECK_STR(text, "low");
    CHECK_OK(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK}, NULL));
    CHECK_FAILS(mq_receive(queue, text, sizeof text, NULL), EAGAIN);
}

static void pass_on(union sigval value)
{
    CHECK_WRITES(value.sival_int, "told");
}

CASE(a_first_message_starts_the_thread_that_was_asked_for)
{
    int ends[2];
    CHECK_OK(pipe(ends));
    mqd_t queue = make_queue();
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = pass_on,
                             .sigev_value.sival_int = ends[1]};
    CHECK_OK(mq_notify(queue, &event));
    CHECK_FAILS(mq_notify(queue, &event), EBUSY);
    CHECK_OK(mq_send(queue, "", 0, 0));
    CHECK_READS(ends[0], "told");
}

CASE(submitted_requests_complete_with_their_results)
{
    aio_context_t context = 0;
    int file = CHECK_OK(open("file", O_RDWR | O_CREAT, 0600)), done = CHECK_OK(eventfd(0, 0));
    CHECK_OK(syscall(SYS_io_setup, 4, &context));
    struct iocb request = {.aio_data = 77,
                           .aio_lio_opcode = IOCB_CMD_PWRITE,
                           .aio_fildes = file,
                           .aio_buf = (uintptr_t) "text",
                           .aio_nbytes = 4,
                           .aio_flags = IOCB_FLAG_RESFD,
                           .aio_resfd = done};
    CHECK_EQ(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}), 1);

    struct io_event event;
    CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
    CHECK_EQ(event.data, 77);
    CHECK_EQ(event.res, 4);
    await(done, POLLIN);
    CHECK_READS(file, "text");

    CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){0, 1000}), 0);
    CHECK_OK(syscall(SYS_io_destroy, context));
    CHECK_FAILS(syscall(SYS_io_destroy, context), EINVAL);
}

CASE(semaphore_sets_can_be_listed)
{
    struct seminfo figures;
    struct semid_ds status = {0};
    int id = CHECK_OK(semget(IPC_PRIVATE, 3, 0600));
    int index = CHECK_OK(semctl(0, 0, SEM_INFO, &figures));
    while (index >= 0 && semctl(index, 0, SEM_STAT, &status) != id)
        index--;
    CHECK_OK(semctl(id, 0, IPC_RMID));
    CHECK(index >= 0);
    CHECK_EQ(status.sem_nsems, 3);
}
