#include "policy/fields.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "policy/parameters.h"
#include "policy/target.h"

#define ESCAPED_SIZE 6          /* of one byte: quoted and percent-encoded, or as \u0000 */
#define STEP_SIZE    (16 * KIB) /* of a whole body, searched at a time */

static bool has_ascii_charset(const char *type)
{
    for (const char *at = strcasestr(type, "charset"); at; at = strcasestr(at, "charset")) {
        at += strlen("charset");
        at += strspn(at, "=\"");
        if (strncasecmp(at, "utf-8", 5) != 0 && strncasecmp(at, "iso-8859-", 9) != 0 &&
            strncasecmp(at, "us-ascii", 8) != 0)
            return false;
    }
    return true;
}

/*
 * Finds as much of the start of the boundary as every parser agrees on. False unless the type is
 * beyond doubt a multipart form.
 */
static bool find_delimiter(const char *type, char *delimiter, size_t room)
{
    static const char start[] = "multipart/form-data;", key[] = "boundary=";
    if (strncasecmp(type, start, strlen(start)) != 0 || strcasestr(type, "urlencoded"))
        return false;

    const char *boundary = strcasestr(type, "boundary");
    if (!boundary || strncasecmp(boundary, key, strlen(key)) != 0 || strcasestr(boundary + 1, key))
        return false;
    boundary += strlen(key);
    if (*boundary == '"')
        boundary++;

    int size = (int)strcspn(boundary, "\"\\;,% \t");
    snprintf(delimiter, room, "--%.*s", size, boundary);
    return size > 0;
}

/* Frameworks take a body with no type for a form. */
static bool may_be_form(const char *type)
{
    if (!type || !*type || type == header_repeated)
        return true;
    return strcasestr(type, "multipart/") || strcasestr(type, "form");
}

struct body_type body_type_of(struct headers headers)
{
    const char *text = headers_find(headers, "Content-Type");
    struct body_type type = {
        .kind = BODY_KIND_OPAQUE,
        .plain = text != header_repeated && !headers_find(headers, "Content-Encoding") &&
                 (!text || has_ascii_charset(text)),
    };

    if (text && find_delimiter(text, type.delimiter, sizeof type.delimiter))
        type.kind = BODY_KIND_MULTIPART;
    else if (may_be_form(text))
        type.kind = BODY_KIND_FORM;
    else if (strcasestr(text, "/json") || strcasestr(text, "+json"))
        type.kind = BODY_KIND_JSON;
    return type;
}

/* How many bytes any of the names can take, with a byte on each side. */
static size_t longest_spelling(const char *const *names)
{
    size_t longest = 0;
    for (; *names; names++)
        longest = MAX(longest, strlen(*names));
    return ESCAPED_SIZE * (longest + 2);
}

/* Whether the name follows the byte at `before`, and something that ends a name follows it. */
static bool name_follows(const char *before, const char *end, const char *name)
{
    const char *after = parameter_skip_name(before + 1, name);
    if (!after || after >= end)
        return false;
    return strchr("&;\"'=[]\r\n", *after) || (*before == '=' && isblank((unsigned char)*after));
}

/* Looks for a name between any two bytes that could delimit one, in a pair or in a header. */
static const char *search_text(struct field_search *search, const char *bytes, size_t size)
{
    struct buffer *window = &search->window;
    if (!window->size)
        buffer_append_text(window, "&");
    buffer_append(window, bytes, size);

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append(&text, window->data, window->size);
    buffer_consume(window, window->size - MIN(window->size, longest_spelling(search->names)));

    const char *end = text.data + percent_decode(text.data, text.size);
    for (const char *at = text.data; at < end; at++) {
        if (isalnum((unsigned char)*at) || !strchr("&;+ \t\"'=:[]", *at))
            continue;
        for (const char *const *name = search->names; *name; name++)
            if (name_follows(at, end, *name))
                return *name;
    }
    return NULL;
}

static bool recently_saw(const struct field_search *search, const char *text, size_t size)
{
    const char *end = search->multipart.recent + sizeof search->multipart.recent;
    return end[-1] == text[size - 1] && memcmp(end - size, text, size) == 0;
}

