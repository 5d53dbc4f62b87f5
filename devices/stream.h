/*
 * Reading and writing a host stream without ever waiting for it. The stream may be the user's
 * terminal or a shell's pipe, whose flags belong to whoever shares it too, so O_NONBLOCK is not
 * ours to set.
 */
#pragma once

#include <sys/types.h>

#include "devices/ram.h"

/* How to avoid waiting on a descriptor. It starts as STREAM_UNKNOWN, and is found out by use. */
enum stream_method {
    STREAM_UNKNOWN,
    STREAM_FILE,    /* never waits for another process */
    STREAM_NOWAIT,  /* takes RWF_NOWAIT: a socket, or on recent kernels a pipe */
    STREAM_GUARDED, /* anything else: poll first, and have SIGALRM cut a wait short */
};

/* As readv and writev, with EAGAIN for "not now". SIGALRM needs a handler without SA_RESTART. */
ssize_t host_stream_read(int fd, enum stream_method *method, const struct span *into);
ssize_t host_stream_write(int fd, enum stream_method *method, const struct span *from);
