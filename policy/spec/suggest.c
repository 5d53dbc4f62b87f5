#include "policy/spec/suggest.h"

#include <ctype.h>
#include <string.h>

#define KEY_LENGTH_MAX 32

/* What other tools call our keys. */
static const char *const synonyms[][2] = {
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
    size_t length = strlen(known), row[KEY_LENGTH_MAX + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t substitute = diagonal + (tolower((unsigned char)*typed) != known[j - 1]);
            diagonal = row[j];
            row[j] = MIN(substitute, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static const char *our_word_for(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(synonyms); i++)
        if (strcasecmp(name, synonyms[i][0]) == 0)
            return synonyms[i][1];
    return name;
}

static const char *nearest_key(const struct type *record, const char *name)
{
    const char *best = NULL;
    size_t best_distance = strlen(name) <= 3 ? 2 : 3;
    for (const struct schema_key *key = record->keys; key->name; key++) {
        size_t distance = edit_distance(name, key->name);
        if (distance < best_distance && distance < strlen(key->name)) {
            best = key->name;
            best_distance = distance;
        }
    }
    return best;
}

static bool has_key(const struct type *record, const char *name)
{
    for (const struct schema_key *key = record->keys; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return true;
    return false;
}

/* The usual cause of a right key in the wrong place is indentation. */
static bool suggest_place(struct buffer *out, const struct type *type, const char *name)
{
    for (const struct schema_key *key = type->keys; key->name; key++) {
        if (key->type->kind == TYPE_RECORD && has_key(key->type, name)) {
            buffer_printf(out, "\"%s\" goes under \"%s\"", name, key->name);
            return true;
        }
    }
    if (type == &spec_type || !has_key(&spec_type, name))
        return false;
    buffer_printf(out, "\"%s\" goes at the top level, not indented", name);
    return true;
}

static void suggest_choice(struct buffer *out, const struct type *type, const char *name)
{
    for (const struct type *const *choice = type->choices; *choice; choice++) {
        const char *nearest = nearest_key(*choice, our_word_for(name));
        if (nearest == (*choice)->keys[0].name) {
            buffer_printf(out, "did you mean \"%s\"?", nearest);
            return;
        }
    }
}

void suggest_key(struct buffer *out, const struct type *type, const char *name)
{
    if (type->kind == TYPE_CHOICE) {
        suggest_choice(out, type, name);
        return;
    }
    name = our_word_for(name);
    if (strchr(name, ':') || strchr(name, '=')) {
        buffer_append_text(out, "write KEY: VALUE, with a space after the colon");
        return;
    }
    if (!has_key(type, name) && suggest_place(out, type, name))
        return;
    const char *nearest = nearest_key(type, name);
    if (nearest) {
        buffer_printf(out, "did you mean \"%s\"?", nearest);
        return;
    }
    buffer_append_text(out, "the keys here are");
    for (const struct schema_key *key = type->keys; key->name; key++)
        buffer_printf(out, "%s %s", key == type->keys ? "" : ",", key->name);
}