/*
 * Headers are taken to begin after the delimiter wherever it stands, and to end at the first empty
 * line that follows a colon. No parser begins them sooner or ends them later.
 */
static void advance_multipart(struct field_search *search, char byte, size_t delimiter_size)
{
    char *recent = search->multipart.recent;
    memmove(recent, recent + 1, sizeof search->multipart.recent - 1);
    recent[sizeof search->multipart.recent - 1] = byte;

    if (recently_saw(search, search->type.delimiter, delimiter_size))
        search->multipart.place = PART_DELIMITED;
    else if (search->multipart.place == PART_DELIMITED && byte == ':')
        search->multipart.place = PART_HEADERS;
    else if (search->multipart.place == PART_HEADERS && recently_saw(search, "\r\n\r\n", 4))
        search->multipart.place = PART_CONTENT;
}

/* Searches all but the content of the parts, where a file may hold any text. */
static const char *search_multipart(struct field_search *search, const char *bytes, size_t size)
{
    size_t delimiter_size = strlen(search->type.delimiter);
    CLEANUP(buffer_free) struct buffer headers = {0};

    for (size_t i = 0; i < size; i++) {
        if (search->multipart.place != PART_CONTENT)
            buffer_append(&headers, &bytes[i], 1);
        advance_multipart(search, bytes[i], delimiter_size);
    }
    return search_text(search, headers.data, headers.size);
}

/* The window holds a member's name, with its quotation marks. */
static const char *match_member(const struct field_search *search)
{
    json_auto_t *key = json_loadb(search->window.data, search->window.size, JSON_DECODE_ANY, NULL);
    if (!json_is_string(key))
        return NULL;

    for (const char *const *name = search->names; *name; name++)
        if (strcasecmp(json_string_value(key), *name) == 0)
            return *name;
    return NULL;
}

static void advance_json(struct field_search *search, char byte)
{
    switch (search->json.place) {
    case JSON_AFTER_BACKSLASH:
        search->json.place = JSON_IN_STRING;
        break;
    case JSON_IN_STRING:
        if (byte == '\\')
            search->json.place = JSON_AFTER_BACKSLASH;
        else if (byte == '"')
            search->json.place = JSON_OUTSIDE;
        break;
    case JSON_OUTSIDE:
        if (byte == '"')
            search->json.place = JSON_IN_STRING;
        else if (byte == '{' || byte == '[')
            search->json.depth++;
        else if (byte == '}' || byte == ']')
            search->json.depth--;
        break;
    }
}

/* Only the members of the outermost object become parameters. */
static const char *search_json(struct field_search *search, const char *bytes, size_t size)
{
    size_t longest = longest_spelling(search->names);
    struct buffer *string = &search->window;

    for (size_t i = 0; i < size; i++) {
        bool outside = search->json.place == JSON_OUTSIDE;
        if (outside && bytes[i] == ':' && search->json.depth == 1 && string->size) {
            const char *found = match_member(search);
            if (found)
                return found;
            string->size = 0;
        }

        if (outside && bytes[i] == '"')
            string->size = 0;
        if ((!outside || bytes[i] == '"') && search->json.depth == 1 && string->size < longest)
            buffer_append(string, &bytes[i], 1);
        advance_json(search, bytes[i]);
    }
    return NULL;
}

const char *field_search_feed(struct field_search *search, const char *bytes, size_t size)
{
    switch (search->type.kind) {
    case BODY_KIND_FORM:
        return search_text(search, bytes, size);
    case BODY_KIND_MULTIPART:
        return search_multipart(search, bytes, size);
    case BODY_KIND_JSON:
        return search_json(search, bytes, size);
    case BODY_KIND_OPAQUE:
        break;
    }
    return NULL;
}

void field_search_free(struct field_search *search)
{
    buffer_free(&search->window);
}

bool body_names(const struct body_type *type, const struct buffer *body, const char *name)
{
    const char *const names[] = {name, NULL};
    CLEANUP(field_search_free) struct field_search search = {.type = *type, .names = names};

    for (size_t at = 0; at < body->size; at += STEP_SIZE)
        if (field_search_feed(&search, body->data + at, MIN(body->size - at, STEP_SIZE)))
            return true;

    /* The body may end in a name with no value. */
    return field_search_feed(&search, "&", 1) != NULL;
}
