#include "policy/decode.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"

void *decoder_allocate(struct decoder *decoder, size_t count, size_t size)
{
    void *block = xcalloc(count + 1, size);
    buffer_append(&decoder->table->blocks, &block, sizeof block);
    return block;
}

bool check_range(const struct field *field, uint64_t number, struct error *error)
{
    bool low = number < field->least;
    return (!low && number <= field->most) ||
           fail(error, "%s is %s allowed, %s", quantity_format(field->measure, number).text,
                low ? "below the least" : "above the most",
                quantity_format(field->measure, low ? field->least : field->most).text);
}

static bool decode_texts(struct decoder *decoder, json_t *list, const struct field *field)
{
    struct strings *texts = field->texts;
    texts->items = decoder_allocate(decoder, json_array_size(list), sizeof *texts->items);
    for (; texts->count < json_array_size(list); texts->count++) {
        struct field item = {field->key, .text = &texts->items[texts->count],
                             .check = field->check};
        if (!decode_field(decoder, json_array_get(list, texts->count), &item))
            return false;
    }
    return true;
}

bool decode_field(struct decoder *decoder, json_t *value, const struct field *field)
{
    struct error *error = decoder->error;
    decoder->culprit = value;
    if (field->text && json_is_string(value)) {
        *field->text = json_string_value(value);
        return !field->check || field->check(*field->text, error);
    }
    if (field->number && json_is_integer(value)) {
        *field->number = (uint64_t)json_integer_value(value);
        return check_range(field, *field->number, error) ||
               fail(error, "%s: %s", field->key, error->text);
    }
    if (field->most && MAX(json_array_size(value), json_object_size(value)) > field->most)
        return fail(error, "`%s` may have at most %zu entries", field->key, field->most);
    if (field->texts && json_is_array(value))
        return decode_texts(decoder, value, field);
    if (field->flag && json_is_boolean(value))
        *field->flag = json_is_true(value);
    else if (field->list && json_is_array(value))
        *field->list = value;
    else if (field->object && json_is_object(value))
        *field->object = value;
    else
        return fail(error, "`%s` has a value of the wrong type", field->key);
    return true;
}

bool decode_record(struct decoder *decoder, json_t *record, const struct field *fields)
{
    size_t known = 0;
    for (const struct field *field = fields; field->key; field++) {
        json_t *value = field->presence == FORBIDDEN ? NULL : json_object_get(record, field->key);
        if (!value && field->presence == REQUIRED)
            return reject(decoder, record, "`%s` is missing", field->key);
        if (value && !decode_field(decoder, value, field))
            return false;
        known += value != NULL;
    }
    decoder->culprit = record;
    return (json_is_object(record) && known == json_object_size(record)) ||
           fail(decoder->error, "it has something that this cordon does not enforce");
}

bool check_path(const char *path, struct error *error)
{
    bool plain = *path == '/' && strlen(path) < PATH_MAX;
    for (const char *at = path; plain && *at && path[1];) {
        size_t length = strcspn(++at, "/");
        plain = length <= NAME_MAX && (length > 2 || strncmp(at, "..", length) != 0);
        at += length;
    }
    return plain || fail(error, "\"%.200s\" is not a plain absolute path", path);
}

bool is_word(const char *text, const char *others, size_t most)
{
    size_t length = 0;
    while (text[length] && (isalnum((unsigned char)text[length]) || strchr(others, text[length])))
        length++;
    return length && length <= most && !text[length];
}
