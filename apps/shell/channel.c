#include "apps/shell/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

#define READ_SIZE  (256 * KIB)
#define UNSENT_MAX (256 * KIB) /* with more than this waiting for the client, nothing is read */
#define AT_ONCE    1           /* a deadline that is long past */
#define WHAT_MAX   4096

static const struct channel_hooks no_hooks;

static void close_watch(struct watch *watch)
{
    close_fd(&watch->fd);
    watch->events = 0;
}

void channel_tell(struct channel *channel, enum shell_type type, uint64_t value)
{
    struct shell_header header = {.channel = channel->number, .type = type, .value = value};
    shell_send(channel->shell, header, NULL);
}

void channel_give(struct channel *channel, enum shell_type type, uint32_t detail,
                  const void *payload, size_t size)
{
    struct shell_header header = {(uint32_t)size, channel->number, type, detail, 0};
    shell_send(channel->shell, header, payload);
    channel->credit -= (int64_t)(sizeof header + size);
}

size_t channel_relay(struct outlet *outlet, size_t most)
{
    struct channel *channel = outlet->channel;
    struct buffer *unsent = &channel->shell->unsent.buffer;
    struct shell_header header = {.channel = channel->number, .type = SHELL_DATA};
    header.detail = SHELL_STDOUT + (uint32_t)(outlet - channel->outlets);

    /* The bytes are read straight into their place behind the header. */
    most = MIN(most, READ_SIZE);
    char *room = buffer_reserve(unsent, sizeof header + most);
    ssize_t size = read(outlet->watch.fd, room + sizeof header, most);
    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size <= 0) {
        int error = size < 0 ? errno : 0;
        close_watch(&outlet->watch);
        if (channel->hooks->output_ended)
            channel->hooks->output_ended(channel, error);
        return 0;
    }

    header.size = (uint32_t)size;
    memcpy(room, &header, sizeof header);
    buffer_commit(unsent, sizeof header + header.size);
    channel->credit -= (int64_t)(sizeof header + header.size);
    return header.size;
}

static void outlet_is_ready(void *context)
{
    struct outlet *outlet = context;
    struct channel *channel = outlet->channel;
    if (channel->credit <= 0)
        return;

    if (channel->hooks->produce)
        channel->hooks->produce(channel, outlet);
    else
        channel_relay(outlet, READ_SIZE);
}

static void end_input(struct channel *channel, int error)
{
    if (channel->hooks->input_ended)
        channel->hooks->input_ended(channel, error);
    close_watch(&channel->inlet);
}

/* Returns how many of the bytes are dealt with. Those that can never be written are. */
static size_t write_input(struct channel *channel, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && channel->inlet.fd >= 0) {
        ssize_t written = write(channel->inlet.fd, bytes + done, size - done);
        if (written < 0 && errno == EAGAIN)
            break;
        if (written < 0)
            end_input(channel, errno);
        else
            done += (size_t)written;
    }
    if (channel->inlet.fd < 0)
        done = size;

    if (done > 0 && !channel->has_ended)
        channel_tell(channel, SHELL_TAKEN, done);
    return done;
}

static void inlet_is_ready(void *context)
{
    struct channel *channel = context;
    struct queue *input = &channel->input;
    if (queue_size(input) > 0)
        queue_drop(input, write_input(channel, queue_front(input), queue_size(input)));

    if (channel->input_is_complete && queue_size(input) == 0 && channel->inlet.fd >= 0)
        end_input(channel, 0);
}

void channel_take(struct channel *channel, const char *bytes, size_t size)
{
    if (queue_size(&channel->input) + size > SHELL_WINDOW)
        shell_abandon("the client has overrun a channel's window");

    size_t done = queue_size(&channel->input) == 0 ? write_input(channel, bytes, size) : 0;
    if (done < size)
        buffer_append(&channel->input.buffer, bytes + done, size - done);
}

void channel_take_end(struct channel *channel)
{
    channel->input_is_complete = true;
    inlet_is_ready(channel);
}

struct channel *channel_open(struct shell *shell, const struct shell_header *header,
                             const void *payload)
{
    struct channel *channel = xcalloc(1, sizeof *channel);
    channel->shell = shell;
    channel->number = header->channel;
    channel->type = header->type;
    channel->hooks = &no_hooks;
    buffer_append(&channel->request, payload, header->size);

    for (size_t i = 0; i < ARRAY_COUNT(channel->outlets); i++) {
        struct outlet *outlet = &channel->outlets[i];
        outlet->channel = channel;
        loop_watch(&shell->loop, &outlet->watch, -1, 0, outlet_is_ready, outlet);
    }
    loop_watch(&shell->loop, &channel->inlet, -1, 0, inlet_is_ready, channel);

    channel->next = shell->channels;
    shell->channels = channel;
    return channel;
}

struct channel *channel_find(const struct shell *shell, uint32_t number)
{
    for (struct channel *channel = shell->channels; channel; channel = channel->next)
        if (channel->number == number && !channel->has_ended)
            return channel;
    return NULL;
}

static void drop_watch(struct channel *channel, struct watch *watch)
{
    close_watch(watch);
    loop_remove(&channel->shell->loop, watch);
}

void channel_end(struct channel *channel, int error, uint64_t value, const char *what)
{
    if (channel->has_ended)
        return;
    channel->has_ended = true;

    uint32_t size = what ? (uint32_t)strnlen(what, WHAT_MAX) : 0;
    struct shell_header header = {size, channel->number, SHELL_END, (uint32_t)error, value};
    shell_send(channel->shell, header, what);

    if (channel->hooks->release)
        channel->hooks->release(channel);
    for (size_t i = 0; i < ARRAY_COUNT(channel->outlets); i++)
        drop_watch(channel, &channel->outlets[i].watch);
    drop_watch(channel, &channel->inlet);
}

static void free_channel(struct channel *channel)
{
    buffer_free(&channel->request);
    buffer_free(&channel->input.buffer);
    free(channel->state);
    free(channel);
}

static void set_events(struct channel *channel)
{
    bool may_send = channel->credit > 0 && queue_size(&channel->shell->unsent) < UNSENT_MAX;
    for (size_t i = 0; i < ARRAY_COUNT(channel->outlets); i++) {
        struct watch *watch = &channel->outlets[i].watch;
        watch->events = may_send && watch->fd >= 0 ? POLLIN : 0;
    }
    channel->outlets[0].watch.deadline = may_send && channel->has_output_in_hand ? AT_ONCE : 0;
    channel->inlet.events = queue_size(&channel->input) > 0 ? POLLOUT : 0;
}

void channels_prepare(struct shell *shell)
{
    struct channel **place = &shell->channels;
    while (*place) {
        struct channel *channel = *place;
        if (channel->has_ended) {
            *place = channel->next;
            free_channel(channel);
        } else {
            set_events(channel);
            place = &channel->next;
        }
    }
}
