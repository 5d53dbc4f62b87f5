/* The state of cordon:shell, and its way to the client. */
#pragma once

#include <sys/types.h>

#include "apps/shell/protocol.h"
#include "base/buffer.h"
#include "base/loop.h"

/* Bytes that leave from the front without being moved. {0} is empty. */
struct queue {
    struct buffer buffer;
    size_t start;
};

size_t queue_size(const struct queue *queue);
char *queue_front(const struct queue *queue);
void queue_drop(struct queue *queue, size_t size);

struct shell {
    struct loop loop;
    struct watch from_client, to_client, child_signals;
    struct queue received, unsent;
    struct channel *channels;
    pid_t resident; /* 0 if none runs */
};

/* Queues a frame. Its size is taken from the header. */
void shell_send(struct shell *shell, struct shell_header header, const void *payload);

/* Writes what the client will take now. */
void shell_flush(struct shell *shell);

/* For a client that breaks the protocol, or has gone. It says why on stderr. */
_Noreturn void shell_abandon(const char *why);
