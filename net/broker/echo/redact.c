#include "net/broker/redact.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"

/* A short run of base64 would turn up by chance in a large response. */
#define BASE64_SIZE_MIN 10

void percent_encode(struct buffer *out, const char *bytes, size_t size, const char *keep)
{
    buffer_append(out, "", 0);
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)bytes[i];
        bool plain = isalnum(c) || (c && (strchr("-._~", c) || strchr(keep, c)));
        buffer_printf(out, plain ? "%c" : "%%%02X", c);
    }
}

/* An object's keys are in the order in which they were added. */
static void add_form(json_t *needles, const char *text, size_t size)
{
    if (size < NEEDLE_SIZE_MIN)
        return;
    json_object_deln(needles, text, size);
    if (json_object_size(needles) == NEEDLES_MAX)
        json_object_del(needles, json_object_iter_key(json_object_iter(needles)));
    if (json_object_setn_new_nocheck(needles, text, size, json_null()) != 0)
        abort(); /* out of memory */
}

void needles_add(json_t *needles, const char *secret)
{
    static const char *const escaped[] = {"", "\"\\", "\"\\/"};
    CLEANUP(buffer_free) struct buffer form = {0};
    for (size_t i = 0; i < ARRAY_COUNT(escaped); i++, form.size = 0) {
        for (const char *at = secret; *at; at++)
            buffer_printf(&form, strchr(escaped[i], *at) ? "\\%c" : "%c", *at);
        add_form(needles, form.data, form.size);
    }
    for (int slash = 0; slash < 2; slash++, form.size = 0) {
        percent_encode(&form, secret, strlen(secret), slash ? "/" : "");
        add_form(needles, form.data, form.size);
    }
    /* In a longer text the secret may start at any byte of a group. Only its own digits count. */
    for (int offset = 0; offset < 3; offset++, form.size = 0) {
        CLEANUP(free_text) char *shifted = xasprintf("%*s%s", offset, "", secret);
        base64_encode(&form, shifted, strlen(shifted));
        size_t first = ((size_t)offset * 8 + 5) / 6, end = strlen(shifted) * 8 / 6;
        if (end >= first + BASE64_SIZE_MIN)
            add_form(needles, form.data + first, end - first);
    }
}

/* Hides the needle. Returns the size of the longest end of the window that may be its start. */
static size_t hide(struct redactor *redactor, const char *needle)
{
    const char *start = redactor->window.data, *end = start + redactor->window.size;
    size_t size = strlen(needle), part = MIN(redactor->window.size, size - 1);
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), needle, size)); at += size)
        memset(redactor->hidden.data + (at - start), '*', size);
    while (part && (*(end - part) != *needle || memcmp(end - part, needle, part) != 0))
        part--;
    return part;
}

struct piece redactor_feed(struct redactor *redactor, struct piece input)
{
    if (!json_object_size(redactor->needles))
        return input;
    buffer_consume(&redactor->window, redactor->window.size - redactor->kept);
    buffer_consume(&redactor->hidden, redactor->hidden.size - redactor->kept);
    buffer_append(&redactor->window, input.data, input.size);
    buffer_append(&redactor->hidden, input.data, input.size);
    redactor->kept = 0;
    const char *needle;
    json_t *unused;
    json_object_foreach (redactor->needles, needle, unused) {
        size_t part = hide(redactor, needle);
        redactor->kept = input.size ? MAX(redactor->kept, part) : 0;
    }
    const struct buffer *hidden = &redactor->hidden;
    if (redactor->eager)
        return (struct piece){hidden->data + hidden->size - input.size, input.size};
    return (struct piece){hidden->data, hidden->size - redactor->kept};
}

void redactor_free(struct redactor *redactor)
{
    buffer_free(&redactor->window);
    buffer_free(&redactor->hidden);
}
