#include "policy/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* No checked target decodes to a control character, so two of those can stand in as marks. */
#define SEPARATOR '\1'
#define STAR      '\2'
#define ANY_ONE   "\2"
#define ANY_MANY  "\2\2"

static bool is_escape(const char *text, size_t left)
{
    return left >= 3 && text[0] == '%' && isxdigit((unsigned char)text[1]) &&
           isxdigit((unsigned char)text[2]);
}

size_t percent_decode(char *text, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        if (is_escape(text + i, size - i)) {
            c = (char)strtol((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        text[kept++] = c;
    }
    return kept;
}

static void replace(struct path *path, char from, char to)
{
    for (size_t i = 0; i < path->size; i++)
        if (path->text[i] == from)
            path->text[i] = to;
}

/* Drops from each `first` up to the next `until`. */
static void drop(struct path *path, char first, char until)
{
    size_t kept = 0;
    bool dropping = false;
    for (size_t i = 0; i < path->size; i++) {
        char c = path->text[i];
        dropping = c == first || (dropping && c != until);
        if (!dropping)
            path->text[kept++] = c;
    }
    path->size = kept;
}

static void end_segments(struct path *path)
{
    size_t kept = 0;
    path->text[path->size] = SEPARATOR;
    for (size_t i = 0; i <= path->size; i++) {
        if (path->text[i] != SEPARATOR)
            path->text[kept++] = path->text[i];
        else if (kept && path->text[kept - 1])
            path->text[kept++] = '\0';
    }
    path->size = kept;
}

void path_read(struct path *path, const char *target, unsigned reading, bool pattern)
{
    path->size = strcspn(target, "?");
    memcpy(path->text, target, path->size);
    replace(path, '/', SEPARATOR);
    if (pattern)
        replace(path, '*', STAR);
    if (reading & READING_DROP_RAW_PARAMETERS)
        drop(path, ';', SEPARATOR);
    path->size = percent_decode(path->text, path->size);
    if (reading & READING_DECODE_TWICE)
        path->size = percent_decode(path->text, path->size);
    if (reading & READING_SPLIT_DECODED)
        replace(path, '/', SEPARATOR);
    if (reading & READING_SPLIT_BACKSLASH)
        replace(path, '\\', SEPARATOR);
    if (reading & READING_DROP_PARAMETERS)
        drop(path, ';', SEPARATOR);
    if (reading & READING_END_AT_DECODED_QUERY) {
        drop(path, '?', '\0');
        drop(path, '#', '\0');
    }
    end_segments(path);
}

unsigned target_reading_step(const char *target)
{
    /* A plain target reads one way, but the patterns that it meets may not. */
    return strcspn(target, "%;\\?") == strcspn(target, "?") ? READING_ALL : 1;
}

static const char *next(const char *segment)
{
    return segment + strlen(segment) + 1;
}

/* Looks at the path as the most eager server would, which finds all that any other could. */
static const char *check_decoded(const char *target, size_t size)
{
    struct path path;
    memcpy(path.text, target, size);
    path.size = percent_decode(path.text, size);
    if (!text_is_utf8(path.text, path.size))
        return "the path is not UTF-8 once decoded";
    path.size = percent_decode(path.text, path.size);
    for (size_t i = 0; i < path.size; i++)
        if (iscntrl((unsigned char)path.text[i]))
            return "the path has an encoded control character";

    unsigned reading = READING_DECODE_TWICE | READING_SPLIT_DECODED | READING_SPLIT_BACKSLASH;
    path_read(&path, target, reading, false);
    size_t count = 0;
    for (const char *at = path.text; at < path.text + path.size; at = next(at)) {
        if (at[0] == '.' && strchr(";?#", at[strspn(at, ". ")]))
            return "the path has a dot segment";
        if (++count > TARGET_SEGMENTS_MAX)
            return "the path has more than 256 segments";
    }
    return NULL;
}

const char *target_check(const char *target)
{
    if (target[0] != '/')
        return "the path must begin with /";
    if (strlen(target) > TARGET_SIZE_MAX)
        return "the path and query are longer than 16 KiB";
    for (const char *at = target; *at; at++)
        if (!isgraph((unsigned char)*at) || *at == '#')
            return "spaces, # and bytes beyond ASCII must be percent-encoded";
    size_t size = strcspn(target, "?");
    if (memmem(target, size, "//", 2))
        return "the path has a doubled slash";
    for (size_t i = 0; i < size; i++)
        if (target[i] == '%' && !is_escape(target + i, size - i))
            return "the path has a % that begins no escape";
    return check_decoded(target, size);
}

static bool segment_matches(const char *pattern, const char *segment, bool fold_case)
{
    return strcmp(pattern, ANY_ONE) == 0 ? strcmp(segment, ANY_MANY) != 0
                                         : (fold_case ? strcasecmp : strcmp)(pattern, segment) == 0;
}

/* On a mismatch the latest "**" takes one more segment. Earlier ones never need to. */
bool path_matches(const struct path *pattern, const struct path *path, bool fold_case)
{
    const char *wanted = pattern->text, *wanted_end = wanted + pattern->size;
    const char *given = path->text, *given_end = given + path->size;
    const char *retry_wanted = NULL, *retry_given = NULL;
    for (;;) {
        if (wanted < wanted_end && strcmp(wanted, ANY_MANY) == 0) {
            retry_wanted = wanted = next(wanted);
            retry_given = given;
        } else if (given == given_end) {
            return wanted == wanted_end;
        } else if (wanted < wanted_end && segment_matches(wanted, given, fold_case)) {
            wanted = next(wanted);
            given = next(given);
        } else if (retry_wanted) {
            wanted = retry_wanted;
            given = retry_given = next(retry_given);
        } else {
            return false;
        }
    }
}

const char *target_query(const char *target)
{
    const char *mark = strchr(target, '?');
    return mark ? mark + 1 : "";
}

static void decode_form(struct buffer *out, const char *text, size_t size)
{
    out->size = 0;
    char *room = buffer_reserve(out, size);
    for (size_t i = 0; i < size; i++)
        room[i] = (char)(text[i] == '+' ? ' ' : text[i]);
    buffer_commit(out, percent_decode(room, size));
}

bool query_next(const char **query, const char *separators, struct parameter *parameter)
{
    const char *text = *query + strspn(*query, separators);
    size_t size = strcspn(text, separators);
    if (!size) {
        buffer_free(&parameter->name);
        buffer_free(&parameter->value);
        return false;
    }
    const char *equals = memchr(text, '=', size);
    size_t name_size = equals ? (size_t)(equals - text) : size;
    size_t value_start = MIN(name_size + 1, size);
    decode_form(&parameter->name, text, name_size);
    decode_form(&parameter->value, text + value_start, size - value_start);
    *query = text + size;
    return true;
}

/*
 * Returns what follows the name, or NULL. Some servers fold case, PHP reads some punctuation as
 * "_", and in a multipart form a backslash quotes the next character.
 */
static const char *skip_name(const char *given, const char *name)
{
    for (const char *wanted = name; *wanted; given++, wanted++) {
        given += *given == '\\';
        bool alike = *wanted == '_' && *given && strchr(wanted == name ? "." : ". +[", *given);
        if (!alike && tolower((unsigned char)*given) != tolower((unsigned char)*wanted))
            return NULL;
    }
    return given;
}

/* Some servers read name[0], or even [name], as name. */
bool parameter_resembles(const struct parameter *parameter, const char *name)
{
    const char *given = parameter->name.data;
    const char *rest = skip_name(given + strspn(given, " []"), name + strspn(name, " []"));
    return rest && strchr("[]", *rest);
}

bool query_mentions(const char *query, const char *name)
{
    bool found = false;
    for (struct parameter parameter = {0}; query_next(&query, "&;", &parameter);)
        found |= parameter_resembles(&parameter, name);
    return found;
}

bool form_names(struct buffer *window, const char *name, const char *bytes, size_t size)
{
    buffer_append_text(window, window->size ? "" : "&");
    buffer_append(window, bytes, size);
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append(&text, window->data, window->size);
    /* Enough for the name and a byte on each side, if each is quoted and then percent-encoded. */
    buffer_consume(window, window->size - MIN(window->size, 6 * (strlen(name) + 2)));

    const char *end = text.data + percent_decode(text.data, text.size);
    bool found = false;
    for (const char *at = text.data; at < end && !found; at++) {
        const char *rest = strchr("&;+ \t\"'=:[]", *at) ? skip_name(at + 1, name) : NULL;
        found = rest && rest < end &&
                (strchr("&;\"'=[]\r\n", *rest) || (*at == '=' && isblank((unsigned char)*rest)));
    }
    return found;
}

bool body_names(const struct buffer *body, const char *name)
{
    CLEANUP(buffer_free) struct buffer window = {0};
    bool found = false;
    for (size_t at = 0; at < body->size && !found; at += TARGET_SIZE_MAX)
        found = form_names(&window, name, body->data + at, MIN(body->size - at, TARGET_SIZE_MAX));
    return found || form_names(&window, name, "&", 1);
}
