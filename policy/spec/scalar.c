#include "policy/spec/scalar.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define COUNT_DIGITS_MAX 15

/* Is NULL, for `return refuse(...)`. */
#define refuse(error, ...) (error_set(error, false, __VA_ARGS__), (json_t *)NULL)

static bool segment_is(const char *segment, size_t length, const char *text)
{
    return length == strlen(text) && memcmp(segment, text, length) == 0;
}

char *guest_path_normal(const char *path)
{
    struct buffer normal = {0};

    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");

        if (segment_is(path, length, "..")) {
            buffer_free(&normal);
            return NULL;
        }
        if (!segment_is(path, length, "."))
            buffer_printf(&normal, "/%.*s", (int)length, path);
        path += length;
    }

    if (!normal.size)
        buffer_append_text(&normal, "/");
    return normal.data;
}

static bool check_any_path(const char *text, const char *name, struct error *error)
{
    if (!*text || strlen(text) >= PATH_MAX)
        return fail(error, "%s must be a path of 1 to %d bytes", name, PATH_MAX - 1);
    if (strcmp(text, "~") == 0 || strncmp(text, "~/", 2) == 0)
        return fail(error, "%s: nothing expands \"~\" in a spec: write the path out", name);
    return true;
}

static json_t *convert_host_path(const char *text, const char *name, struct error *error)
{
    if (!check_any_path(text, name, error))
        return NULL;
    return json_string(text);
}

static json_t *convert_guest_path(const char *text, const char *name, struct error *error)
{
    if (!check_any_path(text, name, error))
        return NULL;

    CLEANUP(free_text) char *normal = guest_path_normal(text);
    if (*text != '/' || !normal)
        return refuse(
            error, "%s is a path inside the task, so it starts with \"/\" and has no \"..\"", name);
    return json_string(normal);
}

static json_t *refuse_word(const char *text, const struct type *type, const char *name,
                           struct error *error)
{
    return refuse(error, "%s must be %s, not \"%.80s\"", name, type->example, text);
}

static json_t *convert_flag(const char *text, const struct type *type, const char *name,
                            struct error *error)
{
    static const struct {
        const char *yes, *no;
    } words[] = {{"true", "false"}, {"yes", "no"}, {"on", "off"}};

    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (strcasecmp(text, words[i].yes) == 0)
            return json_true();
        if (strcasecmp(text, words[i].no) == 0)
            return json_false();
    }
    return refuse_word(text, type, name, error);
}

static json_t *convert_count(const char *text, const struct type *type, const char *name,
                             struct error *error)
{
    size_t length = strlen(text);
    if (length == 0 || length > COUNT_DIGITS_MAX || strspn(text, "0123456789") != length)
        return refuse_word(text, type, name, error);

    /* YAML readers disagree on whether a leading zero means octal. */
    if (*text == '0' && length > 1)
        return refuse_word(text, type, name, error);

    return json_integer(strtoll(text, NULL, 10));
}

static json_t *convert_quantity(const char *text, const struct type *type, const char *name,
                                struct error *error)
{
    uint64_t number;

    if (!quantity_parse(type->measure, text, &number, error))
        return refuse(error, "%s: %s", name, error->text);
    return json_integer((json_int_t)number);
}

json_t *scalar_convert(const char *text, const struct type *type, const char *name,
                       struct error *error)
{
    switch (type->kind) {
    case TYPE_HOST_PATH:
        return convert_host_path(text, name, error);
    case TYPE_GUEST_PATH:
        return convert_guest_path(text, name, error);
    case TYPE_FLAG:
        return convert_flag(text, type, name, error);
    case TYPE_COUNT:
        return convert_count(text, type, name, error);
    case TYPE_QUANTITY:
        return convert_quantity(text, type, name, error);
    default:
        return json_string(text);
    }
}
