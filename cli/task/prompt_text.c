#include "cli/task/prompt_text.h"

#include <stdint.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define MARGIN        12
#define COLUMNS_LEAST 32
#define LINES_SHORT   20
#define LINE_SIZE_MAX 4096 /* escaped at a time, so that cutting a large part short is quick */

struct page {
    struct buffer *out;
    size_t width;
    size_t lines_most; /* for each part */
    bool cut;
};

/* A character takes no more columns than bytes, so counting bytes is safe. */
static size_t fitting_size(const char *text, size_t size, size_t room)
{
    size_t fit = MIN(size, room);
    for (int back = 0; back < 3 && fit < size && (text[fit] & 0xc0) == 0x80; back++)
        fit--;
    return fit;
}

static void show_part(struct page *page, const char *label, const char *text, size_t size)
{
    struct buffer escaped = {0};
    size_t lines = 0;
    char margin = '|';
    while ((size || escaped.size) && lines < page->lines_most) {
        if (!escaped.size) {
            const char *newline = memchr(text, '\n', MIN(size, LINE_SIZE_MAX));
            size_t taken =
                newline ? (size_t)(newline - text) + 1 : fitting_size(text, size, LINE_SIZE_MAX);
            text_escape(&escaped, text, taken);
            text += taken;
            size -= taken;
        }
        size_t fit = fitting_size(escaped.data, escaped.size, page->width);
        buffer_printf(page->out, "  %-*s%c %.*s\n", MARGIN - 4, lines++ ? "" : label, margin,
                      (int)fit, escaped.data);
        buffer_consume(&escaped, fit);
        margin = escaped.size ? '+' : '|';
    }
    if (size || escaped.size) {
        buffer_printf(page->out, "  (MORE IS NOT SHOWN)\n");
        page->cut = true;
    }
    buffer_free(&escaped);
}

static void show_field(struct page *page, const char *label, const json_t *object, const char *name)
{
    struct buffer text = {0};
    if (json_get_bytes(object, name, &text))
        show_part(page, label, text.data, text.size);
    buffer_free(&text);
}

static void show_headers(struct page *page, const json_t *headers)
{
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(headers); i++) {
        buffer_append_text(&text, i ? "\n" : "");
        json_get_bytes(json_array_get(headers, i), "name", &text);
        buffer_append_text(&text, ": ");
        json_get_bytes(json_array_get(headers, i), "value", &text);
    }
    show_part(page, "headers", text.data, text.size);
    buffer_free(&text);
}

static void show_dry_run(struct page *page, const json_t *dry_run)
{
    const json_t *status = json_object_get(dry_run, "status");
    if (status)
        buffer_printf(page->out, "The dry run gave status %lld%s.\n", json_integer_value(status),
                      json_is_true(json_object_get(dry_run, "truncated")) ? ", cut short" : "");
    else
        buffer_append_text(page->out, "The dry run failed.\n");
    show_field(page, "reason", dry_run, "error");
    show_field(page, "reply", dry_run, "body");
}

bool prompt_text_write(struct buffer *out, const json_t *facts, const struct buffer *body,
                       size_t columns, bool whole)
{
    struct page page = {out, MAX(columns, COLUMNS_LEAST) - MARGIN - 1,
                        whole ? SIZE_MAX : LINES_SHORT, false};
    /* What matters most comes last, where a long body cannot scroll it away. */
    show_headers(&page, json_object_get(facts, "headers"));
    show_part(&page, "body", body->data, body->size);
    show_field(&page, "grant", facts, "grant");
    show_field(&page, "rule", facts, "rule");
    struct buffer line = {0};
    buffer_printf(&line, "%s %s", json_get_text(facts, "method"), json_get_text(facts, "url"));
    show_part(&page, "request", line.data, line.size);
    buffer_free(&line);
    buffer_printf(out, "  size    %zu bytes\n  digest  ", body->size);
    const char *digest = json_get_text(facts, "digest");
    text_escape(out, digest, strlen(digest));
    buffer_append_text(out, "\n");
    if (json_object_get(facts, "dry_run"))
        show_dry_run(&page, json_object_get(facts, "dry_run"));
    return page.cut;
}
