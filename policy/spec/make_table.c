/*
 * From a spec's JSON, and what the builder has found out, to a capability table.
 *
 * The table's JSON is a shallow copy of the spec's. So when the decoder blames a value, that is
 * usually the very value that came from the text, and its line can be named.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/spec/private.h"
#include "policy/spec/scalar.h"

/* Keeps only the certificates, so that a private key in the same file stays out of the image. */
static json_t *certificates_in(const char *pem)
{
    CLEANUP(buffer_free) struct buffer kept = {0};

    for (;;) {
        const char *begin = strstr(pem, TABLE_CA_BEGIN);
        const char *end = begin ? strstr(begin, TABLE_CA_END) : NULL;
        if (!end)
            break;

        pem = end + strlen(TABLE_CA_END);
        for (const char *at = begin; at < pem; at++) {
            if (*at != '\r')
                buffer_append(&kept, at, 1);
        }
        buffer_append_text(&kept, "\n");
    }
    return kept.size ? json_string(kept.data) : NULL;
}

/* Replaces the path in a grant's `ca` with the file's certificates. */
static bool embed_ca(const struct spec *spec, const struct spec_resolved *resolved, json_t *grant,
                     struct error *error)
{
    struct spec_path ca = spec_path_at(spec, grant, "ca");
    CLEANUP(buffer_free) struct buffer pem = {0};

    if (!resolved->read_file(resolved->context, ca.path, &pem, error))
        return spec_blame(spec, &ca, error);

    if (json_object_set_new(grant, "ca", certificates_in(pem.data ?: "")) != 0) {
        error_set(error, false, "%s holds no PEM certificate", ca.path);
        return spec_blame(spec, &ca, error);
    }
    return true;
}

/* The spec's own JSON must stay as it is, so a grant is copied before its `ca` is replaced. */
static bool set_grants(const struct spec *spec, const struct spec_resolved *resolved, json_t *table,
                       struct error *error)
{
    json_t *originals = json_object_get(spec->private->json, "grants");
    json_t *grants = json_copy(originals);
    const char *name;
    json_t *grant;

    json_object_set_new(table, "grants", grants);
    json_object_foreach (originals, name, grant) {
        if (!json_object_get(grant, "ca"))
            continue;

        json_t *copy = json_copy(grant);
        json_object_set_new(grants, name, copy);
        if (!embed_ca(spec, resolved, copy, error))
            return false;
    }
    return true;
}

/* False, here and below, means that the base image has text that is not UTF-8, or is malformed. */
static bool append_texts(json_t *list, const struct words *texts)
{
    for (size_t i = 0; i < texts->count; i++) {
        if (json_array_append_new(list, json_string(texts->items[i])) != 0)
            return false;
    }
    return true;
}

static bool set_args(const struct spec_resolved *resolved, json_t *table)
{
    json_t *own = json_object_get(table, "args");
    json_auto_t *args = json_array();

    if (!append_texts(args, &resolved->entry_args))
        return false;
    if (own)
        json_array_extend(args, own);
    else if (!append_texts(args, &resolved->args))
        return false;

    json_object_set(table, "args", args);
    return true;
}

static bool set_env(const struct spec_resolved *resolved, json_t *table)
{
    json_auto_t *env = json_object();

    for (size_t i = 0; i < resolved->env.count; i++) {
        const char *pair = resolved->env.items[i];
        const char *equals = strchr(pair, '=');
        if (!equals)
            return false;
        if (json_object_setn_new(env, pair, (size_t)(equals - pair), json_string(equals + 1)) != 0)
            return false;
    }

    json_object_update(env, json_object_get(table, "env"));
    json_object_set(table, "env", env);
    return true;
}

static bool set_path(json_t *table, const char *key, const char *path)
{
    CLEANUP(free_text) char *normal = guest_path_normal(path);
    if (!normal)
        return false;

    return json_object_set_new(table, key, json_string(normal)) == 0;
}

static bool set_defaults(const struct spec *spec, const struct spec_resolved *resolved,
                         json_t *table)
{
    if (!set_args(resolved, table))
        return false;
    if (!set_env(resolved, table))
        return false;

    if (resolved->user && json_object_set_new(table, "user", json_string(resolved->user)) != 0)
        return false;

    if (spec->workdir)
        return true;
    return set_path(table, "workdir", resolved->workdir ?: "/");
}

static bool set_launch(const struct spec *spec, const struct spec_resolved *resolved, json_t *table,
                       struct error *error)
{
    if (!set_path(table, "program", resolved->program)) {
        error_set(error, false, "%s must be UTF-8, with no \"..\"", resolved->program);
        return spec_blame(spec, &spec->program, error);
    }
    if (!set_defaults(spec, resolved, table)) {
        error_set(error, false, "the base image's command, variables or folder are malformed");
        return spec_blame(spec, &spec->base, error);
    }
    return true;
}

/* What set_grants has made has no place of its own. This finds the value that it stands for. */
static const json_t *original_of(const struct spec *spec, json_t *table, const json_t *value)
{
    const json_t *originals = json_object_get(spec->private->json, "grants");
    json_t *copies = json_object_get(table, "grants");
    const char *name;
    json_t *grant;

    if (value == copies)
        return originals;

    json_object_foreach (copies, name, grant) {
        const json_t *original = json_object_get(originals, name);

        if (value == grant)
            return original;
        if (value == json_object_get(grant, "ca"))
            return json_object_get(original, "ca");
    }
    return value;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* In place, so that the object keeps its place in the spec. */
static void sort_keys(json_t *object)
{
    char **keys = xcalloc(json_object_size(object) + 1, sizeof *keys);
    size_t count = 0;

    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = xstrdup(json_object_iter_key(at));
    qsort(keys, count, sizeof *keys, compare_texts);

    /* jansson keeps keys in the order in which they were added. */
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_incref(json_object_get(object, keys[i]));

        json_object_del(object, keys[i]);
        json_object_set_new(object, keys[i], value);
        free(keys[i]);
    }
    free(keys);
}

bool spec_make_table(const struct spec *spec, const struct spec_resolved *resolved,
                     struct table *table, struct error *error)
{
    static const char *const builder_keys[] = {"cordon", "base", "files", "kernel", "user"};
    static const char *const keys_with_names[] = {"env", "grants", "bands"};

    json_auto_t *json = json_copy(spec->private->json);
    for (size_t i = 0; i < ARRAY_COUNT(builder_keys); i++)
        json_object_del(json, builder_keys[i]);
    json_object_set_new(json, "version", json_integer(TABLE_VERSION));

    if (!set_launch(spec, resolved, json, error))
        return false;
    if (!set_grants(spec, resolved, json, error))
        return false;
    if (json_dumpb(json, NULL, 0, JSON_COMPACT) > TABLE_SIZE_MAX)
        return fail(error, "%s: its capability table would be larger than 4MiB", spec->name);

    /* A grant's number is its place in the canonical text, where keys are sorted. */
    for (size_t i = 0; i < ARRAY_COUNT(keys_with_names); i++)
        sort_keys(json_object_get(json, keys_with_names[i]));

    const json_t *culprit = NULL;
    if (!table_from_json(json, table, &culprit, error))
        return spec_blame_value(spec, original_of(spec, json, culprit), error);
    return true;
}

void table_encode(const struct table *table, struct buffer *out)
{
    CLEANUP(free_text) char *text = json_dumps(table->json, TABLE_JSON_FORM);
    if (!text)
        abort(); /* out of memory */

    buffer_append_text(out, text);
}
