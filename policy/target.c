#include "policy/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* No checked target decodes to a control character, so some of those can stand in as marks. */
#define SEPARATOR '\1'
#define STAR      '\2'
#define EMPTY     '\3'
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
        char byte = text[i];
        if (is_escape(text + i, size - i)) {
            char digits[] = {text[i + 1], text[i + 2], '\0'};
            byte = (char)strtol(digits, NULL, 16);
            i += 2;
        }
        text[kept++] = byte;
    }
    return kept;
}

void percent_encode(struct buffer *out, const char *bytes, size_t size, const char *keep)
{
    buffer_append(out, "", 0);
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (isalnum(byte) || (byte && (strchr("-._~", byte) || strchr(keep, byte))))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}

const char *target_query(const char *target)
{
    const char *mark = strchr(target, '?');
    return mark ? mark + 1 : "";
}

/* Copies the path with its slashes marked, so that decoding can add none. */
static void copy_marked(struct path *path, const char *target, bool keep_empty)
{
    size_t size = strcspn(target, "? ");
    path->size = 0;
    for (size_t i = 0; i < size; i++) {
        bool slash = target[i] == '/';
        path->text[path->size++] = (char)(slash ? SEPARATOR : target[i]);
        if (slash && keep_empty && target[i + 1] == '/')
            path->text[path->size++] = EMPTY;
    }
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
        char byte = path->text[i];
        dropping = byte == first || (dropping && byte != until);
        if (!dropping)
            path->text[kept++] = byte;
    }
    path->size = kept;
}

/* Puts one NUL after each segment that has anything in it. */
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

