/*
 * The parser of what the shell sends. It trusts nothing: a frame that breaks a rule breaks the
 * link. It holds at most one frame beyond what the caller last gave it.
 */
#include <string.h>

#include "clients/c/shell/channels.h"

#define ERRNO_MAX     4095
#define END_TEXT_MAX  4096
#define WAIT_STATUSES 0x10000

/* What a frame comes to. */
enum verdict {
    EVENT,
    NO_EVENT,
    FAULT,
};

static enum verdict fault(struct shell_link *link, const char *what)
{
    link->state = SHELL_STATE_BROKEN;
    link->fault = what;
    return FAULT;
}

void shell_receive(struct shell_link *link, const void *bytes, size_t size)
{
    buffer_consume(&link->in, link->parsed);
    link->parsed = 0;
    if (link->state != SHELL_STATE_BROKEN)
        buffer_append(&link->in, bytes, size);
}

/* The nonce is new, so nothing that the shell sent before the hello can hold the echo. */
static bool skip_to_echo(struct shell_link *link)
{
    struct {
        struct shell_header header;
        uint8_t nonce[SHELL_NONCE_SIZE];
    } echo = {{SHELL_NONCE_SIZE, 0, SHELL_HELLO, 0, SHELL_VERSION}, {0}};
    memcpy(echo.nonce, link->nonce, sizeof echo.nonce);

    size_t left = link->in.size - link->parsed;
    if (left < sizeof echo)
        return false;
    const char *found = memmem(link->in.data + link->parsed, left, &echo, sizeof echo);
    if (found) {
        link->parsed = (size_t)(found - link->in.data) + sizeof echo;
        link->state = SHELL_STATE_LISTING;
        return true;
    }

    size_t stale = left - (sizeof echo - 1);
    link->parsed += stale;
    link->skipped += stale;
    if (link->skipped > SHELL_STALE_MAX)
        fault(link, "the program does not answer as cordon:shell does");
    return false;
}

static enum verdict take_listed(struct shell_link *link, const struct shell_event *event)
{
    if (event->size > 0 && event->bytes[event->size - 1] != '\0')
        return fault(link, "a request that it lists has no end");
    if (!link->is_restored) /* the link knows them all already */
        return NO_EVENT;

    if (event->channel == 0 || event->channel > SHELL_CHANNEL_MAX)
        return fault(link, "it lists a channel that cannot be");
    if (shell_channel_find(link, event->channel) || link->channel_count >= SHELL_CHANNELS_MAX)
        return fault(link, "it lists a channel twice, or too many");
    if (event->value > SHELL_WINDOW)
        return fault(link, "it lists more input than a channel holds");

    shell_channel_add(link, event->channel, event->detail)->in_window = event->value;
    if (event->detail == SHELL_RUN)
        return EVENT;
    shell_close(link, event->channel);
    return NO_EVENT;
}

static enum verdict take_ready(struct shell_link *link)
{
    link->state = SHELL_STATE_RUNNING;
    buffer_append(&link->out, link->held.data, link->held.size);
    buffer_free(&link->held);
    for (size_t i = 0; i < link->channel_count; i++)
        shell_channel_grant(link, &link->channels[i]);
    return EVENT;
}

/* Takes the next string from the front of the payload's rest. NULL if it has no end. */
static const char *take_string(const char **at, const char *end)
{
    const char *text = *at;
    const char *nul = memchr(text, '\0', (size_t)(end - text));
    *at = nul ? nul + 1 : end;
    return nul ? text : NULL;
}

static bool parse_entry(struct shell_event *event)
{
    if (event->size < sizeof event->entry)
        return false;
    memcpy(&event->entry, event->bytes, sizeof event->entry);

    const char *at = event->bytes + sizeof event->entry, *end = event->bytes + event->size;
    event->name = take_string(&at, end);
    event->target = take_string(&at, end);
    event->owner = take_string(&at, end);
    event->group = take_string(&at, end);
    return event->group && at == end && event->entry.mtime_ns < 1000000000;
}

/* Whether a request of that type can give this output. */
static bool is_output_of(enum shell_type request, struct shell_event *event)
{
    if (event->type == SHELL_ENTRY)
        return (request == SHELL_STAT || request == SHELL_LIST) && parse_entry(event);
    if (event->type == SHELL_CHANGE)
        return request == SHELL_WATCH && event->detail >= SHELL_CREATED &&
               event->detail <= SHELL_ATTRIBUTES && !memchr(event->bytes, '\0', event->size);

    if (event->detail != SHELL_STDOUT)
        return request == SHELL_RUN && event->detail == SHELL_STDERR;
    if (request == SHELL_SPACE)
        return event->size == sizeof(struct shell_space);
    return request == SHELL_RUN || request == SHELL_READ || request == SHELL_CONNECT;
}

