/*
 * Reads and writes that do not wait, on a descriptor that others share. Its flags belong to them
 * too, so O_NONBLOCK is not ours to set.
 */
#pragma once

#include <sys/types.h>

#include "devices/ram.h"

enum stream_method {
    STREAM_UNKNOWN,
    STREAM_FILE,    /* never waits for another process */
    STREAM_NOWAIT,  /* takes RWF_NOWAIT: a socket, or on recent kernels a pipe */
    STREAM_GUARDED, /* anything else: poll first, and have SIGALRM cut a wait short */
};

/*
 * As readv or writev, with EAGAIN for "not now". It keeps what it learns of the descriptor in
 * `method`. SIGALRM needs a handler without SA_RESTART.
 */
ssize_t stream_transfer(int fd, enum stream_method *method, const struct span *span, bool writing);
