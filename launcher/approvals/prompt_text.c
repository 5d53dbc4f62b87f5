#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "launcher/approvals/approvals.h"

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
    CLEANUP(buffer_free) struct buffer escaped = {0};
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
}

/* Returns the field's size. */
static size_t show_field(struct page *page, const char *label, const json_t *object,
                         const char *name)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (json_get_bytes(object, name, &text))
        show_part(page, label, text.data, text.size);
    return text.size;
}

bool prompt_text_write(struct buffer *out, const json_t *write, size_t columns, bool whole)
{
    struct page page = {out, MAX(columns, COLUMNS_LEAST) - MARGIN - 1,
                        whole ? SIZE_MAX : LINES_SHORT, false};
    CLEANUP(buffer_free) struct buffer headers = {0}, request = {0};
    const json_t *header;
    size_t i;
    json_array_foreach (json_object_get(write, "headers"), i, header) {
        buffer_printf(&headers, "%s%s: ", i ? "\n" : "", json_get_text(header, "name") ?: "");
        json_get_bytes(header, "value", &headers);
    }
    buffer_printf(&request, "%s %s", json_get_text(write, "method"), json_get_text(write, "url"));

    /* What matters most comes last, where a long body cannot scroll it away. */
    show_part(&page, "headers", headers.data, headers.size);
    size_t size = show_field(&page, "body", write, "body");
    show_field(&page, "grant", write, "grant");
    show_field(&page, "rule", write, "rule");
    show_part(&page, "request", request.data, request.size);
    buffer_printf(out, "  size    %zu bytes\n  digest  ", size);
    const char *digest = json_get_text(write, "digest");
    text_escape(out, digest, strlen(digest));
    buffer_append_text(out, "\n");

    const json_t *dry_run = json_object_get(write, "dry_run");
    if (json_object_get(dry_run, "status"))
        buffer_printf(out, "The dry run gave status %lld%s.\n", json_get_integer(dry_run, "status"),
                      json_is_true(json_object_get(dry_run, "truncated")) ? ", cut short" : "");
    else if (dry_run)
        buffer_append_text(out, "The dry run failed.\n");
    show_field(&page, "reason", dry_run, "error");
    show_field(&page, "reply", dry_run, "body");
    return page.cut;
}
