/* The tools for the sandbox's files. Each path goes to the shell as it is, and is never the host's.
 */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/words.h"
#include "clients/mcp/output.h"
#include "clients/mcp/shell/tool.h"

#define LINES_DEFAULT 2000
#define LINES_MAX     1e9
#define DEPTH_MAX     32

/* Sends a request for the call's path, with any input, and gives what the shell returns. */
static bool transfer(struct call *call, struct shell_request request, struct buffer *input,
                     struct buffer *output, bool *is_cut_off)
{
    request.path = json_get_text(call->arguments, "path") ?: ".";
    if (!box_prepare(call->box, &call->error))
        return false;
    struct exchange *exchange = box_ask(call->box, request, &call->error);
    if (!exchange)
        return false;

    /* A write that was cancelled half way would leave half a file, so it is let finish. */
    if (input) {
        buffer_append(&exchange->input, input->data, input->size);
        exchange->ends_input = true;
        call->box->ignores_cancel = true;
    }
    bool done = box_await_soon(call->box, exchange, EXCHANGE_ENDED, &call->error);
    call->box->ignores_cancel = false;

    if (done && exchange->error)
        done = fail(&call->error, "%.500s: %s", request.path, strerror(exchange->error));
    if (output) {
        buffer_append(output, exchange->out.data, exchange->out.size);
        *is_cut_off = exchange->state == EXCHANGE_CUT_OFF;
    }
    box_forget(call->box, exchange);
    return done;
}

static bool fetch(struct call *call, struct buffer *content, bool *is_cut_off)
{
    return transfer(call, (struct shell_request){.type = SHELL_READ}, NULL, content, is_cut_off);
}

static bool store(struct call *call, struct buffer *content)
{
    return transfer(call, (struct shell_request){.type = SHELL_WRITE}, content, NULL, NULL);
}

/* Reading. */

/* The size of the line at `at`, with its newline. */
static size_t line_size(const struct buffer *text, size_t at)
{
    const char *newline = memchr(text->data + at, '\n', text->size - at);
    return newline ? (size_t)(newline - text->data) + 1 - at : text->size - at;
}

static void append_line(struct buffer *out, const char *line, size_t size)
{
    bool has_crlf = size >= 2 && memcmp(line + size - 2, "\r\n", 2) == 0;
    buffer_append(out, line, has_crlf ? size - 2 : size);
    if (has_crlf)
        buffer_append_text(out, "\n");
}

/* It shows whole lines, as many as fit. Only a first line that is too long loses its middle. */
static void show_lines(struct call *call, const struct buffer *text)
{
    size_t first = (size_t)arguments_number(call->arguments, "offset", 1);
    size_t most = (size_t)arguments_number(call->arguments, "limit", LINES_DEFAULT);
    CLEANUP(buffer_free) struct buffer shown = {0};
    size_t count = 0, shown_count = 0;

    for (size_t at = 0; at < text->size; at += line_size(text, at)) {
        size_t size = line_size(text, at);
        bool is_next = ++count == first + shown_count && shown_count < most;
        if (is_next && (shown_count == 0 || shown.size + size <= OUTPUT_TEXT_MAX)) {
            append_line(&shown, text->data + at, size);
            shown_count++;
        }
    }

    if (shown_count == 0) {
        buffer_printf(&call->said, "It has %zu lines.", count);
        return;
    }
    buffer_printf(&call->said, "Lines %zu to %zu of %zu.", first, first + shown_count - 1, count);
    output_add_text(call->content, "file", &shown);
}

static bool call_read_file(struct call *call)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    bool is_cut_off;
    if (!fetch(call, &content, &is_cut_off))
        return false;

    const char *media_type = output_media_type(&content);
    if (media_type && content.size > OUTPUT_IMAGE_BYTES_MAX)
        return fail(&call->error, "That picture is over %llu MiB. Make a smaller copy of it",
                    OUTPUT_IMAGE_BYTES_MAX / MIB);
    if (media_type) {
        buffer_printf(&call->said, "A picture of %zu bytes.", content.size);
        output_add_image(call->content, media_type, &content);
        return true;
    }

    show_lines(call, &content);
    if (is_cut_off)
        buffer_printf(&call->said, " That counts only its first %llu MiB; use `run` for the rest.",
                      BOX_KEPT_MAX / MIB);
    return true;
}

/* Writing. */

static bool call_write_file(struct call *call)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    json_get_bytes(call->arguments, "content", &content);
    if (!store(call, &content))
        return false;

    buffer_printf(&call->said, "Wrote %zu bytes.", content.size);
    return true;
}

/* Returns how often `old` is there. It stops adding to `out` once that is too large to write. */
static size_t replace_all(const struct buffer *text, const struct buffer *old,
                          const struct buffer *new, struct buffer *out)
{
    const char *at = text->data, *end = text->data + text->size;
    size_t count = 0;
    while (out->size <= BOX_KEPT_MAX) {
        const char *found = memmem(at, (size_t)(end - at), old->data, old->size);
        buffer_append(out, at, (size_t)((found ?: end) - at));
        if (!found)
            break;

        buffer_append(out, new->data, new->size);
        at = found + old->size;
        count++;
    }
    return count;
}

static bool has_only_crlf(const struct buffer *text)
{
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == '\n' && (i == 0 || text->data[i - 1] != '\r'))
            return false;
    return memchr(text->data, '\n', text->size) != NULL;
}

