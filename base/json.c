#include "base/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/text.h"

#define MESSAGE_JSON 1

static json_t *string_of(const void *bytes, size_t size, bool as_text)
{
    if (as_text)
        return json_stringn(size ? bytes : "", size);
    CLEANUP(buffer_free) struct buffer encoded = {0};
    base64_encode(&encoded, bytes, size);
    return json_stringn(encoded.data, encoded.size);
}

static void set_field(json_t *object, const char *name, json_t *value, bool as_text)
{
    CLEANUP(free_text) char *key = xasprintf("%s%s", name, as_text ? "" : "_base64");
    if (json_object_set_new(object, key, value) != 0)
        abort(); /* out of memory: a record must not go out with a field missing */
}

void json_set_integer(json_t *object, const char *name, uint64_t value)
{
    set_field(object, name, json_integer((json_int_t)value), true);
}

void json_set_bytes(json_t *object, const char *name, const void *bytes, size_t size)
{
    bool as_text = text_is_utf8(bytes, size);
    set_field(object, name, string_of(bytes, size, as_text), as_text);
}

void json_set_text(json_t *object, const char *name, const char *text)
{
    json_set_bytes(object, name, text, strlen(text));
}

void json_set_texts(json_t *object, const char *name, const char *const *texts, size_t count)
{
    bool as_text = true;
    for (size_t i = 0; i < count; i++)
        as_text = as_text && text_is_utf8(texts[i], strlen(texts[i]));
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, string_of(texts[i], strlen(texts[i]), as_text));
    set_field(object, name, list, as_text);
}

bool json_get_bytes(const json_t *object, const char *name, struct buffer *out)
{
    CLEANUP(free_text) char *key = xasprintf("%s_base64", name);
    const json_t *text = json_object_get(object, name);
    const json_t *encoded = json_object_get(object, key);
    if (json_is_string(text) && !encoded) {
        buffer_append(out, json_string_value(text), json_string_length(text));
        return true;
    }
    return json_is_string(encoded) && !text &&
           base64_decode(out, json_string_value(encoded), json_string_length(encoded));
}

const char *json_get_text(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);
    const char *text = json_string_value(field);
    return text && strlen(text) == json_string_length(field) ? text : NULL;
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
    json_error_t problem;
    json_t *value =
        json_loadb(size ? bytes : "", size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (json_is_object(value))
        return value;
    error_set(error, false, "not a JSON object%s%s", value ? "" : ": ", value ? "" : problem.text);
    json_decref(value);
    return NULL;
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
 * Messages may carry secrets, so the text is wiped in both directions. It lies on the heap, where
 * only the pages in use take memory: the compiler probes every page of a stack frame.
 */
bool json_send(int channel, json_t *object, int fd)
{
    CLEANUP(free_text) char *text = xreallocarray(NULL, 1, CHANNEL_SIZE_MAX);
    size_t size = json_dumpb(object, text, CHANNEL_SIZE_MAX, JSON_COMPACT);
    json_decref(object);
    errno = EINVAL;
    struct message message = {MESSAGE_JSON, text, size, &fd, fd >= 0};
    bool sent = size && channel_send_message(channel, &message);
    explicit_bzero(text, MIN(size, CHANNEL_SIZE_MAX));
    return sent;
}

json_t *json_receive(int channel, int *fd)
{
    CLEANUP(free_text) char *text = xreallocarray(NULL, 1, CHANNEL_SIZE_MAX);
    int received = -1;
    struct message message = {0, text, CHANNEL_SIZE_MAX, &received, fd != NULL};
    if (!channel_receive(channel, &message))
        return NULL;
    struct error unused;
    json_t *object =
        message.type == MESSAGE_JSON ? json_parse_object(text, message.size, &unused) : NULL;
    explicit_bzero(text, message.size);
    if (!object) {
        close_fd(&received);
        errno = EBADMSG;
    } else if (fd) {
        *fd = received;
    }
    return object;
}
