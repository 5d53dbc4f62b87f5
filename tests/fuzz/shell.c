/*
 * What a hostile cordon:shell sends to a C client. The input is a script: each step is a letter,
 * and either acts as the client or hands it bytes.
 */
#include <string.h>

#include "clients/c/shell/channels.h"
#include "tests/fuzz/fuzz.h"

struct client {
    struct shell_link link;
    uint32_t paused;       /* a channel, or 0 */
    uint64_t since_paused; /* the bytes that it has given since */
};

static void require_inside(const struct shell_event *event, const char *text)
{
    REQUIRE(text >= event->bytes && text + strlen(text) < event->bytes + event->size);
}

static void check_event(struct client *client, const struct shell_event *event)
{
    const struct buffer *in = &client->link.in;
    REQUIRE(event->size <= SHELL_PAYLOAD_MAX);
    REQUIRE(event->bytes >= in->data && event->bytes + event->size <= in->data + in->size);

    if (event->type == SHELL_READY || event->type == SHELL_FREEZE)
        return;
    const struct shell_channel *channel = shell_channel_find(&client->link, event->channel);
    REQUIRE(event->type == SHELL_END ? !channel : channel && !channel->is_closed);
    REQUIRE(shell_room(&client->link, event->channel) <= SHELL_WINDOW);

    if (event->type == SHELL_ENTRY) {
        require_inside(event, event->name);
        require_inside(event, event->target);
        require_inside(event, event->owner);
        require_inside(event, event->group);
    }
    if (event->type == SHELL_LISTED)
        for (const char *word = NULL; (word = shell_listed_field(event, SHELL_ARGUMENT, word));)
            require_inside(event, word);

    if (event->type == SHELL_DATA && event->channel == client->paused) {
        REQUIRE(client->since_paused < SHELL_CREDIT_MAX);
        client->since_paused += event->size;
    }
}

static void give(struct client *client, const void *bytes, size_t size)
{
    struct shell_link *link = &client->link;
    shell_receive(link, bytes, size);
    for (struct shell_event event; shell_next(link, &event);)
        check_event(client, &event);

    if (link->state == SHELL_STATE_BROKEN)
        REQUIRE(link->fault);
    else
        REQUIRE(link->in.size - link->parsed < sizeof(struct shell_header) + SHELL_PAYLOAD_MAX);
}

static void give_echo(struct client *client)
{
    struct shell_header header = {SHELL_NONCE_SIZE, 0, SHELL_HELLO, 0, SHELL_VERSION};
    if (client->link.state != SHELL_STATE_GREETING) /* the nonce would make the run random */
        return;
    give(client, &header, sizeof header);
    give(client, client->link.nonce, SHELL_NONCE_SIZE);
}

/* A frame with a true size, which a fuzzer would seldom find: a byte for each number. */
static void give_frame(struct client *client, struct input *input)
{
    struct shell_header header = {0};
    header.type = input_byte(input);
    header.channel = input_byte(input);
    header.detail = input_byte(input);
    header.value = input_byte(input);
    struct input payload = input_bytes(input, input_byte(input));
    header.size = (uint32_t)payload.size;
    give(client, &header, sizeof header);
    give(client, payload.data, payload.size);
}

static void give_flood(struct client *client, uint32_t channel)
{
    static const char zeros[SHELL_PAYLOAD_MAX / 2];
    struct shell_header header = {sizeof zeros, channel, SHELL_DATA, SHELL_STDOUT, 0};
    give(client, &header, sizeof header);
    give(client, zeros, sizeof zeros);
}

static void take_step(struct client *client, struct input *input)
{
    struct shell_link *link = &client->link;
    uint8_t step = input_byte(input);
    if (step == 'f') {
        give_frame(client, input);
    } else if (step == 'b') {
        struct input bytes = input_bytes(input, input_byte(input));
        give(client, bytes.data, bytes.size);
    } else if (step == 'e') {
        give_echo(client);
    } else if (step == 'd') {
        give_flood(client, input_byte(input));
    } else if (step == 'o' && link->state == SHELL_STATE_RUNNING) {
        shell_open(link, &(struct shell_request){.type = input_byte(input), .path = "/"});
    } else if (step == 'w') {
        shell_write(link, input_byte(input), "input", 5);
    } else if (step == 'c') {
        shell_close(link, input_byte(input));
    } else if (step == 'p' && !client->paused) {
        uint32_t number = input_byte(input);
        client->paused = shell_channel_find(link, number) ? number : 0;
        shell_pause(link, number, true);
    } else if (step == 'z' && link->state == SHELL_STATE_RUNNING) {
        shell_freeze(link);
    } else if (step == 't' && link->state == SHELL_STATE_FROZEN) {
        shell_greet(link, false);
    } else if (step == 'r') {
        shell_greet(link, true);
        client->paused = 0;
        client->since_paused = 0;
    }
}

void fuzz_shell(struct input input)
{
    struct client client = {0};
    shell_greet(&client.link, true);
    while (input.size > 0)
        take_step(&client, &input);
    shell_link_free(&client.link);
}
