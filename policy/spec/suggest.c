#include "policy/spec/suggest.h"

#include <ctype.h>
#include <string.h>

#define KEY_LENGTH_MAX 32

/* What other tools call our keys. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    {"version", "cordon"},     {"command", "program"},     {"cmd", "program"},
    {"entrypoint", "program"}, {"arguments", "args"},      {"environment", "env"},
    {"cwd", "workdir"},        {"working_dir", "workdir"}, {"image", "base"},
    {"timeout", "time"},       {"mem", "memory"},          {"ram", "memory"},
    {"src", "from"},           {"source", "from"},         {"dest", "to"},
    {"target", "to"},          {"volumes", "grants"},      {"mounts", "grants"},
    {"network", "grants"},     {"quota", "size"},          {"host", "url"},
};

/* Insertions, deletions and substitutions, ignoring case. `known` is one of our keys. */
static size_t edit_distance(const char *typed, const char *known)
{
    /* row[j] is the distance from what has been read of `typed` to the first j of `known`. */
    size_t row[KEY_LENGTH_MAX + 1];
    size_t length = strlen(known);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;

    for (; *typed; typed++) {
        size_t diagonal = row[0];
        row[0]++;

        for (size_t j = 1; j <= length; j++) {
            bool differs = tolower((unsigned char)*typed) != known[j - 1];
            size_t by_substitution = diagonal + differs;
            size_t by_gap = MIN(row[j], row[j - 1]) + 1;

            diagonal = row[j];
            row[j] = MIN(by_substitution, by_gap);
        }
    }
    return row[length];
}

static const char *our_word_for(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(synonyms); i++) {
        if (strcasecmp(name, synonyms[i].theirs) == 0)
            return synonyms[i].ours;
    }
    return name;
}

/* The key that is within two edits of the name, or one of a short name; or NULL. */
static const char *nearest_key(const struct type *record, const char *name)
{
    const char *best = NULL;
    size_t too_far = strlen(name) <= 3 ? 2 : 3;

    for (const struct schema_key *key = record->keys; key->name; key++) {
        size_t distance = edit_distance(name, key->name);

        if (distance < too_far && distance < strlen(key->name)) {
            best = key->name;
            too_far = distance;
        }
    }
    return best;
}

static bool has_key(const struct type *record, const char *name)
{
    for (const struct schema_key *key = record->keys; key->name; key++) {
        if (strcmp(key->name, name) == 0)
            return true;
    }
    return false;
}

/* The usual cause of a right key in the wrong place is indentation. False if it is no such key. */
static bool suggest_place(struct buffer *out, const struct type *record, const char *name)
{
    if (has_key(record, name))
        return false;

    for (const struct schema_key *key = record->keys; key->name; key++) {
        if (key->type->kind == TYPE_RECORD && has_key(key->type, name)) {
            buffer_printf(out, "\"%s\" goes under \"%s\"", name, key->name);
            return true;
        }
    }

    if (!has_key(&spec_type, name))
        return false;
    buffer_printf(out, "\"%s\" goes at the top level, not indented", name);
    return true;
}

static void suggest_for_choice(struct buffer *out, const struct type *type, const char *name)
{
    for (const struct type *const *choice = type->choices; *choice; choice++) {
        const char *deciding_key = (*choice)->keys[0].name;

        if (nearest_key(*choice, name) == deciding_key) {
            buffer_printf(out, "did you mean \"%s\"?", deciding_key);
            return;
        }
    }
}

static void suggest_for_record(struct buffer *out, const struct type *record, const char *name)
{
    if (strpbrk(name, ":=")) {
        buffer_append_text(out, "write KEY: VALUE, with a space after the colon");
        return;
    }
    if (suggest_place(out, record, name))
        return;

    const char *nearest = nearest_key(record, name);
    if (nearest) {
        buffer_printf(out, "did you mean \"%s\"?", nearest);
        return;
    }

    buffer_printf(out, "the keys here are %s", record->keys[0].name);
    for (const struct schema_key *key = record->keys + 1; key->name; key++)
        buffer_printf(out, ", %s", key->name);
}

void suggest_key(struct buffer *out, const struct type *type, const char *name)
{
    if (type->kind == TYPE_CHOICE)
        suggest_for_choice(out, type, our_word_for(name));
    else
        suggest_for_record(out, type, our_word_for(name));
}
