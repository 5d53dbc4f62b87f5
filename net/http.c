/*
 * Both the gateway and the broker parse with this, so its input is the guest's or a server's, and
 * is trusted in nothing. A head is parsed in place: its lines are cut into strings where they lie.
 * Every field passes add_checked, whichever form it came in, so none can hold a line break.
 */
#include "net/http.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define DIGITS "0123456789"
/* RFC 9110 §5.6.2 */
#define TOKEN DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ!#$%&'*+-.^_`|~"

#define LIST_SEPARATORS   ", \t"
#define LENGTH_DIGITS_MAX 18 /* so that it fits an int64_t */

/* Whether the text has from 1 to `most` characters, all from the set. */
static bool is_made_of(const char *text, const char *set, size_t most)
{
    size_t size = strspn(text, set);
    return size && size <= most && !text[size];
}

bool http_is_text(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)bytes[i]) && bytes[i] != '\t')
            return false;
    return true;
}

/* A method and a target, or a status and a reason. */
static bool set_first_line(struct head *head, const char *word, const char *text)
{
    head->method = word;
    head->target = text;
    return is_made_of(word, TOKEN, HEAD_METHOD_MAX) && http_is_text(text, strlen(text));
}

static const char *add_checked(struct head *head, const char *name, const char *value)
{
    if (!is_made_of(name, TOKEN, SIZE_MAX))
        return "a header is folded, or has a bad name";
    if (!http_is_text(value, strlen(value)))
        return "a header has a control character";
    if (head->count == HEAD_FIELDS_MAX)
        return "there are more than 256 headers";

    head_add(head, name, value);
    return NULL;
}