static void apply_reading(struct path *path, unsigned reading)
{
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

void path_read(struct path *path, const char *target, unsigned reading)
{
    copy_marked(path, target, reading & READING_KEEP_EMPTY);
    apply_reading(path, reading);
}

void path_read_pattern(struct path *path, const char *pattern, unsigned reading)
{
    copy_marked(path, pattern, false);
    replace(path, '*', STAR);
    apply_reading(path, reading);
}

unsigned target_next_reading(const char *target, unsigned reading)
{
    size_t size = strcspn(target, "?");
    if (memmem(target, size, "//", 2) || reading == READING_ALL)
        return reading + 1;

    /* A plain path reads one way, but the patterns that it meets may not. */
    if (strcspn(target, "%;\\") >= size)
        return READING_ALL;

    reading++;
    if (reading & READING_KEEP_EMPTY)
        reading += READING_KEEP_EMPTY;
    return reading;
}

/* Takes the last segment off `size`, unless some server would see more or fewer than one there. */
static bool drop_last_segment(const char *path, size_t *size)
{
    const char *slash = memrchr(path, '/', *size);
    if (!slash)
        return false;

    size_t segment_size = *size - (size_t)(slash - path) - 1;
    if (!segment_size || strcspn(slash + 1, "%;\\") < segment_size)
        return false;
    *size = (size_t)(slash - path);
    return true;
}

void target_remove_dot_segments(char *target)
{
    if (target[0] != '/' || !strstr(target, "/."))
        return;

    CLEANUP(buffer_free) struct buffer plain = {0};
    const char *at = target;
    while (*at == '/') {
        size_t size = 1 + strcspn(at + 1, "/?");
        bool stays = size == 2 && at[1] == '.';
        bool climbs = size == 3 && at[1] == '.' && at[2] == '.';

        if (climbs && (!plain.size || !drop_last_segment(plain.data, &plain.size)))
            return;
        if (!stays && !climbs)
            buffer_append(&plain, at, size);
        else if (at[size] != '/')
            buffer_append_text(&plain, "/");
        at += size;
    }

    buffer_append_text(&plain, at);
    memcpy(target, plain.data, plain.size + 1);
}

static const char *next_segment(const char *segment)
{
    return segment + strlen(segment) + 1;
}

/* Careless decoders of UTF-8 take %C0%AE for a dot, and longer forms likewise. */
static bool has_overlong_character(const struct path *path)
{
    for (size_t i = 0; i + 1 < path->size; i++) {
        unsigned char lead = (unsigned char)path->text[i];
        unsigned char next = (unsigned char)path->text[i + 1];
        if (lead == 0xc0 || lead == 0xc1)
            return true;
        if ((lead == 0xe0 || lead == 0xf0 || lead == 0xf8 || lead == 0xfc) &&
            (next == 0x80 || next == 0x81))
            return true;
    }
    return false;
}

/* Windows drops the dots and spaces at the end of a name, so "..." and ".. " count too. */
static bool is_dot_segment(const char *segment)
{
    char after = segment[strspn(segment, ". ")];
    return segment[0] == '.' && (!after || after == ';' || after == '?' || after == '#');
}

/* Looks at the path as the most eager server would, which finds all that any other could. */
static const char *check_decoded(const char *target, size_t size)
{
    struct path path;
    memcpy(path.text, target, size);
    path.size = percent_decode(path.text, size);
    path.size = percent_decode(path.text, path.size);

    if (has_overlong_character(&path))
        return "the path has an overlong form of UTF-8";
    for (size_t i = 0; i < path.size; i++)
        if (iscntrl((unsigned char)path.text[i]))
            return "the path has an encoded control character";

    path_read(&path, target,
              READING_DECODE_TWICE | READING_SPLIT_DECODED | READING_SPLIT_BACKSLASH |
                  READING_KEEP_EMPTY);
    size_t count = 0;
    for (const char *at = path.text; at < path.text + path.size; at = next_segment(at)) {
        if (is_dot_segment(at))
            return "the path has a dot segment that servers read in different ways";
        count++;
    }
    return count > TARGET_SEGMENTS_MAX ? "the path has more than 256 segments" : NULL;
}

const char *target_check(const char *target)
{
    if (target[0] != '/')
        return "the path must begin with /";
    if (target[1] == '/')
        return "the path begins with //, so a server may take it for a host";
    if (strlen(target) > TARGET_SIZE_MAX)
        return "the path and query are longer than 16 KiB";

    for (const char *at = target; *at; at++)
        if (!isgraph((unsigned char)*at) || *at == '#')
            return "spaces, # and bytes beyond ASCII must be percent-encoded";

    size_t size = strcspn(target, "?");
    for (size_t i = 0; i < size; i++)
        if (target[i] == '%' && !is_escape(target + i, size - i))
            return "the path has a % that begins no escape";

    return check_decoded(target, size);
}

static bool segment_matches(const char *pattern, const char *segment, bool fold_case)
{
    if (strcmp(pattern, ANY_ONE) == 0)
        return strcmp(segment, ANY_MANY) != 0;
    if (fold_case)
        return strcasecmp(pattern, segment) == 0;
    return strcmp(pattern, segment) == 0;
}

/* On a mismatch the latest "**" takes one more segment. Earlier ones never need to. */
bool path_matches(const struct path *pattern, const struct path *path, bool fold_case)
{
    const char *wanted = pattern->text;
    const char *wanted_end = wanted + pattern->size;
    const char *given = path->text;
    const char *given_end = given + path->size;
    const char *retry_wanted = NULL;
    const char *retry_given = NULL;

    for (;;) {
        if (wanted < wanted_end && strcmp(wanted, ANY_MANY) == 0) {
            wanted = next_segment(wanted);
            retry_wanted = wanted;
            retry_given = given;
        } else if (given == given_end) {
            return wanted == wanted_end;
        } else if (wanted < wanted_end && segment_matches(wanted, given, fold_case)) {
            wanted = next_segment(wanted);
            given = next_segment(given);
        } else if (retry_wanted) {
            retry_given = next_segment(retry_given);
            wanted = retry_wanted;
            given = retry_given;
        } else {
            return false;
        }
    }
}
