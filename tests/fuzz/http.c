/* HTTP, the messages between processes, and the searches that are made in bodies. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/json.h"
#include "net/broker/echo/redact.h"
#include "net/http.h"
#include "net/launcher_protocol.h"
#include "policy/decide.h"
#include "policy/fields.h"
#include "policy/target.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/release.h"

/* What has arrived of a stream that comes `step` bytes at a time. */
struct arrival {
    struct input rest;
    size_t step;
    struct piece unread;
};

static bool arrive(struct arrival *arrival)
{
    size_t size = input_bytes(&arrival->rest, arrival->step).size;
    arrival->unread.size += size;
    return size;
}

static void require_round_trip(const struct head *head, struct buffer *transcript)
{
    struct buffer first = {0}, second = {0};
    struct head decoded;
    head_encode(head, &first);
    REQUIRE(head_decode(&decoded, first.data, first.size));
    head_encode(&decoded, &second);
    REQUIRE(same_bytes(&first, &second));
    buffer_append(transcript, first.data, first.size);
    buffer_free(&first);
    buffer_free(&second);
}

static bool read_head(struct arrival *arrival, bool response, struct body *body, struct buffer *out)
{
    struct piece *unread = &arrival->unread;
    size_t size;
    while (!(size = head_measure(unread->data, unread->size)))
        if (!arrive(arrival))
            return false;
    struct buffer text = {0};
    struct head head;
    buffer_append(&text, unread->data, size);
    *unread = (struct piece){unread->data + size, unread->size - size};
    const char *problem = response ? head_parse_response(&head, text.data, size, false)
                                   : head_parse_request(&head, text.data, size);
    if (problem) {
        buffer_append_text(out, problem);
    } else {
        require_round_trip(&head, out);
        *body = body_begin(&head);
    }
    buffer_free(&text);
    return !problem;
}

static bool read_body(struct arrival *arrival, struct body *body, struct buffer *out)
{
    for (struct piece data; body->state != BODY_DONE;) {
        const char *problem = body_decode(body, &arrival->unread, &data);
        buffer_append(out, data.data, data.size);
        buffer_append_text(out, problem ?: "");
        if (problem || (!data.size && body->state != BODY_DONE && !arrive(arrival)))
            return false;
    }
    return true;
}

static struct buffer transcribe(struct input input, size_t step)
{
    struct arrival arrival = {input, step, {input.data, 0}};
    bool response = input.size >= 4 && memcmp(input.data, "HTTP", 4) == 0;
    struct buffer out = {0};
    struct body body;
    while (read_head(&arrival, response, &body, &out) && read_body(&arrival, &body, &out))
        buffer_append_text(&out, "[end]");
    return out;
}

/* A step, then pipelined requests or responses. They read the same however they are split. */
void fuzz_http(struct input input)
{
    size_t step = input_byte(&input) % 16 + 1U;
    struct buffer whole = transcribe(input, SIZE_MAX), split = transcribe(input, step);
    REQUIRE(same_bytes(&whole, &split));
    buffer_free(&whole);
    buffer_free(&split);
}

/* Whatever a gateway puts in a typed request, the text made of it is one head with its fields. */
static void require_one_head(struct head *head)
{
    if (target_check(head->target))
        return;
    head_remove_hop_fields(head);
    head_remove(head, "Content-Length");
    head->count = MIN(head->count, HEAD_FIELDS_MAX - 1);
    struct buffer text = {0};
    struct head parsed;
    buffer_printf(&text, "%s %s HTTP/1.0\r\n", head->method, head->target);
    head_write_fields(head, &text);
    REQUIRE(!head_parse_request(&parsed, text.data, text.size));
    REQUIRE(parsed.count == head->count + (head->length >= 0));
    REQUIRE(parsed.length == MAX(head->length, HTTP_NO_BODY));
    buffer_free(&text);
}

/* One packet on a channel. It is read as JSON, and as a typed request. */
void fuzz_messages(struct input input)
{
    int ends[2];
    REQUIRE(channel_pair(ends));
    input.size = MIN(input.size, 32 * KIB);
    for (int copy = 0; copy < 2; copy++)
        REQUIRE(send(ends[0], input.data, input.size, 0) == (ssize_t)input.size);

    char room[1024];
    struct message message = {.data = room, .size = sizeof room};
    bool fits =
        input.size >= sizeof message.type && input.size <= sizeof message.type + sizeof room;
    REQUIRE(channel_receive(ends[1], &message) == fits);
    struct head head;
    if (fits && head_decode(&head, room, message.size))
        require_one_head(&head);

    json_t *object = json_receive(ends[1], NULL);
    if (object && json_send(ends[1], json_incref(object), -1)) {
        json_t *again = json_receive(ends[0], NULL);
        REQUIRE(json_equal(object, again));
        json_decref(again);
    }
    json_decref(object);
    close(ends[0]);
    close(ends[1]);
}

/* A step, a secret on a line, then a body. The secret never gets through, and lengths hold. */
void fuzz_redact(struct input input)
{
    size_t step = input_byte(&input) % 16 + 1U;
    char *secret = input_line(&input);
    struct secrets secrets = {0};
    struct redactor redactor = {.secrets = &secrets};
    struct buffer out = {0};
    if (!strchr(secret, '*') && secret_check(&(struct grant){0}, secret, &(struct error){""}))
        secrets_add(&secrets, secret);

    for (struct input rest = input; rest.size;) {
        struct input part = input_bytes(&rest, step);
        struct piece passed = redactor_feed(&redactor, (struct piece){part.data, part.size});
        buffer_append(&out, passed.data, passed.size);
    }
    struct piece last = redactor_finish(&redactor, (struct piece){"", 0});
    buffer_append(&out, last.data, last.size);

    REQUIRE(out.size == input.size || redactor.found == ECHO_TOO_SHORT);
    for (size_t i = 0; i < out.size; i++)
        REQUIRE(out.data[i] == input.data[i] || (out.data[i] == '*' && redactor.masked));
    for (size_t i = 0; i < secrets.count; i++)
        REQUIRE(!memmem(out.data, out.size, secrets.items[i].text, secrets.items[i].size));
    redactor_free(&redactor);
    secrets_free(&secrets);
    buffer_free(&out);
    free(secret);
}

static bool names_method(const struct body_type *type, struct input form, size_t step)
{
    struct field_search search = {.type = *type, .names = override_fields};
    bool found = false;
    while (form.size && !found) {
        struct input part = input_bytes(&form, step);
        found = field_search_feed(&search, part.data, part.size);
    }
    field_search_free(&search);
    return found;
}

/* A step, then a body, taken as each type. No way of splitting it hides a _method field. */
void fuzz_form(struct input input)
{
    static const struct body_type types[] = {
        {.kind = BODY_KIND_FORM},
        {.kind = BODY_KIND_MULTIPART, .delimiter = "--b"},
        {.kind = BODY_KIND_JSON},
    };
    size_t step = input_byte(&input) % 16 + 1U;
    for (size_t i = 0; i < ARRAY_COUNT(types); i++)
        REQUIRE(names_method(&types[i], input, step) || !names_method(&types[i], input, SIZE_MAX));

    /* A JSON parser and the search agree on what the outermost object has. */
    json_auto_t *json = json_loadb(input.data, input.size, 0, NULL);
    REQUIRE(!json_object_get(json, "_method") || names_method(&types[2], input, step));
}
