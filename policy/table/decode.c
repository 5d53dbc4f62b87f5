#include "policy/table/decode.h"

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
    const struct measure *measure = field->measure;

    if (number < field->least)
        return fail(error, "%s is below the least allowed, %s",
                    quantity_format(measure, number).text,
                    quantity_format(measure, field->least).text);
    if (number > field->most)
        return fail(error, "%s is above the most allowed, %s",
                    quantity_format(measure, number).text,
                    quantity_format(measure, field->most).text);
    return true;
}

static bool has_type(const json_t *value, const struct field *field)
{
    if (field->number)
        return json_is_integer(value);
    if (field->text)
        return json_is_string(value);
    if (field->flag)
        return json_is_boolean(value);
    if (field->object)
        return json_is_object(value);
    return json_is_array(value);
}

static bool decode_number(const json_t *value, const struct field *field, struct error *error)
{
    /* A negative number becomes one that is above every range. */
    *field->number = (uint64_t)json_integer_value(value);

    if (!check_range(field, *field->number, error))
        return fail(error, "%s: %s", field->key, error->text);
    return true;
}

static bool decode_text(const json_t *value, const struct field *field, struct error *error)
{
    *field->text = json_string_value(value);

    if (!field->check)
        return true;
    return field->check(*field->text, error);
}

static bool decode_texts(struct decoder *decoder, json_t *list, const struct field *field)
{
    struct words *texts = field->texts;

    texts->count = json_array_size(list);
    texts->items = decoder_allocate(decoder, texts->count, sizeof *texts->items);

    for (size_t i = 0; i < texts->count; i++) {
        const struct field item = {field->key, .text = &texts->items[i], .check = field->check};
        if (!decode_field(decoder, json_array_get(list, i), &item))
            return false;
    }
    return true;
}

bool decode_field(struct decoder *decoder, json_t *value, const struct field *field)
{
    struct error *error = decoder->error;
    decoder->culprit = value;

    if (!has_type(value, field))
        return fail(error, "`%s` has a value of the wrong type", field->key);

    if (field->number)
        return decode_number(value, field, error);
    if (field->text)
        return decode_text(value, field, error);
    if (field->flag) {
        *field->flag = json_is_true(value);
        return true;
    }

    size_t entries = field->object ? json_object_size(value) : json_array_size(value);
    if (field->most && entries > field->most)
        return fail(error, "`%s` may have at most %zu entries", field->key, field->most);

    if (field->texts)
        return decode_texts(decoder, value, field);
    if (field->object)
        *field->object = value;
    if (field->list)
        *field->list = value;
    return true;
}

bool decode_record(struct decoder *decoder, json_t *record, const struct field *fields)
{
    size_t known = 0;

    for (const struct field *field = fields; field->key; field++) {
        json_t *value = json_object_get(record, field->key);

        if (!value && field->presence == REQUIRED)
            return reject(decoder, record, "`%s` is missing", field->key);
        if (!value || field->presence == FORBIDDEN)
            continue;

        if (!decode_field(decoder, value, field))
            return false;
        known++;
    }

    /* A key that is not known might be a restriction, so to pass over it could widen the task. */
    decoder->culprit = record;
    if (!json_is_object(record) || known != json_object_size(record))
        return fail(decoder->error, "it has something that this cordon does not enforce");
    return true;
}

static bool is_plain_segment(const char *segment, size_t length)
{
    /* "", "." and ".." are the three beginnings of "..". */
    if (length <= 2 && strncmp(segment, "..", length) == 0)
        return false;
    return length <= NAME_MAX;
}

static bool is_plain_path(const char *path)
{
    if (strcmp(path, "/") == 0)
        return true;
    if (*path != '/' || strlen(path) >= PATH_MAX)
        return false;

    while (*path == '/') {
        const char *segment = path + 1;
        size_t length = strcspn(segment, "/");

        if (!is_plain_segment(segment, length))
            return false;
        path = segment + length;
    }
    return true;
}

bool check_path(const char *path, struct error *error)
{
    if (!is_plain_path(path))
        return fail(error, "\"%.200s\" is not a plain absolute path", path);
    return true;
}

bool check_name(const char *name, struct error *error)
{
    /* On a command line, a name that began with a dash would look like an option. */
    if (!is_word(name, "_-", TABLE_NAME_MAX) || *name == '-')
        return fail(error,
                    "\"%.80s\" cannot name a grant or band: use up to %d ASCII letters, digits, _ "
                    "and -",
                    name, TABLE_NAME_MAX);
    return true;
}

bool is_word(const char *text, const char *others, size_t most)
{
    size_t length = strlen(text);
    if (length == 0 || length > most)
        return false;

    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(others, *at))
            return false;
    }
    return true;
}
