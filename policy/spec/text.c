#include "policy/spec/text.h"

#include <iconv.h>
#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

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
    char *in = (char *)bytes, *start = buffer_reserve(out, room), *end = start;
    bool converted = iconv(converter, &in, &size, &end, &room) != (size_t)-1;
    buffer_commit(out, (size_t)(end - start));
    iconv_close(converter);
    return converted;
}

struct place spec_text_place(const struct buffer *text, size_t offset)
{
    struct place place = {1, 1};
    for (const char *at = text->data; at < text->data + MIN(offset, text->size); at++) {
        if (*at == '\n' || (*at == '\r' && at[1] != '\n'))
            place = (struct place){place.line + 1, 1};
        else if ((*at & 0xc0) != 0x80)
            place.column++;
    }
    return place;
}

bool spec_text_find_stray(const struct buffer *text, struct place *where, struct error *error)
{
    static const struct {
        const char *mark;
        bool starts_line;
        const char *message;
    } strays[] = {
        {"```", true, "a Markdown fence: remove it, and the one at the end"},
        {"//", true, "a comment starts with #, not //"},
        {"\u00a0", true, "a no-break space: retype it as a plain space"},
        {":\u00a0", false, "a no-break space after the colon: retype it as a plain space"},
    };
    const char *line = text->data;
    for (unsigned number = 1; *line && number <= where->line; number++) {
        line += strspn(line, " \t");
        const char *end = strchrnul(line, '\n');
        for (size_t i = 0; i < ARRAY_COUNT(strays); i++) {
            const char *mark = strays[i].mark;
            const char *found = memmem(line, (size_t)(end - line), mark, strlen(mark));
            if (found && *line != '#' && (found == line || !strays[i].starts_line)) {
                *where = spec_text_place(text, (size_t)(found - text->data));
                error_set(error, false, "%s", strays[i].message);
                return true;
            }
        }
        line = end + (*end != '\0');
    }
    return false;
}

/*
 * libyaml starts a new line at these, and editors do not: a key could hide at the end of what a
 * reviewer takes for a comment.
 */
static bool refuse_hidden_breaks(const struct buffer *text, struct place *where,
                                 struct error *error)
{
    static const char *const breaks[] = {"\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    bool has_lines = memchr(text->data, '\n', text->size);
    for (size_t at = 0; at < text->size; at++) {
        bool hidden = has_lines && text->data[at] == '\r' &&
                      !strchr("\r\n", text->data[at + 1]); /* strchr finds the NUL too */
        for (size_t i = 0; i < ARRAY_COUNT(breaks); i++)
            hidden = hidden || starts_with(text->data + at, text->size - at, breaks[i]);
        if (hidden) {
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

/* Two things in JSON are not YAML to libyaml: surrogate pairs, and tabs outside all brackets. */
static void json_to_yaml(struct buffer *text)
{
    struct buffer yaml = {0};
    for (const char *at = text->data; *at;) {
        unsigned long high = code_unit_at(at);
        if (high >= 0xd800 && high < 0xdc00) {
            unsigned long low = code_unit_at(at + 6);
            buffer_printf(&yaml, "\\U%08lx", 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
            at += 12;
        } else {
            size_t length = *at == '\\' ? 2 : 1;
            buffer_append(&yaml, *at == '\t' ? " " : at, length);
            at += length;
        }
    }
    buffer_free(text);
    *text = yaml;
}

bool spec_text_prepare(const void *bytes, size_t size, struct buffer *out, struct place *where,
                       struct error *error)
{
    *where = (struct place){1, 1};
    if (starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff")) {
        if (!from_utf16(bytes, size, out))
            return fail(error, "cannot read this as UTF-16: save it as UTF-8");
    } else {
        buffer_append(out, bytes, size);
    }
    if (starts_with(out->data, out->size, "\xef\xbb\xbf"))
        buffer_consume(out, 3);
    if (strlen(out->data) != out->size) {
        *where = spec_text_place(out, strlen(out->data));
        return fail(error, "a NUL byte: a spec is YAML or JSON text, saved as UTF-8");
    }
    if (text_is_utf8(out->data, out->size) && !refuse_hidden_breaks(out, where, error))
        return false;
    json_t *json = json_loadb(out->data, out->size, 0, NULL);
    if (json)
        json_to_yaml(out);
    json_decref(json);
    return true;
}
