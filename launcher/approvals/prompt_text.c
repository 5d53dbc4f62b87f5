#include "launcher/approvals/prompt_text.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define LABEL_WIDTH   8
#define MARGIN        (LABEL_WIDTH + 4) /* two spaces, the label, a mark and a space */
#define COLUMNS_LEAST 32
#define LINES_SHORT   20
#define PIECE_MAX     4096 /* escaped at a time, so that cutting a large part short is quick */

#define MARK_NEW_LINE  '|'
#define MARK_CONTINUED '+'

struct page {
    struct buffer *out;
    size_t width;
    size_t lines_most; /* for each part */
    bool cut;
};

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/*
 * How many bytes fit, without splitting a character of UTF-8. A character takes no more columns
 * than bytes, so counting bytes is safe.
 */
static size_t fitting_size(const char *text, size_t size, size_t room)
{
    if (size <= room)
        return size;

    size_t fit = room;
    for (int back = 0; back < 3 && continues_character(text[fit]); back++)
        fit--;
    return fit;
}

/* The size of the first line with its newline, or of as much of it as is escaped at a time. */
static size_t first_piece_size(const char *text, size_t size)
{
    const char *newline = memchr(text, '\n', MIN(size, PIECE_MAX));
    if (newline)
        return (size_t)(newline - text) + 1;
    return fitting_size(text, size, PIECE_MAX);
}

static void show_part(struct page *page, const char *label, const char *text, size_t size)
{
    CLEANUP(buffer_free) struct buffer escaped = {0};

    for (size_t lines = 0; size > 0 || escaped.size > 0; lines++) {
        if (lines == page->lines_most) {
            buffer_append_text(page->out, "  (MORE IS NOT SHOWN)\n");
            page->cut = true;
            return;
        }

        char mark = MARK_CONTINUED;
        if (escaped.size == 0) {
            size_t taken = first_piece_size(text, size);
            text_escape(&escaped, text, taken);
            text += taken;
            size -= taken;
            mark = MARK_NEW_LINE;
        }

        size_t fit = fitting_size(escaped.data, escaped.size, page->width);
        buffer_printf(page->out, "  %-*s%c %.*s\n", LABEL_WIDTH, label, mark, (int)fit,
                      escaped.data);
        buffer_consume(&escaped, fit);
        label = "";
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

static void show_headers(struct page *page, const json_t *headers)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        if (i > 0)
            buffer_append_text(&text, "\n");
        buffer_printf(&text, "%s: ", json_get_text(header, "name") ?: "");
        json_get_bytes(header, "value", &text);
    }
    show_part(page, "headers", text.data, text.size);
}

static void show_request(struct page *page, const json_t *write, size_t body_size)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "%s %s", json_get_text(write, "method"), json_get_text(write, "url"));
    show_part(page, "request", line.data, line.size);

    const char *digest = json_get_text(write, "digest");
    buffer_printf(page->out, "  size    %zu bytes\n  digest  ", body_size);
    text_escape(page->out, digest, strlen(digest));
    buffer_append_text(page->out, "\n");
}

static void show_dry_run(struct page *page, const json_t *dry_run)
{
    if (json_object_get(dry_run, "status")) {
        bool truncated = json_is_true(json_object_get(dry_run, "truncated"));
        buffer_printf(page->out, "The dry run gave status %lld%s.\n",
                      json_get_integer(dry_run, "status"), truncated ? ", cut short" : "");
    } else {
        buffer_append_text(page->out, "The dry run failed.\n");
    }

    show_field(page, "reason", dry_run, "error");
    show_field(page, "reply", dry_run, "body");
}

bool prompt_text_write(struct buffer *out, const json_t *write, size_t columns, bool whole)
{
    struct page page = {
        .out = out,
        .width = MAX(columns, COLUMNS_LEAST) - MARGIN - 1,
        .lines_most = whole ? SIZE_MAX : LINES_SHORT,
    };

    /* What matters most comes last, where a long body cannot scroll it away. */
    show_headers(&page, json_object_get(write, "headers"));
    size_t body_size = show_field(&page, "body", write, "body");
    show_field(&page, "grant", write, "grant");
    show_field(&page, "rule", write, "rule");
    show_request(&page, write, body_size);

    const json_t *dry_run = json_object_get(write, "dry_run");
    if (dry_run)
        show_dry_run(&page, dry_run);
    return page.cut;
}
