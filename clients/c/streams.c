/* A task's streams, and the lines of its control protocol. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "clients/c/task.h"

#define READ_SIZE (64 * 1024)

int cordon_fd(const struct cordon_task *task, enum cordon_channel channel)
{
    return (unsigned)channel > CORDON_END || task->fds[channel] < 0 ? -EBADF : task->fds[channel];
}

static ssize_t write_some(int fd, const void *bytes, size_t size, int64_t deadline)
{
    for (;;) {
        ssize_t written = send(fd, bytes, size, MSG_NOSIGNAL);
        if (written >= 0)
            return written;
        if (errno == ECONNRESET || errno == ENOTCONN)
            return -EPIPE;
        int error = errno == EAGAIN ? cordon_await(fd, POLLOUT, deadline) : -errno;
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
        int error = errno == EAGAIN ? cordon_await(fd, POLLIN, deadline) : -errno;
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
        int error = cordon_poll(streams, 3, CORDON_FOREVER);
        if (!error && streams[CORDON_STDIN].revents)
            feed(task, &streams[CORDON_STDIN], &rest, &size);
        for (enum cordon_channel i = CORDON_STDOUT; i <= CORDON_STDERR && error >= 0; i++) {
            char bytes[16 * 1024];
            ssize_t got = -ETIMEDOUT;
            if (streams[i].revents)
                got = cordon_read(task, i, bytes, sizeof bytes, 0);
            if (got == 0)
                streams[i].fd = -1;
            else if (got > 0 && sink)
                error = sink(context, i, bytes, (size_t)got);
            else if (got < 0 && got != -ETIMEDOUT)
                error = (int)got;
        }
        if (error < 0)
            return error;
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
    int fd = task->fds[task->mode == CORDON_STEPS ? CORDON_STDIN : CORDON_CONTROL], cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* half a line spoils the next */
    pthread_mutex_lock(&task->sending);
    int error = write_all(fd, request, strlen(request)) ?: write_all(fd, "\n", 1);
    pthread_mutex_unlock(&task->sending);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

static ssize_t receive_more(struct cordon_task *task, int64_t deadline)
{
    typeof(task->received) *buffer = &task->received;
    if (buffer->start) {
        buffer->size -= buffer->start;
        buffer->scanned -= buffer->start;
        memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->size);
        buffer->start = 0;
    }
    if (buffer->capacity - buffer->size < READ_SIZE) {
        size_t capacity = 2 * buffer->size + READ_SIZE;
        char *bytes = realloc(buffer->bytes, capacity);
        if (!bytes)
            return -ENOMEM;
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    ssize_t got =
        read_some(task->fds[CORDON_CONTROL], buffer->bytes + buffer->size, READ_SIZE, deadline);
    buffer->size += got > 0 ? (size_t)got : 0;
    return got;
}

ssize_t cordon_receive(struct cordon_task *task, char **line, int timeout)
{
    typeof(task->received) *buffer = &task->received;
    int64_t deadline = cordon_deadline(timeout);
    const char *end = NULL;
    *line = NULL;
    while (buffer->scanned == buffer->size ||
           !(end = memchr(buffer->bytes + buffer->scanned, '\n', buffer->size - buffer->scanned))) {
        buffer->scanned = buffer->size;
        ssize_t got = receive_more(task, deadline);
        if (got <= 0)
            return got;
    }
    size_t length = (size_t)(end - buffer->bytes) - buffer->start;
    if (!(*line = strndup(buffer->bytes + buffer->start, length)))
        return -ENOMEM;
    buffer->scanned = buffer->start += length + 1;
    return (ssize_t)length;
}
