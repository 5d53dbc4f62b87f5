/*
 * What the parts of the capability table's decoder share. Each object in the table is described by
 * a list of fields, which says all the keys that it may have and what each may hold.
 */
#pragma once

#include "policy/quantity.h"
#include "policy/table.h"

#define DAY_MS  86400000ULL
#define YEAR_MS (365 * DAY_MS)

struct decoder {
    struct table *table;
    const json_t *culprit; /* the value being decoded, which a failure blames */
    struct error *error;
};

/* Is false, and blames this value in place of the one being decoded. */
#define reject(decoder, value, ...)                                                                \
    ((decoder)->culprit = (value), fail((decoder)->error, __VA_ARGS__))

enum presence {
    REQUIRED,
    OPTIONAL,
    FORBIDDEN,
};

struct field {
    const char *key;
    enum presence presence;

    /* A number: where it goes, its range, and how people write it. */
    uint64_t *number;
    uint64_t least, most;
    const struct measure *measure;

    /* Otherwise one of these says the value's type, and receives it. */
    const char **text;
    struct words *texts; /* these three have at most `most` entries, unless that is 0 */
    json_t **object;
    json_t **list;
    bool *flag;

    bool (*check)(const char *text, struct error *error); /* for each text, or NULL */
};

/*
 * The fields end with zeros. Any other key is refused, and an absent one leaves its place alone.
 * Afterwards the record is the culprit, so a check across its fields blames all of it.
 */
bool decode_record(struct decoder *decoder, json_t *record, const struct field *fields);
bool decode_field(struct decoder *decoder, json_t *value, const struct field *field);

/* Zeroed room for `count` items and one more, which lives as long as the table. */
void *decoder_allocate(struct decoder *decoder, size_t count, size_t size);

bool check_range(const struct field *field, uint64_t number, struct error *error);
/* An absolute path in its one spelling: no ".", "..", doubled slash or final slash. */
bool check_path(const char *path, struct error *error);
/* The name of a grant or a band. */
bool check_name(const char *name, struct error *error);

/* Whether the text has 1 to `most` characters, all ASCII letters, digits or `others`. */
bool is_word(const char *text, const char *others, size_t most);
