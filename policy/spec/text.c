#include "policy/spec/text.h"

#include <iconv.h>
#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define UTF8_BOM      "\xef\xbb\xbf"
#define ESCAPE_LENGTH 6 /* of "\uXXXX" */

static bool starts_with(const char *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

/* Windows PowerShell writes UTF-16 by default. */
static bool from_utf16(const char *bytes, size_t size, struct buffer *out)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;

    size_t room = 2 * size;
    char *in = (char *)bytes;
    char *start = buffer_reserve(out, room);
    char *end = start;
    size_t result = iconv(converter, &in, &size, &end, &room);

    buffer_commit(out, (size_t)(end - start));
    iconv_close(converter);
    return result != (size_t)-1;
}

struct place spec_text_place(const struct buffer *text, size_t offset)
{
    const char *end = text->data + MIN(offset, text->size);
    struct place place = {1, 1};

    for (const char *at = text->data; at < end; at++) {
        bool ends_line = *at == '\n' || (*at == '\r' && at[1] != '\n');
        bool continues_character = (*at & 0xc0) == 0x80;

        if (ends_line)
            place = (struct place){place.line + 1, 1};
        else if (!continues_character)
            place.column++;
    }
    return place;
}

/* Looks in one line, less its indentation. Returns where the stray is, having said what it is. */
static const char *find_stray_in(const char *line, size_t size, struct error *error)
{
    static const struct {
        const char *mark;
        bool only_at_start;
        const char *message;
    } strays[] = {
        {"```", true, "a Markdown fence: remove it, and the one at the end"},
        {"//", true, "a comment starts with #, not //"},
        {"\u00a0", true, "a no-break space: retype it as a plain space"},
        {":\u00a0", false, "a no-break space after the colon: retype it as a plain space"},
    };

    if (*line == '#')
        return NULL;

    for (size_t i = 0; i < ARRAY_COUNT(strays); i++) {
        const char *found = memmem(line, size, strays[i].mark, strlen(strays[i].mark));

        if (found && (found == line || !strays[i].only_at_start)) {
            error_set(error, false, "%s", strays[i].message);
            return found;
        }
    }
    return NULL;
}

bool spec_text_find_stray(const struct buffer *text, struct place *where, struct error *error)
{
    const char *line = text->data;

    for (unsigned number = 1; number <= where->line; number++) {
        line += strspn(line, " \t");
        size_t size = strcspn(line, "\n");

        const char *stray = find_stray_in(line, size, error);
        if (stray) {
            *where = spec_text_place(text, (size_t)(stray - text->data));
            return true;
        }

        if (line[size] == '\0')
            break;
        line += size + 1;
    }
    return false;
}

/* A file with no LF at all has lines that end in CR, and editors show them so. */
static bool is_hidden_break(const char *at, size_t left, bool has_line_feeds)
{
    static const char *const breaks[] = {"\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};

    if (*at == '\r')
        return has_line_feeds && left > 1 && at[1] != '\r' && at[1] != '\n';

    for (size_t i = 0; i < ARRAY_COUNT(breaks); i++) {
        if (starts_with(at, left, breaks[i]))
            return true;
    }
    return false;
}

/*
 * libyaml starts a new line at these, and editors do not: a key could hide at the end of what a
 * reviewer takes for a comment.
 */
static bool check_for_hidden_breaks(const struct buffer *text, struct place *where,
                                    struct error *error)
{
    bool has_line_feeds = memchr(text->data, '\n', text->size) != NULL;

    for (size_t at = 0; at < text->size; at++) {
        if (is_hidden_break(text->data + at, text->size - at, has_line_feeds)) {
            *where = spec_text_place(text, at);
            return fail(error, "an invisible line break: remove it, or write it as an escape "
                               "inside double quotes");
        }
    }
    return true;
}

/* The code unit of a "\uXXXX" escape in valid JSON, or 0 if there is none here. */
static unsigned long code_unit_at(const char *at)
{
    if (at[0] != '\\' || at[1] != 'u')
        return 0;

    char digits[5] = {at[2], at[3], at[4], at[5]};
    return strtoul(digits, NULL, 16);
}

/* Appends what valid JSON has here, as YAML. Returns how many bytes that took of the JSON. */
static size_t append_as_yaml(struct buffer *yaml, const char *at)
{
    unsigned long high = code_unit_at(at);

    /* RFC 8259 §7: a character past U+FFFF is escaped as two surrogates. */
    if (high >= 0xd800 && high < 0xdc00) {
        unsigned long low = code_unit_at(at + ESCAPE_LENGTH);
        buffer_printf(yaml, "\\U%08lx", 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
        return 2UL * ESCAPE_LENGTH;
    }

    if (*at == '\\') {
        buffer_append(yaml, at, 2);
        return 2;
    }

    /* A tab in a JSON string is escaped, so this one is white space. */
    buffer_append(yaml, *at == '\t' ? " " : at, 1);
    return 1;
}

/* Two things in JSON are not YAML to libyaml: surrogate pairs, and tabs outside all brackets. */
static void rewrite_if_json(struct buffer *text)
{
    json_auto_t *json = json_loadb(text->data, text->size, 0, NULL);
    if (!json)
        return;

    struct buffer yaml = {0};
    const char *at = text->data;
    while (*at)
        at += append_as_yaml(&yaml, at);

    buffer_free(text);
    *text = yaml;
}

bool spec_text_prepare(const void *bytes, size_t size, struct buffer *out, struct place *where,
                       struct error *error)
{
    *where = (struct place){1, 1};

    bool is_utf16 = starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff");
    if (!is_utf16)
        buffer_append(out, bytes, size);
    else if (!from_utf16(bytes, size, out))
        return fail(error, "cannot read this as UTF-16: save it as UTF-8");

    if (starts_with(out->data, out->size, UTF8_BOM))
        buffer_consume(out, strlen(UTF8_BOM));

    if (strlen(out->data) != out->size) {
        *where = spec_text_place(out, strlen(out->data));
        return fail(error, "a NUL byte: a spec is YAML or JSON text, saved as UTF-8");
    }

    /* libyaml refuses what is not UTF-8, and says where. */
    if (text_is_utf8(out->data, out->size) && !check_for_hidden_breaks(out, where, error))
        return false;

    rewrite_if_json(out);
    return true;
}
