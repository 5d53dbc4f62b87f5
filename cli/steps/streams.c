#include "cli/steps/streams.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/json.h"

void streams_feed(struct streams *streams)
{
    ssize_t size = write(streams->feed.fd, streams->input.data + streams->fed,
                         streams->input.size - streams->fed);
    streams->fed += (size_t)MAX(size, 0);
    streams->feed.events = streams_are_fed(streams) ? 0 : POLLOUT;
}

static void feed_more(void *context, int events)
{
    (void)events;
    struct streams *streams = context;
    streams_feed(streams);
    streams->moved(streams->context);
}

bool streams_are_fed(const struct streams *streams)
{
    return streams->fed == streams->input.size;
}

bool streams_are_full(const struct streams *streams)
{
    return streams->outputs[0].bytes.size + streams->outputs[1].bytes.size >= STREAMS_OUTPUT_MAX;
}

/* Appends what a pipe holds now, and returns its size. */
static size_t empty_pipe(int fd, struct buffer *out)
{
    int held = 0;
    ioctl(fd, FIONREAD, &held);
    char *room = buffer_reserve(out, (size_t)held);
    ssize_t size = held ? read(fd, room, (size_t)held) : 0;
    buffer_commit(out, (size_t)MAX(size, 0));
    return (size_t)MAX(size, 0);
}

static void gather(void *context, int events)
{
    (void)events;
    struct streams_output *output = context;
    struct streams *streams = output->streams;
    const struct buffer *marker = &streams->marker;
    size_t fresh = empty_pipe(output->pipe.fd, &output->bytes);
    size_t tail = MIN(output->bytes.size, fresh + marker->size);
    if (marker->size &&
        memmem(output->bytes.data + output->bytes.size - tail, tail, marker->data, marker->size))
        streams->marker_seen = true;
    output->pipe.events = streams_are_full(streams) ? 0 : POLLIN;
    streams->moved(streams->context);
}

/* The launcher keeps the guest's ends open too, so no pipe ever hangs up. */
bool streams_open(struct streams *streams, struct loop *loop, struct error *error)
{
    int ends[3][2];
    for (size_t i = 0; i < ARRAY_COUNT(ends); i++) {
        if (pipe2(ends[i], O_CLOEXEC | O_NONBLOCK) != 0)
            return fail_errno(error, "cannot make the task's streams");
        streams->guest_ends[i] = ends[i][i > 0];
    }
    streams->feed = (struct watch){.fd = ends[0][1], .ready = feed_more, .context = streams};
    loop_add(loop, &streams->feed);
    for (size_t i = 0; i < ARRAY_COUNT(streams->outputs); i++) {
        struct streams_output *output = &streams->outputs[i];
        *output =
            (struct streams_output){streams, {ends[i + 1][0], POLLIN, 0, gather, output}, {0}};
        loop_add(loop, &output->pipe);
    }
    return true;
}

bool streams_take(struct streams *streams, json_t *object)
{
    size_t unread = streams->input.size - streams->fed;
    unread += empty_pipe(streams->guest_ends[0], &streams->input);
    if (unread)
        json_object_set_new(object, "unread", json_integer((json_int_t)unread));
    buffer_free(&streams->input);
    buffer_free(&streams->marker);
    streams->fed = 0;
    streams->feed.events = 0;
    streams->marker_seen = false;

    bool any = false;
    for (size_t i = 0; i < ARRAY_COUNT(streams->outputs); i++) {
        struct streams_output *output = &streams->outputs[i];
        empty_pipe(output->pipe.fd, &output->bytes);
        json_set_bytes(object, i ? "stderr" : "stdout", output->bytes.data, output->bytes.size);
        any |= output->bytes.size > 0;
        buffer_free(&output->bytes);
        output->pipe.events = POLLIN;
    }
    return any;
}
