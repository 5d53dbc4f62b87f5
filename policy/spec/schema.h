/* The keys of a spec, and their types. */
#pragma once

#include "policy/quantity.h"

enum type_kind {
    TYPE_TEXT,
    TYPE_HOST_PATH,
    TYPE_GUEST_PATH, /* made normal */
    TYPE_FLAG,
    TYPE_COUNT,
    TYPE_QUANTITY, /* to the number that it is in `measure` */
    TYPE_LIST,     /* of `item` */
    TYPE_NAMED,    /* a mapping from any names to `item` */
    TYPE_RECORD,   /* a mapping with `keys` */
    TYPE_CHOICE,   /* whichever of the records in `choices` has its first key present */
};

struct schema_key {
    const char *name;
    const struct type *type;
    const char *fallback; /* the scalar that stands in when the key is absent; "" is empty */
    bool required;
};

struct type {
    enum type_kind kind;
    const char *example; /* for errors */
    const struct measure *measure;
    const struct type *item;
    const struct schema_key *keys;     /* ended by zeros */
    const struct type *const *choices; /* ended by NULL */
    bool has_short_form;               /* a record may be a scalar: its first key's value */
};

extern const struct type spec_type;
