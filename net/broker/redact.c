#include "net/broker/redact.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/base64.h"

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

static void forget_oldest(struct needles *needles)
{
    struct needle *items = needles->items;
    size_t oldest = 0;
    for (size_t i = 0; i < needles->count; i++)
        if (items[i].serial < items[oldest].serial)
            oldest = i;
    free(items[oldest].text);
    memmove(&items[oldest], &items[oldest + 1], (--needles->count - oldest) * sizeof *items);
}

static void add_form(struct needles *needles, const char *text, size_t size)
{
    struct needle *items = needles->items;
    if (size < NEEDLE_SIZE_MIN)
        return;
    for (size_t i = 0; i < needles->count; i++) {
        if (items[i].size == size && memcmp(items[i].text, text, size) == 0) {
            items[i].serial = needles->added++;
            return;
        }
    }
    if (needles->count == NEEDLES_MAX)
        forget_oldest(needles);
    size_t at = needles->count++;
    for (; at && items[at - 1].size < size; at--)
        items[at] = items[at - 1];
    items[at] = (struct needle){xstrndup(text, size), size, needles->added++};
}

static void add_escaped(struct needles *needles, const char *secret, const char *escaped)
{
    struct buffer form = {0};
    for (; *secret; secret++)
        buffer_printf(&form, strchr(escaped, *secret) ? "\\%c" : "%c", *secret);
    add_form(needles, form.data, form.size);
    buffer_free(&form);
}

/* Within a longer text the secret may start at any byte of a group. Only its own digits count. */
static void add_base64(struct needles *needles, const char *secret, int offset)
{
    char *shifted = xasprintf("%*s%s", offset, "", secret);
    struct buffer form = {0};
    base64_encode(&form, shifted, strlen(shifted));
    size_t first = ((size_t)offset * 8 + 5) / 6, end = strlen(shifted) * 8 / 6;
    if (end >= first + BASE64_SIZE_MIN)
        add_form(needles, form.data + first, end - first);
    buffer_free(&form);
    free(shifted);
}

void needles_add(struct needles *needles, const char *secret)
{
    add_escaped(needles, secret, "");
    add_escaped(needles, secret, "\"\\");
    add_escaped(needles, secret, "\"\\/");
    struct buffer form = {0};
    for (int slash = 0; slash < 2; slash++, form.size = 0) {
        percent_encode(&form, secret, strlen(secret), slash ? "/" : "");
        add_form(needles, form.data, form.size);
    }
    buffer_free(&form);
    for (int offset = 0; offset < 3; offset++)
        add_base64(needles, secret, offset);
}

void needles_free(struct needles *needles)
{
    while (needles->count)
        free(needles->items[--needles->count].text);
}

void needles_hide(const struct needles *needles, char *bytes, size_t size)
{
    char *end = bytes + size;
    for (size_t i = 0; i < needles->count; i++) {
        const struct needle *needle = &needles->items[i];
        for (char *at = bytes; (at = memmem(at, (size_t)(end - at), needle->text, needle->size));
             at += needle->size)
            memset(at, '*', needle->size);
    }
}

/* The size of the longest end of the bytes that is a needle's beginning, but not all of it. */
static size_t unfinished(const struct needles *needles, const char *bytes, size_t size)
{
    size_t longest = 0;
    for (size_t i = 0; i < needles->count; i++) {
        const struct needle *needle = &needles->items[i];
        for (size_t part = MIN(size, needle->size - 1); part > longest; part--)
            if (bytes[size - part] == needle->text[0] &&
                memcmp(bytes + size - part, needle->text, part) == 0)
                longest = part;
    }
    return longest;
}

struct piece redactor_feed(struct redactor *redactor, struct piece input)
{
    struct buffer *window = &redactor->window;
    if (!redactor->needles->count)
        return input;
    if (redactor->spent)
        buffer_consume(window, redactor->spent);
    size_t start = redactor->given - redactor->spent;
    buffer_append(window, input.data, input.size);
    needles_hide(redactor->needles, window->data, window->size);
    size_t kept = input.size ? unfinished(redactor->needles, window->data, window->size) : 0;
    redactor->spent = window->size - kept;
    redactor->given = redactor->eager ? window->size : redactor->spent;
    return (struct piece){window->data + start, redactor->given - start};
}
