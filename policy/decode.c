#include "policy/decode.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/quantity.h"

bool decode_fields(struct decoder *decoder, json_t *object, const char *format, ...)
{
    json_error_t problem;
    va_list arguments;
    va_start(arguments, format);
    int status = json_vunpack_ex(object, &problem, JSON_STRICT, format, arguments);
    va_end(arguments);
    return status == 0 || reject(decoder, object, "%s", problem.text);
}

bool decode_text(struct decoder *decoder, const json_t *value, const char **out)
{
    if (!value)
        return true;
    *out = json_string_value(value);
    return *out || reject(decoder, value, "a string was expected");
}

bool decode_texts(struct decoder *decoder, const json_t *value, struct strings *out)
{
    if (value && !json_is_array(value))
        return reject(decoder, value, "a list was expected");
    out->count = json_array_size(value);
    out->items = xcalloc(out->count + 1, sizeof *out->items);
    for (size_t i = 0; i < out->count; i++)
        if (!decode_text(decoder, json_array_get(value, i), &out->items[i]))
            return false;
    return true;
}

static bool path_is_normal(const char *path)
{
    if (*path != '/' || strlen(path) >= PATH_MAX)
        return false;
    for (const char *at = path; *at && path[1];) {
        size_t length = strcspn(++at, "/");
        if (length > NAME_MAX || (length <= 2 && strncmp(at, "..", length) == 0))
            return false;
        at += length;
    }
    return true;
}

bool decode_path(struct decoder *decoder, const json_t *value, const char **out)
{
    if (!decode_text(decoder, value, out))
        return false;
    return !value || path_is_normal(*out) ||
           reject(decoder, value, "\"%.200s\" is not a plain absolute path", *out);
}

struct quantity_text range_format(const struct range *range, uint64_t number)
{
    static quantity_formatter *const formatters[] = {
        [RANGE_SIZE] = size_format,
        [RANGE_DURATION] = duration_format,
        [RANGE_RATE] = rate_format,
        [RANGE_SHARE] = share_format,
    };
    return formatters[range->unit](number);
}

bool range_holds(const struct range *range, uint64_t number, struct error *error)
{
    if (number >= range->least && number <= range->most)
        return true;
    bool low = number < range->least;
    const char *side = low ? "below the least allowed" : "above the most allowed";
    uint64_t bound = low ? range->least : range->most;
    if (range->unit == RANGE_COUNT)
        return fail(error, "%" PRIu64 " is %s, %" PRIu64, number, side, bound);
    return fail(error, "%s is %s, %s", range_format(range, number).text, side,
                range_format(range, bound).text);
}

bool decode_number(struct decoder *decoder, const json_t *value, const struct range *range,
                   uint64_t *out)
{
    if (!value)
        return true;
    if (!json_is_integer(value))
        return reject(decoder, value, "a whole number was expected");
    *out = (uint64_t)json_integer_value(value);
    return range_holds(range, *out, decoder->error) ||
           reject(decoder, value, "%s", decoder->error->text);
}

bool is_word(const char *text, const char *others, size_t most)
{
    size_t length = 0;
    while (text[length] && (isalnum((unsigned char)text[length]) || strchr(others, text[length])))
        length++;
    return length && length <= most && !text[length];
}
