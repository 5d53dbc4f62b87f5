/* What a client sends to the shell. events.c reads the answers. */
#include "clients/c/shell/link.h"

#include <assert.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "clients/c/shell/channels.h"

#define DATA_FRAME_MAX (256 * KIB)

/* A frozen shell takes only a hello, so other frames wait in `held`. */
static void send_frame(struct shell_link *link, struct shell_header header, const void *payload)
{
    struct buffer *queue = link->state == SHELL_STATE_RUNNING ? &link->out : &link->held;
    buffer_append(queue, &header, sizeof header);
    buffer_append(queue, payload, header.size);
}

struct shell_channel *shell_channel_find(const struct shell_link *link, uint32_t number)
{
    for (size_t i = 0; i < link->channel_count; i++)
        if (link->channels[i].number == number)
            return &link->channels[i];
    return NULL;
}

struct shell_channel *shell_channel_add(struct shell_link *link, uint32_t number,
                                        enum shell_type type)
{
    link->channels = xreallocarray(link->channels, link->channel_count + 1, sizeof *link->channels);
    struct shell_channel *channel = &link->channels[link->channel_count++];
    *channel = (struct shell_channel){.number = number, .type = type};
    link->last_number = MAX(link->last_number, number);
    return channel;
}

void shell_channel_remove(struct shell_link *link, struct shell_channel *channel)
{
    *channel = link->channels[--link->channel_count];
}

/* Credit is never held back, since a hello sets it to zero on both sides. */
void shell_channel_grant(struct shell_link *link, struct shell_channel *channel)
{
    if (link->state != SHELL_STATE_RUNNING || channel->is_paused || channel->is_closed)
        return;
    if (channel->credit > SHELL_CREDIT_MAX / 2)
        return;

    uint64_t more = (uint64_t)(SHELL_CREDIT_MAX - channel->credit);
    channel->credit = SHELL_CREDIT_MAX;
    send_frame(link, (struct shell_header){0, channel->number, SHELL_CREDIT, 0, more}, NULL);
}

void shell_link_free(struct shell_link *link)
{
    buffer_free(&link->out);
    buffer_free(&link->in);
    buffer_free(&link->held);
    free(link->channels);
    *link = (struct shell_link){0};
}

void shell_greet(struct shell_link *link, bool is_restored)
{
    if (is_restored) {
        uint32_t last_number = link->last_number;
        shell_link_free(link);
        link->last_number = last_number;
    } else {
        assert(link->state == SHELL_STATE_FROZEN);
        for (size_t i = 0; i < link->channel_count; i++)
            link->channels[i].credit = 0;
    }

    link->state = SHELL_STATE_GREETING;
    link->is_restored = is_restored;
    link->skipped = 0;

    random_fill(link->nonce, sizeof link->nonce);
    struct shell_header header = {sizeof link->nonce, 0, SHELL_HELLO, 0, SHELL_VERSION};
    buffer_append(&link->out, &header, sizeof header);
    buffer_append(&link->out, link->nonce, sizeof link->nonce);
}

void shell_freeze(struct shell_link *link)
{
    assert(link->state == SHELL_STATE_RUNNING);
    send_frame(link, (struct shell_header){.type = SHELL_FREEZE}, NULL);
    link->state = SHELL_STATE_FREEZING;
}

static void add_field(struct buffer *fields, enum shell_field kind, const char *text)
{
    if (text)
        buffer_printf(fields, "%c%s%c", kind, text, '\0');
}

static void add_fields(struct buffer *fields, enum shell_field kind, const char *const *texts)
{
    for (; texts && *texts; texts++)
        add_field(fields, kind, *texts);
}

uint32_t shell_open(struct shell_link *link, const struct shell_request *request)
{
    CLEANUP(buffer_free) struct buffer fields = {0};
    add_fields(&fields, SHELL_ARGUMENT, request->arguments);
    add_fields(&fields, SHELL_VARIABLE, request->variables);
    add_field(&fields, SHELL_PATH, request->path);
    add_field(&fields, SHELL_TARGET, request->target);
    add_field(&fields, SHELL_FOLDER, request->folder);
    add_field(&fields, SHELL_USER, request->user);
    add_field(&fields, SHELL_NOTE, request->note);

    uint32_t number = MAX(link->last_number, SHELL_RESIDENT) + 1;
    if (fields.size > SHELL_PAYLOAD_MAX || number > SHELL_CHANNEL_MAX)
        return 0;
    if (link->channel_count >= SHELL_CHANNELS_MAX)
        return 0;

    struct shell_header header = {(uint32_t)fields.size, number, request->type, request->detail,
                                  request->value};
    send_frame(link, header, fields.data);
    struct shell_channel *channel = shell_channel_add(link, number, request->type);
    channel->context = request->context;
    shell_channel_grant(link, channel);
    return number;
}

static struct shell_channel *find_open(const struct shell_link *link, uint32_t number)
{
    struct shell_channel *channel = shell_channel_find(link, number);
    return channel && !channel->is_closed ? channel : NULL;
}

size_t shell_room(const struct shell_link *link, uint32_t number)
{
    const struct shell_channel *channel = find_open(link, number);
    return channel ? SHELL_WINDOW - channel->in_window : 0;
}

size_t shell_write(struct shell_link *link, uint32_t number, const void *bytes, size_t size)
{
    size = MIN(size, shell_room(link, number));
    for (size_t done = 0; done < size;) {
        uint32_t piece = (uint32_t)MIN(size - done, DATA_FRAME_MAX);
        send_frame(link, (struct shell_header){piece, number, SHELL_DATA, 0, 0},
                   (const char *)bytes + done);
        find_open(link, number)->in_window += piece;
        done += piece;
    }
    return size;
}

static void order(struct shell_link *link, uint32_t number, enum shell_type type, uint32_t detail,
                  uint64_t value)
{
    if (find_open(link, number))
        send_frame(link, (struct shell_header){0, number, type, detail, value}, NULL);
}

void shell_end_input(struct shell_link *link, uint32_t number)
{
    order(link, number, SHELL_EOF, 0, 0);
}

void shell_signal(struct shell_link *link, uint32_t number, int signal)
{
    order(link, number, SHELL_SIGNAL, 0, (uint64_t)signal);
}

void shell_resize(struct shell_link *link, uint32_t number, uint16_t rows, uint16_t columns)
{
    order(link, number, SHELL_RESIZE, SHELL_TERMINAL_SIZE(rows, columns), 0);
}

void shell_pause(struct shell_link *link, uint32_t number, bool is_paused)
{
    struct shell_channel *channel = find_open(link, number);
    if (!channel)
        return;
    channel->is_paused = is_paused;
    shell_channel_grant(link, channel);
}

void shell_set_context(struct shell_link *link, uint32_t number, void *context)
{
    struct shell_channel *channel = find_open(link, number);
    if (channel)
        channel->context = context;
}

void shell_close(struct shell_link *link, uint32_t number)
{
    struct shell_channel *channel = find_open(link, number);
    if (!channel)
        return;
    order(link, number, SHELL_CLOSE, 0, 0);
    channel->is_closed = true;
}
