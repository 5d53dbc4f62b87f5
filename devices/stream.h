/*
 * Reads and writes that do not wait, on a descriptor that others share. Its flags belong to them
 * too, so O_NONBLOCK is not ours to set.
 */
#pragma once

#include <sys/types.h>

#include "devices/span.h"

enum stream_method {
    STREAM_UNKNOWN,
    STREAM_FILE,    /* never waits for another process */
    STREAM_NOWAIT,  /* takes RWF_NOWAIT: a socket, or on recent kernels a pipe */
    STREAM_GUARDED, /* anything else: poll first, and have SIGALRM cut a wait short */
};

struct stream {
    int fd;
    enum stream_method method;
};

/* As readv or writev, with EAGAIN for "not now". SIGALRM needs a handler without SA_RESTART. */
ssize_t stream_transfer(struct stream *stream, const struct span *span, bool writing);

/* 0 if the descriptor is no file. */
uint64_t stream_file_size(int fd);
