/* What the parts of the capability table's decoder share. */
#pragma once

#include "policy/quantity.h"
#include "policy/table.h"

#define DAY_MS 86400000ULL

struct decoder {
    struct table *table;
    const json_t *culprit;
    struct error *error;
};

/* Is false, and records the value at fault. To keep a callee's error, pass its text. */
#define reject(decoder, value, ...)                                                                \
    ((decoder)->culprit = (value), fail((decoder)->error, __VA_ARGS__))

/* The values that a number may take, and how to show one. */
struct range {
    uint64_t least, most;
    enum {
        RANGE_COUNT,
        RANGE_SIZE,
        RANGE_DURATION,
        RANGE_RATE,
        RANGE_SHARE
    } unit;
};

/* json_unpack, refusing any key that the format does not name. */
bool decode_fields(struct decoder *decoder, json_t *object, const char *format, ...);

/* Each of these succeeds, and leaves *out alone, if `value` is NULL. */
bool decode_text(struct decoder *decoder, const json_t *value, const char **out);
bool decode_texts(struct decoder *decoder, const json_t *value, struct strings *out);
bool decode_path(struct decoder *decoder, const json_t *value, const char **out);
bool decode_number(struct decoder *decoder, const json_t *value, const struct range *range,
                   uint64_t *out);

/* For any unit but RANGE_COUNT. */
struct quantity_text range_format(const struct range *range, uint64_t number);
bool range_holds(const struct range *range, uint64_t number, struct error *error);

/* Whether the text has 1 to `most` characters, all ASCII letters, digits or `others`. */
bool is_word(const char *text, const char *others, size_t most);

/* Fills in the table's last grant, and holds it against the ones before. */
bool decode_grant(struct decoder *decoder, json_t *json, struct grant *grant);
