/*
 * cordon's own notebooks (apps/notebook) get more than bare bytes. A program cannot tell from its
 * reads where a step's input ends, and a busy thread keeps it from ever looking idle. So a notebook
 * gets each step's input as a frame with a random tag, and prints the tag as a mark when it has
 * dealt with it.
 *
 * A mark is only looked for, as `until` is. A guest that forges one ends its own step early.
 */
#include "launcher/steps/streams.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define OUTPUT_MAX (16 * MIB)

#define CELL_MARK_SIZE  23 /* NUL, "cell:", 16 hexadecimal digits, NUL */
#define MARK_START      "\0cell:"
#define MARK_START_SIZE (sizeof MARK_START - 1)
#define MARK_DIGITS     16

bool streams_are_fed(const struct streams *streams)
{
    return streams->fed == streams->input.size;
}

bool streams_are_full(const struct streams *streams)
{
    return streams->outputs[0].size + streams->outputs[1].size >= OUTPUT_MAX;
}

void streams_frame_cell(struct streams *streams)
{
    uint64_t tag;
    random_fill(&tag, sizeof tag);
    char mark[CELL_MARK_SIZE] = MARK_START;
    snprintf(mark + MARK_START_SIZE, MARK_DIGITS + 1, "%016" PRIx64, tag);

    struct buffer frame = {0};
    buffer_append(&frame, mark, sizeof mark - 1);
    buffer_append_text(&frame, " ");
    base64_encode(&frame, streams->input.data, streams->input.size);
    buffer_append_text(&frame, "\n");

    streams->has_cells = true;
    streams->cell_size = streams->input.size;
    buffer_free(&streams->input);
    streams->input = frame;

    streams->awaits_cell = streams->marker.size == 0;
    if (streams->awaits_cell)
        buffer_append(&streams->marker, mark, sizeof mark);
}

static bool is_mark(const char *at, size_t left)
{
    if (left < CELL_MARK_SIZE || memcmp(at, MARK_START, MARK_START_SIZE) != 0)
        return false;
    if (at[CELL_MARK_SIZE - 1] != '\0')
        return false;
    return strspn(at + MARK_START_SIZE, "0123456789abcdef") == MARK_DIGITS;
}

/* Removes every mark: the step's own, and those of earlier cells that have only now finished. */
static void remove_marks(struct buffer *output)
{
    size_t kept = 0, at = 0;
    while (at < output->size) {
        if (is_mark(output->data + at, output->size - at))
            at += CELL_MARK_SIZE;
        else
            output->data[kept++] = output->data[at++];
    }

    output->size = kept;
    buffer_append_text(output, "");
}

void streams_feed(struct streams *streams)
{
    struct watch *pipe = &streams->pipes[STDIN_FILENO];
    const struct buffer *input = &streams->input;

    ssize_t size = write(pipe->fd, input->data + streams->fed, input->size - streams->fed);
    streams->fed += (size_t)MAX(size, 0);
    pipe->events = streams_are_fed(streams) ? 0 : POLLOUT;
}

static void feed_more(void *context)
{
    streams_feed(context);
}

/* Appends what a pipe holds now, and returns its size. */
static size_t empty_pipe(int fd, struct buffer *out)
{
    int held = 0;
    ioctl(fd, FIONREAD, &held);

    char *room = buffer_reserve(out, (size_t)held);
    size_t size = 0;
    if (held > 0)
        size = (size_t)MAX(read(fd, room, (size_t)held), 0);
    buffer_commit(out, size);
    return size;
}

/* The marker may begin before the `fresh` bytes at the output's end. */
static bool has_new_marker(const struct buffer *output, size_t fresh, const struct buffer *marker)
{
    if (marker->size == 0)
        return false;
    size_t tail = MIN(output->size, fresh + marker->size);
    return memmem(output->data + output->size - tail, tail, marker->data, marker->size) != NULL;
}

static void gather(void *context)
{
    struct streams *streams = context;
    for (size_t i = 0; i < ARRAY_COUNT(streams->outputs); i++) {
        struct watch *pipe = &streams->pipes[STDOUT_FILENO + i];
        size_t fresh = empty_pipe(pipe->fd, &streams->outputs[i]);
        if (has_new_marker(&streams->outputs[i], fresh, &streams->marker))
            streams->marker_seen = true;
        pipe->events = streams_are_full(streams) ? 0 : POLLIN;
    }
}

static void drop_input(struct streams *streams, json_t *object)
{
    /* What is still in the pipe comes back, and counts as not fed. */
    empty_pipe(streams->guest_ends[STDIN_FILENO], &streams->input);
    size_t unread = streams->input.size - streams->fed;
    if (unread > 0 && streams->has_cells) /* a notebook takes a cell whole, or not at all */
        unread = streams->cell_size;
    if (unread > 0)
        json_set_integer(object, "unread", unread);

    buffer_free(&streams->input);
    streams->fed = 0;
    streams->pipes[STDIN_FILENO].events = 0;
}

bool streams_take(struct streams *streams, json_t *object)
{
    static const char *const names[] = {"stdout", "stderr"};
    drop_input(streams, object);
    gather(streams);

    size_t total = 0;
    for (size_t i = 0; i < ARRAY_COUNT(streams->outputs); i++) {
        struct buffer *output = &streams->outputs[i];
        if (streams->has_cells)
            remove_marks(output);
        json_set_bytes(object, names[i], output->data, output->size);
        total += output->size;
        buffer_free(output);
        streams->pipes[STDOUT_FILENO + i].events = POLLIN;
    }

    buffer_free(&streams->marker);
    streams->marker_seen = false;
    return total > 0;
}

/* The launcher keeps the guest's ends open too, so no pipe ever hangs up. */
bool streams_open(struct streams *streams, struct loop *loop, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(streams->pipes); i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
            return fail_errno(error, "cannot make the task's streams");

        if (i == STDIN_FILENO) {
            streams->guest_ends[i] = ends[0];
            loop_watch(loop, &streams->pipes[i], ends[1], 0, feed_more, streams);
        } else {
            streams->guest_ends[i] = ends[1];
            loop_watch(loop, &streams->pipes[i], ends[0], POLLIN, gather, streams);
        }
    }
    return true;
}

void streams_close_input(struct streams *streams)
{
    close_fd(&streams->pipes[STDIN_FILENO].fd);
}
