#include "base/json.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/text.h"

#define MESSAGE_JSON  1
#define BASE64_SUFFIX "_base64"

/* How bytes are written as a JSON string. */
enum form {
    FORM_PLAIN,
    FORM_BASE64,
};

static void wipe_and_free(void *block)
{
    explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

void json_wipe_on_free(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}

static enum form form_for(const void *bytes, size_t size)
{
    return text_is_utf8(bytes, size) ? FORM_PLAIN : FORM_BASE64;
}

static json_t *string_of(const void *bytes, size_t size, enum form form)
{
    if (size == 0)
        return json_string(""); /* `bytes` may be NULL */
    if (form == FORM_PLAIN)
        return json_stringn(bytes, size);

    CLEANUP(buffer_free) struct buffer encoded = {0};
    base64_encode(&encoded, bytes, size);
    return json_stringn(encoded.data, encoded.size);
}

static void set_field(json_t *object, const char *name, json_t *value, enum form form)
{
    const char *suffix = form == FORM_BASE64 ? BASE64_SUFFIX : "";
    CLEANUP(free_text) char *key = xasprintf("%s%s", name, suffix);
    if (json_object_set_new(object, key, value) != 0)
        abort(); /* out of memory: a record must not go out with a field missing */
}

void json_set_integer(json_t *object, const char *name, uint64_t value)
{
    set_field(object, name, json_integer((json_int_t)value), FORM_PLAIN);
}

void json_set_bytes(json_t *object, const char *name, const void *bytes, size_t size)
{
    enum form form = form_for(bytes, size);
    set_field(object, name, string_of(bytes, size, form), form);
}

void json_set_text(json_t *object, const char *name, const char *text)
{
    json_set_bytes(object, name, text, strlen(text));
}

void json_set_texts(json_t *object, const char *name, const char *const *texts, size_t count)
{
    enum form form = FORM_PLAIN;
    for (size_t i = 0; i < count && form == FORM_PLAIN; i++)
        form = form_for(texts[i], strlen(texts[i]));

    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, string_of(texts[i], strlen(texts[i]), form));
    set_field(object, name, list, form);
}

bool json_get_bytes(const json_t *object, const char *name, struct buffer *out)
{
    CLEANUP(free_text) char *key = xasprintf("%s" BASE64_SUFFIX, name);
    const json_t *plain = json_object_get(object, name);
    const json_t *encoded = json_object_get(object, key);

    /* Two readers might each believe a different one. */
    if (plain && encoded)
        return false;

    if (json_is_string(plain)) {
        buffer_append(out, json_string_value(plain), json_string_length(plain));
        return true;
    }
    if (json_is_string(encoded))
        return base64_decode(out, json_string_value(encoded), json_string_length(encoded));
    return false;
}

const char *json_get_text(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);
    const char *text = json_string_value(field);
    if (!text || strlen(text) != json_string_length(field))
        return NULL;
    return text;
}

bool json_text_is(const json_t *object, const char *name, const char *expected)
{
    const char *text = json_get_text(object, name);
    return text && strcmp(text, expected) == 0;
}

json_int_t json_get_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

json_t *json_parse_object(const void *bytes, size_t size, struct error *error)
{
    if (size == 0)
        bytes = ""; /* it may be NULL, which jansson takes for a mistake of ours */

    json_error_t problem;
    json_auto_t *value = json_loadb(bytes, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (!value)
        return fail_null(error, "not a JSON object: %s", problem.text);
    if (!json_is_object(value))
        return fail_null(error, "not a JSON object");
    return json_incref(value);
}

void json_append_line(struct buffer *out, const json_t *value)
{
    CLEANUP(free_text) char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!text)
        abort(); /* out of memory, or no value: json_pack was given text that is not UTF-8 */

    buffer_append_text(out, text);
    buffer_append_text(out, "\n");
}

bool json_write_line(int fd, const json_t *value)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    json_append_line(&line, value);
    return write_all(fd, line.data, line.size);
}

/*
 * Room for the text of one message. It lies on the heap, where only the pages in use take memory:
 * the compiler probes every page of a stack frame. Messages may carry secrets, so its users wipe
 * it.
 */
static char *message_room(void)
{
    return xreallocarray(NULL, 1, CHANNEL_SIZE_MAX);
}

bool json_send(int channel, json_t *object, int fd)
{
    CLEANUP(free_text) char *text = message_room();
    size_t size = json_dumpb(object, text, CHANNEL_SIZE_MAX, JSON_COMPACT);
    json_decref(object);
    if (size == 0) {
        errno = EINVAL;
        return false;
    }

    /* If the text did not fit, `size` is what it would have taken, and the channel refuses that. */
    struct message message = {.type = MESSAGE_JSON, .data = text, .size = size, .fds = &fd};
    if (fd >= 0)
        message.fd_count = 1;
    bool sent = channel_send_message(channel, &message);

    explicit_bzero(text, MIN(size, CHANNEL_SIZE_MAX));
    return sent;
}

json_t *json_receive(int channel, int *fd)
{
    CLEANUP(free_text) char *text = message_room();
    int received = -1;
    struct message message = {.data = text, .size = CHANNEL_SIZE_MAX, .fds = &received};
    if (fd)
        message.fd_count = 1;
    if (!channel_receive(channel, &message))
        return NULL;

    struct error ignored;
    json_t *object = NULL;
    if (message.type == MESSAGE_JSON)
        object = json_parse_object(text, message.size, &ignored);
    explicit_bzero(text, message.size);

    if (!object) {
        close_fd(&received);
        errno = EBADMSG;
        return NULL;
    }
    if (fd)
        *fd = received;
    return object;
}
