/* A task's streams, and the lines of its control protocol. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "clients/c/task.h"
#include "clients/c/wait.h"

#define READ_SIZE (64 * 1024)

int cordon_fd(const struct cordon_task *task, enum cordon_channel channel)
{
    if ((unsigned)channel > CORDON_END || task->fds[channel] < 0)
        return -EBADF;
    return task->fds[channel];
}

static ssize_t write_some(int fd, const void *bytes, size_t size, int64_t deadline)
{
    for (;;) {
        ssize_t written = send(fd, bytes, size, MSG_NOSIGNAL);
        if (written >= 0)
            return written;
        if (errno == ECONNRESET || errno == ENOTCONN)
            return -EPIPE;
        if (errno != EAGAIN)
            return -errno;

        int error = cordon_await(fd, POLLOUT, deadline);
        if (error)
            return error;
    }
}

static ssize_t read_some(int fd, void *bytes, size_t size, int64_t deadline)
{
    for (;;) {
        ssize_t got = read(fd, bytes, size);
        if (got >= 0)
            return got;
        /* The second is what a control socket gives if the task ended before it was connected. */
        if (errno == ECONNRESET || errno == EINVAL)
            return 0;
        if (errno != EAGAIN)
            return -errno;

        int error = cordon_await(fd, POLLIN, deadline);
        if (error)
            return error;
    }
}

ssize_t cordon_write(struct cordon_task *task, const void *bytes, size_t size, int timeout)
{
    if (task->mode == CORDON_STEPS)
        return -EBADF;
    return write_some(task->fds[CORDON_STDIN], bytes, size, cordon_deadline(timeout));
}

int cordon_close_input(struct cordon_task *task)
{
    if (task->mode == CORDON_LIVE)
        shutdown(task->fds[CORDON_CONTROL], SHUT_WR);
    return shutdown(task->fds[CORDON_STDIN], SHUT_WR) == 0 ? 0 : -errno;
}

ssize_t cordon_read(struct cordon_task *task, enum cordon_channel stream, void *bytes, size_t size,
                    int timeout)
{
    if (stream != CORDON_STDOUT && stream != CORDON_STDERR)
        return -EBADF;
    return read_some(task->fds[stream], bytes, size, cordon_deadline(timeout));
}

/* Input that the task does not take is no error. A stream that is done gets the descriptor -1. */
static void feed(struct cordon_task *task, struct pollfd *stream, const char **input, size_t *size)
{
    ssize_t written = *size ? cordon_write(task, *input, *size, 0) : 0;
    if (written > 0) {
        *input += written;
        *size -= (size_t)written;
    }
    if (!*size || (written < 0 && written != -ETIMEDOUT)) {
        cordon_close_input(task);
        stream->fd = -1;
    }
}

/* Hands one read to the sink. Returns a negative value to stop. */
static int drain(struct cordon_task *task, enum cordon_channel channel, struct pollfd *stream,
                 cordon_sink *sink, void *context)
{
    char bytes[16 * 1024];
    ssize_t size = cordon_read(task, channel, bytes, sizeof bytes, 0);
    if (size < 0)
        return size == -ETIMEDOUT ? 0 : (int)size;

    if (size == 0)
        stream->fd = -1;
    else if (sink)
        return sink(context, channel, bytes, (size_t)size);
    return 0;
}

int cordon_communicate(struct cordon_task *task, const void *input, size_t size, cordon_sink *sink,
                       void *context)
{
    if (task->mode == CORDON_STEPS || (size && task->fds[CORDON_STDIN] < 0))
        return -EBADF;

    struct pollfd streams[] = {{task->fds[CORDON_STDIN], POLLOUT, 0},
                               {task->fds[CORDON_STDOUT], POLLIN, 0},
                               {task->fds[CORDON_STDERR], POLLIN, 0}};
    const char *rest = input;
    while (streams[0].fd >= 0 || streams[1].fd >= 0 || streams[2].fd >= 0) {
        int error = cordon_poll(streams, sizeof streams / sizeof *streams, CORDON_FOREVER);
        if (error)
            return error;

        if (streams[CORDON_STDIN].revents)
            feed(task, &streams[CORDON_STDIN], &rest, &size);
        for (enum cordon_channel i = CORDON_STDOUT; i <= CORDON_STDERR; i++) {
            if (streams[i].revents)
                error = drain(task, i, &streams[i], sink, context);
            if (error < 0)
                return error;
        }
    }
    return cordon_wait(task, CORDON_FOREVER);
}

static int write_all(int fd, const char *bytes, size_t size)
{
    while (size) {
        ssize_t written = write_some(fd, bytes, size, CORDON_FOREVER);
        if (written < 0)
            return (int)written;
        bytes += written;
        size -= (size_t)written;
    }
    return 0;
}

int cordon_send(struct cordon_task *task, const char *request)
{
    if (task->mode == CORDON_RUN)
        return -EBADF;
    if (strchr(request, '\n'))
        return -EINVAL;
    int fd = task->fds[task->mode == CORDON_STEPS ? CORDON_STDIN : CORDON_CONTROL];

    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* half a line spoils the next */
    pthread_mutex_lock(&task->sending);

    int error = write_all(fd, request, strlen(request));
    if (!error)
        error = write_all(fd, "\n", 1);

    pthread_mutex_unlock(&task->sending);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

/* Drops the lines that have been taken, and leaves room for one read. */
static bool make_room(struct lines *lines)
{
    if (lines->start > 0) {
        lines->size -= lines->start;
        lines->scanned -= lines->start;
        memmove(lines->bytes, lines->bytes + lines->start, lines->size);
        lines->start = 0;
    }
    if (lines->capacity - lines->size >= READ_SIZE)
        return true;

    size_t capacity = 2 * lines->size + READ_SIZE;
    char *bytes = realloc(lines->bytes, capacity);
    if (!bytes)
        return false;
    lines->bytes = bytes;
    lines->capacity = capacity;
    return true;
}

/* The newline that ends the next line, or NULL. No byte is searched twice. */
static const char *find_line_end(struct lines *lines)
{
    if (lines->scanned == lines->size)
        return NULL;

    const char *end = memchr(lines->bytes + lines->scanned, '\n', lines->size - lines->scanned);
    if (!end)
        lines->scanned = lines->size;
    return end;
}

ssize_t cordon_receive(struct cordon_task *task, char **line, int timeout)
{
    struct lines *lines = &task->received;
    int64_t deadline = cordon_deadline(timeout);
    *line = NULL;

    const char *end;
    while (!(end = find_line_end(lines))) {
        if (!make_room(lines))
            return -ENOMEM;
        ssize_t size =
            read_some(task->fds[CORDON_CONTROL], lines->bytes + lines->size, READ_SIZE, deadline);
        if (size <= 0)
            return size;
        lines->size += (size_t)size;
    }

    size_t length = (size_t)(end - lines->bytes) - lines->start;
    *line = strndup(lines->bytes + lines->start, length);
    if (!*line)
        return -ENOMEM;
    lines->start += length + 1;
    lines->scanned = lines->start;
    return (ssize_t)length;
}