/* read_file shows CR LF as a newline, so in such a file a newline stands for it. */
static void read_piece(const struct call *call, const char *name, bool as_crlf, struct buffer *out)
{
    const json_t *piece = json_object_get(call->arguments, name);
    const char *bytes = json_string_value(piece);

    buffer_append(out, "", 0);
    for (size_t i = 0; i < json_string_length(piece); i++) {
        if (as_crlf && bytes[i] == '\n' && (i == 0 || bytes[i - 1] != '\r'))
            buffer_append_text(out, "\r");
        buffer_append(out, &bytes[i], 1);
    }
}

static bool call_edit_file(struct call *call)
{
    CLEANUP(buffer_free) struct buffer text = {0}, old = {0}, new = {0}, edited = {0};
    bool is_cut_off;
    if (!fetch(call, &text, &is_cut_off))
        return false;

    bool as_crlf = has_only_crlf(&text);
    read_piece(call, "old_text", as_crlf, &old);
    read_piece(call, "new_text", as_crlf, &new);
    if (old.size == 0)
        return fail(&call->error, "`old_text` is empty. To make a file, use `write_file`");

    size_t count = replace_all(&text, &old, &new, &edited);
    if (is_cut_off || edited.size > BOX_KEPT_MAX)
        return fail(&call->error, "This tool edits files of up to %llu MiB. Nothing was changed",
                    BOX_KEPT_MAX / MIB);
    if (count == 0)
        return fail(&call->error, "`old_text` is not in the file. Nothing was changed");
    if (count > 1 && !arguments_flag(call->arguments, "replace_all"))
        return fail(&call->error,
                    "`old_text` is in the file %zu times. Give more of it, or set `replace_all`. "
                    "Nothing was changed",
                    count);

    if (!store(call, &edited))
        return false;
    buffer_printf(&call->said, "Replaced it in %zu place%s.", count, count == 1 ? "" : "s");
    return true;
}

/* Listing. */

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool call_list_folder(struct call *call)
{
    CLEANUP(buffer_free) struct buffer listing = {0}, shown = {0};
    bool is_cut_off;
    uint64_t depth = (uint64_t)arguments_number(call->arguments, "depth", 1);
    const struct shell_request request = {.type = SHELL_LIST, .value = depth};
    if (!transfer(call, request, NULL, &listing, &is_cut_off))
        return false;

    struct words lines = {0};
    for (char *rest = listing.data; *rest;)
        words_add(&lines, strsep(&rest, "\n"));
    if (lines.count > 0)
        qsort(lines.items, lines.count, sizeof *lines.items, by_name);

    size_t count = 0;
    while (count < lines.count && shown.size + strlen(lines.items[count]) < OUTPUT_TEXT_MAX)
        buffer_printf(&shown, "%s\n", lines.items[count++]);
    free(lines.items);

    buffer_printf(&call->said, "%s%zu entries.", is_cut_off ? "Over " : "", lines.count);
    if (count < lines.count)
        buffer_printf(&call->said, " %zu are shown.", count);
    if (count > 0)
        output_add_text(call->content, "entries", &shown);
    return true;
}

#define PATH_WORDS "A path in the sandbox: absolute, or from the folder in which commands start."

const struct tool file_tools[] = {
    {
        .name = "read_file",
        .title = "Read a file",
        .description = "Returns lines of a text file, or a PNG, JPEG, GIF or WebP as an image.",
        .reach = TOOL_READS,
        .call = call_read_file,
        .arguments =
            {
                {"path", ARGUMENT_TEXT, PATH_WORDS, .required = true},
                {"offset", ARGUMENT_WHOLE_NUMBER, "The first line to return, from 1.", .least = 1,
                 .most = LINES_MAX},
                {"limit", ARGUMENT_WHOLE_NUMBER, "The most lines to return. The default is 2000.",
                 .least = 1, .most = LINES_MAX},
            },
    },
    {
        .name = "write_file",
        .title = "Write a file",
        .description = "Makes or replaces a file, and makes the folders that it needs.",
        .reach = TOOL_CHANGES,
        .call = call_write_file,
        .arguments =
            {
                {"path", ARGUMENT_TEXT, PATH_WORDS, .required = true},
                {"content", ARGUMENT_CONTENT, "All that it is to hold.", .required = true},
            },
    },
    {
        .name = "edit_file",
        .title = "Edit a file",
        .description = "Replaces an exact piece of a file's text, which must be there just once.",
        .reach = TOOL_CHANGES,
        .call = call_edit_file,
        .arguments =
            {
                {"path", ARGUMENT_TEXT, PATH_WORDS, .required = true},
                {"old_text", ARGUMENT_CONTENT, "The piece, with its white space.",
                 .required = true},
                {"new_text", ARGUMENT_CONTENT, "What takes its place.", .required = true},
                {"replace_all", ARGUMENT_FLAG,
                 .description = "Replace it however often it is there."},
            },
    },
    {
        .name = "list_folder",
        .title = "List a folder",
        .description = "Lists a folder by name. A file has its size after a tab, a folder ends in "
                       "a slash, and a link shows where it leads.",
        .reach = TOOL_READS,
        .call = call_list_folder,
        .arguments =
            {
                {"path", ARGUMENT_TEXT, .description = PATH_WORDS},
                {"depth", ARGUMENT_WHOLE_NUMBER, "How many levels to list. The default is 1.",
                 .least = 1, .most = DEPTH_MAX},
            },
    },
    {0},
};