size_t head_measure(const char *bytes, size_t size)
{
    /* What cannot become a head ends at once, for the parser to refuse. So does a bare LF. */
    if (size && !isalpha((unsigned char)bytes[0]))
        return 1;

    const char *end = bytes + size;
    for (const char *at = bytes; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        if (at[-1] != '\r' || at[-2] == '\n')
            return (size_t)(at + 1 - bytes);
    return 0;
}

/* Ends the text, which may be NULL, at the separator. Returns what follows that, or NULL. */
static char *cut(char *text, const char *separator)
{
    char *at = text ? strstr(text, separator) : NULL;
    if (!at)
        return NULL;

    *at = '\0';
    return at + strlen(separator);
}

static char *trim(char *text)
{
    size_t size = strlen(text);
    while (size && isblank((unsigned char)text[size - 1]))
        size--;

    text[size] = '\0';
    return text + strspn(text, " \t");
}

static const char *parse_field(struct head *head, char *line)
{
    char *value = cut(line, ":");
    if (!value)
        return "a header is folded, or has no colon";
    return add_checked(head, line, trim(value));
}

/* Leaves the first line in `text`. */
static const char *parse_fields(struct head *head, char *text, size_t size)
{
    *head = (struct head){0};
    if (size < 4 || memcmp(text + size - 4, "\r\n\r\n", 4) != 0 || memchr(text, '\0', size))
        return "this is not HTTP, or a line does not end in CR LF";
    text[size - 2] = '\0';

    char *line = cut(text, "\r\n");
    while (*line) {
        char *next = cut(line, "\r\n");
        const char *problem = parse_field(head, line);
        if (problem)
            return problem;
        line = next;
    }
    return NULL;
}

static bool parse_version(struct head *head, const char *text)
{
    head->old = strcmp(text, "HTTP/1.0") == 0;
    head->close = head->old || head_lists(head, "Connection", "close");
    return head->old || strcmp(text, "HTTP/1.1") == 0;
}

/* RFC 9112 §6.3, with every choice that it leaves made as a refusal. */
static const char *parse_framing(struct head *head, int64_t otherwise)
{
    const char *length = head_find(head, "Content-Length");
    const char *coding = head_find(head, "Transfer-Encoding");
    if ((length && coding) || length == header_repeated || coding == header_repeated)
        return "the length of the body is given in more than one way";

    head->length = otherwise;
    if (coding) {
        if (head->old || strcasecmp(coding, "chunked") != 0)
            return "the only transfer coding is chunked, in HTTP/1.1";
        head->chunked = true;
        head->length = HTTP_UNKNOWN_LENGTH;
    }
    if (length) {
        if (!is_made_of(length, DIGITS, LENGTH_DIGITS_MAX))
            return "Content-Length is not a number";
        head->length = strtoll(length, NULL, 10);
    }
    return NULL;
}

static bool parse_request_line(struct head *head, char *line)
{
    char *target = cut(line, " ");
    char *version = cut(target, " ");
    if (!version || !*target)
        return false;

    if (!set_first_line(head, line, target))
        return false;
    return parse_version(head, version);
}

const char *head_parse_request(struct head *head, char *text, size_t size)
{
    const char *problem = parse_fields(head, text, size);
    if (problem)
        return problem;

    if (!parse_request_line(head, text))
        return "the request line is not METHOD TARGET HTTP/1.1";
    if (!head->old && !head_find(head, "Host"))
        return "there is no Host header";
    return parse_framing(head, HTTP_NO_BODY);
}

static bool parse_status_line(struct head *head, char *line)
{
    char *status = cut(line, " ");
    char *reason = cut(status, " ");
    if (!status || strlen(status) != 3 || strspn(status, DIGITS) != 3 || status[0] == '0')
        return false;

    if (!set_first_line(head, status, reason ? reason : ""))
        return false;
    return parse_version(head, line);
}

/* Whether a response with this status ends with its head, whatever that says (RFC 9110 §6.4.1). */
static bool status_has_no_body(const char *status)
{
    return status[0] == '1' || strcmp(status, "204") == 0 || strcmp(status, "304") == 0;
}

const char *head_parse_response(struct head *head, char *text, size_t size, bool to_head_request)
{
    const char *problem = parse_fields(head, text, size);
    if (problem)
        return problem;
    if (!parse_status_line(head, text))
        return "the status line is not HTTP/1.1 CODE REASON";

    problem = parse_framing(head, HTTP_UNKNOWN_LENGTH);
    if (problem)
        return problem;

    if (to_head_request || status_has_no_body(head->status)) {
        head->length = HTTP_NO_BODY;
        head->chunked = false;
    }
    if (head->length == HTTP_UNKNOWN_LENGTH && !head->chunked)
        head->close = true;
    return NULL;
}

void head_write_fields(const struct head *head, struct buffer *out)
{
    for (size_t i = 0; i < head->count; i++)
        buffer_printf(out, "%s: %s\r\n", head->fields[i].name, head->fields[i].value);

    if (head->length >= 0)
        buffer_printf(out, "Content-Length: %" PRId64 "\r\n", head->length);
    else if (head->chunked)
        buffer_append_text(out, "Transfer-Encoding: chunked\r\n");
    buffer_append_text(out, "\r\n");
}

static void append_string(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

void head_encode(const struct head *head, struct buffer *out)
{
    buffer_printf(out, "%" PRId64 "%c", head->length, '\0');
    append_string(out, head->method);
    append_string(out, head->target);

    for (size_t i = 0; i < head->count; i++) {
        append_string(out, head->fields[i].name);
        append_string(out, head->fields[i].value);
    }
}

/* The list is empty, or ends in a NUL. */
static bool decode_fields(struct head *head, struct piece list)
{
    *head = (struct head){0};

    while (list.size) {
        const char *name = piece_take_string(&list);
        const char *value = piece_take_string(&list);
        if (!value || add_checked(head, name, value))
            return false;
    }
    return true;
}

bool head_decode(struct head *head, const char *payload, size_t size)
{
    if (!size || payload[size - 1])
        return false;

    struct piece rest = {payload, size};
    const char *length = piece_take_string(&rest);
    const char *word = piece_take_string(&rest);
    const char *text = piece_take_string(&rest);
    if (!text)
        return false;

    if (!decode_fields(head, rest))
        return false;
    if (!set_first_line(head, word, text))
        return false;

    head->length = strtoll(length, NULL, 10);
    return is_made_of(length, DIGITS, LENGTH_DIGITS_MAX) || strcmp(length, "-1") == 0 ||
           strcmp(length, "-2") == 0;
}

struct headers head_headers(const struct head *head)
{
    return (struct headers){head->fields, head->count};
}

const char *head_find(const struct head *head, const char *name)
{
    return headers_find(head_headers(head), name);
}

static bool list_has(const char *list, const char *word)
{
    for (const char *at = list; *at; at += strspn(at, LIST_SEPARATORS)) {
        size_t size = strcspn(at, LIST_SEPARATORS);
        if (size == strlen(word) && strncasecmp(at, word, size) == 0)
            return true;
        at += size;
    }
    return false;
}

bool head_lists(const struct head *head, const char *name, const char *word)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0 && list_has(head->fields[i].value, word))
            return true;
    return false;
}

void head_add(struct head *head, const char *name, const char *value)
{
    assert(head->count < ARRAY_COUNT(head->fields));
    head->fields[head->count++] = (struct header){name, value};
}

bool head_remove(struct head *head, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++)
        if (!header_name_resembles(head->fields[i].name, name))
            head->fields[kept++] = head->fields[i];

    bool removed = kept < head->count;
    head->count = kept;
    return removed;
}

static void remove_fields_that_connection_names(struct head *head)
{
    bool named[ARRAY_COUNT(head->fields)];
    for (size_t i = 0; i < head->count; i++)
        named[i] = head_lists(head, "Connection", head->fields[i].name);

    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++)
        if (!named[i])
            head->fields[kept++] = head->fields[i];
    head->count = kept;
}

void head_remove_hop_fields(struct head *head)
{
    static const char *const names[] = {
        "Connection", "Keep-Alive", "Proxy-Connection",  "Proxy-Authorization", "TE",
        "Trailer",    "Upgrade",    "Transfer-Encoding", "HTTP2-Settings",      "Expect",
    };

    if (head_find(head, "Connection"))
        remove_fields_that_connection_names(head);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        head_remove(head, names[i]);
}

size_t head_size(const struct head *head)
{
    size_t size = strlen(head->method) + strlen(head->target) + strlen("  HTTP/1.1\r\n\r\n");
    for (size_t i = 0; i < head->count; i++)
        size += strlen(head->fields[i].name) + strlen(head->fields[i].value) + strlen(": \r\n");
    return size;
}
