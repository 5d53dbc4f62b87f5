#include "net/http.h"

#include <argz.h>
#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define DIGITS "0123456789"
/* RFC 9110 §5.6.2 */
#define TOKEN DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ!#$%&'*+-.^_`|~"

const char head_repeated[] = "\n";

/* Whether the text has from 1 to `most` characters, all from the set. */
static bool is_made_of(const char *text, const char *set, size_t most)
{
    size_t size = strspn(text, set);
    return size && size <= most && !text[size];
}

/* Whether the bytes may stand in a line (RFC 9110 §5.5). */
static bool is_text(const char *bytes, size_t size)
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
    return is_made_of(word, TOKEN, HEAD_METHOD_MAX) && is_text(text, strlen(text));
}

static bool parse_length(const char *text, int64_t *length)
{
    *length = strtoll(text, NULL, 10);
    return is_made_of(text, DIGITS, 18);
}

size_t head_measure(const char *bytes, size_t size)
{
    /* What cannot become a head ends at once, for the parser to refuse. */
    if (size && !isalpha((unsigned char)bytes[0]))
        return 1;
    const char *end = bytes + size;
    for (const char *at = bytes; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        if (at[-1] != '\r' || at[-2] == '\n')
            return (size_t)(at + 1 - bytes);
    return 0;
}

/* Ends the text at the separator, and returns what follows it, or NULL. */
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
        text[--size] = '\0';
    return text + strspn(text, " \t");
}

static const char *add_checked(struct head *head, const char *name, const char *value)
{
    if (!is_made_of(name, TOKEN, SIZE_MAX))
        return "a header is folded, or has a bad name";
    if (!is_text(value, strlen(value)))
        return "a header has a control character";
    if (head->count == HEAD_FIELDS_MAX)
        return "there are more than 256 headers";
    head_add(head, name, value);
    return NULL;
}

/* Leaves the first line in `text`. */
static const char *parse_fields(struct head *head, char *text, size_t size)
{
    *head = (struct head){0};
    if (size < 4 || memcmp(text + size - 4, "\r\n\r\n", 4) != 0 || memchr(text, '\0', size))
        return "this is not HTTP, or a line does not end in CR LF";
    text[size - 2] = '\0';
    for (char *line = cut(text, "\r\n"), *next; (next = cut(line, "\r\n")); line = next) {
        char *value = cut(line, ":");
        const char *problem =
            value ? add_checked(head, line, trim(value)) : "a header is folded, or has no colon";
        if (problem)
            return problem;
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
    if ((length && coding) || length == head_repeated || coding == head_repeated)
        return "the length of the body is given in more than one way";
    if (coding && (head->old || strcasecmp(coding, "chunked") != 0))
        return "the only transfer coding is chunked, in HTTP/1.1";
    head->chunked = coding != NULL;
    head->length = coding ? HTTP_UNKNOWN_LENGTH : otherwise;
    return !length || parse_length(length, &head->length) ? NULL : "Content-Length is not a number";
}

const char *head_parse_request(struct head *head, char *text, size_t size)
{
    const char *problem = parse_fields(head, text, size);
    if (problem)
        return problem;
    char *target = cut(text, " "), *version = cut(target, " ");
    if (!version || !*target || !set_first_line(head, text, target) ||
        !parse_version(head, version))
        return "the request line is not METHOD TARGET HTTP/1.1";
    if (!head->old && !head_find(head, "Host"))
        return "there is no Host header";
    return parse_framing(head, HTTP_NO_BODY);
}

const char *head_parse_response(struct head *head, char *text, size_t size, bool to_head_request)
{
    const char *problem = parse_fields(head, text, size);
    if (problem)
        return problem;
    char *status = cut(text, " "), *reason = cut(status, " ");
    if (!status || !parse_version(head, text) || strlen(status) != 3 ||
        strspn(status, DIGITS) != 3 || status[0] == '0' ||
        !set_first_line(head, status, reason ?: ""))
        return "the status line is not HTTP/1.1 CODE REASON";
    problem = parse_framing(head, HTTP_UNKNOWN_LENGTH);
    if (to_head_request || status[0] == '1' || !strcmp(status, "204") || !strcmp(status, "304")) {
        head->length = HTTP_NO_BODY;
        head->chunked = false;
    }
    head->close |= head->length == HTTP_UNKNOWN_LENGTH && !head->chunked;
    return problem;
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

void head_encode(const struct head *head, struct buffer *out)
{
    buffer_printf(out, "%" PRId64 "%c%s%c%s%c", head->length, 0, head->method, 0, head->target, 0);
    for (size_t i = 0; i < head->count; i++)
        buffer_printf(out, "%s%c%s%c", head->fields[i].name, 0, head->fields[i].value, 0);
}

bool head_decode(struct head *head, const char *payload, size_t size)
{
    *head = (struct head){0};
    if (!size || payload[size - 1] || argz_count(payload, size) % 2 == 0)
        return false;
    /* An odd number of strings: after the length they come in pairs. */
    for (const char *at = payload, *name; (name = argz_next(payload, size, at));) {
        at = argz_next(payload, size, name);
        if (head->method ? add_checked(head, name, at) != NULL : !set_first_line(head, name, at))
            return false;
    }
    bool unsized = strcmp(payload, "-1") == 0 || strcmp(payload, "-2") == 0;
    return (parse_length(payload, &head->length) || unsized) && head->method;
}

const char *head_find(const struct head *head, const char *name)
{
    const char *value = NULL;
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0)
            value = value ? head_repeated : head->fields[i].value;
    return value;
}

bool head_lists(const struct head *head, const char *name, const char *word)
{
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) != 0)
            continue;
        for (const char *at = head->fields[i].value; *(at += strspn(at, ", \t"));) {
            size_t size = strcspn(at, ", \t");
            if (size == strlen(word) && strncasecmp(at, word, size) == 0)
                return true;
            at += size;
        }
    }
    return false;
}

