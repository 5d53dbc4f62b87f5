#include "apps/shell/shell.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STATUS_BROKEN_PROTOCOL 2

size_t queue_size(const struct queue *queue)
{
    return queue->buffer.size - queue->start;
}

char *queue_front(const struct queue *queue)
{
    return queue->buffer.data + queue->start;
}

void queue_drop(struct queue *queue, size_t size)
{
    queue->start += size;

    /* What is left moves only when it is the smaller part, so the cost stays linear. */
    if (queue->start > 0 && queue->start >= queue_size(queue)) {
        buffer_consume(&queue->buffer, queue->start);
        queue->start = 0;
    }
}

void shell_send(struct shell *shell, struct shell_header header, const void *payload)
{
    buffer_append(&shell->unsent.buffer, &header, sizeof header);
    if (header.size > 0)
        buffer_append(&shell->unsent.buffer, payload, header.size);
}

void shell_flush(struct shell *shell)
{
    struct queue *unsent = &shell->unsent;
    while (queue_size(unsent) > 0) {
        ssize_t size = write(shell->to_client.fd, queue_front(unsent), queue_size(unsent));
        if (size < 0 && errno == EAGAIN)
            return;
        if (size < 0)
            shell_abandon("the client no longer reads");
        queue_drop(unsent, (size_t)size);
    }
}

void shell_abandon(const char *why)
{
    dprintf(STDERR_FILENO, "cordon:shell: %s\n", why);
    _exit(STATUS_BROKEN_PROTOCOL);
}