static enum verdict take_output(struct shell_link *link, struct shell_channel *channel,
                                struct shell_event *event)
{
    if (!is_output_of(channel->type, event))
        return fault(link, "it sent output that its request cannot give");
    if (channel->credit <= 0)
        return fault(link, "it sent output without credit");

    channel->credit -= (int64_t)(sizeof(struct shell_header) + event->size);
    shell_channel_grant(link, channel);
    return EVENT;
}

static enum verdict take_for_channel(struct shell_link *link, struct shell_channel *channel,
                                     struct shell_event *event)
{
    switch (event->type) {
    case SHELL_DATA:
    case SHELL_ENTRY:
    case SHELL_CHANGE:
        return take_output(link, channel, event);

    case SHELL_TAKEN:
        if (event->value > channel->in_window)
            return fault(link, "it took more input than it was sent");
        channel->in_window -= event->value;
        return EVENT;

    case SHELL_OPENED:
        if (event->value > INT32_MAX)
            return fault(link, "it gave a process id that cannot be");
        /* After a checkpoint it says this again, which is no news. */
        return link->state == SHELL_STATE_LISTING && !link->is_restored ? NO_EVENT : EVENT;

    case SHELL_EOF:
        return channel->type == SHELL_CONNECT ? EVENT : fault(link, "it ended what is no relay");

    case SHELL_END:
        if (event->detail > ERRNO_MAX || event->value >= WAIT_STATUSES ||
            event->size > END_TEXT_MAX)
            return fault(link, "it gave an ending that cannot be");
        shell_channel_remove(link, channel);
        return EVENT;

    default:
        return fault(link, "it sent a frame of an unknown type");
    }
}

static enum verdict take_frame(struct shell_link *link, struct shell_event *event)
{
    if (link->state == SHELL_STATE_FROZEN)
        return fault(link, "it spoke while it was frozen");
    if (link->state == SHELL_STATE_FREEZING && event->type == SHELL_FREEZE) {
        link->state = SHELL_STATE_FROZEN;
        return EVENT;
    }
    if (link->state == SHELL_STATE_LISTING && event->type == SHELL_LISTED)
        return take_listed(link, event);
    if (link->state == SHELL_STATE_LISTING && event->type == SHELL_READY)
        return take_ready(link);

    struct shell_channel *channel = shell_channel_find(link, event->channel);
    /* Guard: open-channels */
    if (!channel)
        return fault(link, "it spoke of a channel that is not open");
    event->context = channel->context;
    bool is_closed = channel->is_closed;
    enum verdict verdict = take_for_channel(link, channel, event);
    return verdict == EVENT && is_closed ? NO_EVENT : verdict;
}

/* False if the next frame is not whole yet, or is too large. */
static bool cut_frame(struct shell_link *link, struct shell_event *event)
{
    struct shell_header header;
    size_t left = link->in.size - link->parsed;
    if (left < sizeof header)
        return false;
    const char *start = link->in.data + link->parsed;
    memcpy(&header, start, sizeof header);

    if (header.size > SHELL_PAYLOAD_MAX) {
        fault(link, "it sent a frame that is too large");
        return false;
    }
    if (left - sizeof header < header.size)
        return false;

    link->parsed += sizeof header + header.size;
    *event = (struct shell_event){
        .type = header.type,
        .channel = header.channel,
        .detail = header.detail,
        .value = header.value,
        .bytes = start + sizeof header,
        .size = header.size,
    };
    return true;
}

bool shell_next(struct shell_link *link, struct shell_event *event)
{
    if (link->state == SHELL_STATE_GREETING && !skip_to_echo(link))
        return false;

    while (link->state != SHELL_STATE_BROKEN && cut_frame(link, event))
        if (take_frame(link, event) == EVENT)
            return true;
    return false;
}

const char *shell_listed_field(const struct shell_event *event, enum shell_field kind,
                               const char *previous)
{
    const char *end = event->bytes + event->size;
    const char *at = previous ? strchr(previous, '\0') + 1 : event->bytes;
    for (; at < end; at += strlen(at) + 1)
        if (*at == (char)kind)
            return at + 1;
    return NULL;
}