void head_add(struct head *head, const char *name, const char *value)
{
    assert(head->count < ARRAY_COUNT(head->fields));
    head->fields[head->count++] = (struct field){name, value};
}

static int fold(char c)
{
    return ispunct((unsigned char)c) ? '-' : tolower((unsigned char)c);
}

bool head_remove(struct head *head, const char *name)
{
    size_t count = head->count;
    head->count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *a = head->fields[i].name, *b = name;
        for (; *a && fold(*a) == fold(*b); a++)
            b++;
        if (*a || *b)
            head->fields[head->count++] = head->fields[i];
    }
    return head->count < count;
}

void head_remove_hop_fields(struct head *head)
{
    static const char *const names[] = {
        "Connection", "Keep-Alive", "Proxy-Connection",  "Proxy-Authorization", "TE",
        "Trailer",    "Upgrade",    "Transfer-Encoding", "HTTP2-Settings",      "Expect"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        head_remove(head, names[i]);
}

struct body body_begin(const struct head *head)
{
    if (head->chunked)
        return (struct body){BODY_SIZE, .chunked = true};
    if (head->length > 0)
        return (struct body){BODY_DATA, .left = (uint64_t)head->length};
    return (struct body){.state = head->length == HTTP_UNKNOWN_LENGTH ? BODY_TO_END : BODY_DONE};
}

/* The line ends in a line feed. */
static const char *decode_line(struct body *body, struct piece line)
{
    if (line.size < 2 || line.data[line.size - 2] != '\r')
        return "a line of a chunked body does not end in CR LF";
    size_t size = line.size - 2;
    if (!is_text(line.data, size))
        return "a line of a chunked body has a control character";

    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_SIZE;
        return size ? "a chunk is longer than it says" : NULL;
    }
    if (body->state == BODY_TRAILER) {
        body->state = size ? BODY_TRAILER : BODY_DONE;
        return NULL;
    }
    size_t digits = 0;
    while (isxdigit((unsigned char)line.data[digits]))
        digits++;
    if (!digits || digits > 16 || (digits < size && line.data[digits] != ';'))
        return "the size of a chunk is not a hexadecimal number";
    body->left = strtoull(line.data, NULL, 16);
    body->state = body->left ? BODY_DATA : BODY_TRAILER;
    return NULL;
}

const char *body_decode(struct body *body, struct piece *input, struct piece *data)
{
    *data = (struct piece){input->data, 0};
    while (body->state != BODY_TO_END && body->state != BODY_DATA) {
        if (body->state == BODY_DONE)
            return NULL;
        const char *end = memchr(input->data, '\n', MIN(input->size, BODY_LINE_MAX));
        if (!end)
            return input->size < BODY_LINE_MAX ? NULL : "a line of a chunked body is too long";
        const char *problem = decode_line(body, piece_take(input, (size_t)(end + 1 - input->data)));
        if (problem)
            return problem;
    }
    *data = piece_take(input, body->state == BODY_TO_END ? SIZE_MAX : body->left);
    if (body->state == BODY_DATA && !(body->left -= data->size))
        body->state = body->chunked ? BODY_CHUNK_END : BODY_DONE;
    return NULL;
}

void body_append(struct buffer *out, struct piece data, bool chunked)
{
    if (chunked)
        buffer_printf(out, "%zx\r\n", data.size);
    buffer_append(out, data.data, data.size);
    buffer_append_text(out, chunked ? "\r\n" : "");
}
