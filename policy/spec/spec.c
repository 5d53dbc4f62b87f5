/*
 * A spec is read in three steps: text to a document, the document to JSON by the schema, and that
 * JSON, less the keys that only the builder needs, through the capability table's own decoder. So
 * a spec and an image are held to the same rules by the same code.
 */
#include "policy/spec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "policy/spec/schema.h"

#define SPEC_VERSION "1"
#define PEM_END      "-----END CERTIFICATE-----"

struct spec_private {
    json_t *json;
    struct conversion conversion;
};

static bool blame_place(const char *name, struct place place, struct error *error)
{
    return fail(error, "%s:%u:%u: %s", name, place.line, place.column, error->text);
}

static bool blame_value(const struct spec *spec, const json_t *value, struct error *error)
{
    return blame_place(spec->name, conversion_place(&spec->private->conversion, value), error);
}

bool spec_blame(const struct spec *spec, const struct spec_path *where, struct error *error)
{
    return blame_place(spec->name, (struct place){MAX(where->line, 1), MAX(where->column, 1)},
                       error);
}

static struct spec_path path_at(const struct spec *spec, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    struct place place = conversion_place(&spec->private->conversion, value);
    return (struct spec_path){json_string_value(value), place.line, place.column};
}

/* Comes before all else, since another version's keys would be unknown here. */
static bool check_version(const struct node *root, struct place *where, struct error *error)
{
    const struct node *version = node_get(root, "cordon");
    if (!version || version->kind != NODE_SCALAR || strcmp(version->text, SPEC_VERSION) == 0)
        return true;
    *where = version->place;
    return fail(error, "this cordon reads specs of version " SPEC_VERSION ", not \"%.80s\"",
                version->text);
}

static bool read_file_entry(struct spec *spec, const json_t *entry, struct error *error)
{
    struct spec_file *file = &spec->files[spec->file_count++];
    const json_t *to = json_object_get(entry, "to");
    file->from = path_at(spec, entry, "from");
    if (!to) {
        file->to = guest_path_normal(file->from.path);
        error_set(error, false, "a path with \"..\" needs a place inside: {from: %s, to: /PATH}",
                  file->from.path);
        return file->to || spec_blame(spec, &file->from, error);
    }
    const char *text = json_string_value(to);
    if (*text == '/') {
        file->to = guest_path_normal(text);
        file->to_folder = text[strlen(text) - 1] == '/';
    }
    error_set(error, false,
              "to is a path inside the task, so it starts with \"/\" and has no \"..\"");
    return file->to || blame_value(spec, to, error);
}

static bool read_sources(struct spec *spec, struct error *error)
{
    const json_t *json = spec->private->json, *files = json_object_get(json, "files");
    spec->program = path_at(spec, json, "program");
    spec->base = path_at(spec, json, "base");
    spec->kernel = path_at(spec, json, "kernel");
    spec->workdir = json_string_value(json_object_get(json, "workdir"));
    if (!spec->program.path && !spec->base.path) {
        error_set(error, false, "a spec needs the key \"program\", such as program: /bin/cat");
        return blame_value(spec, json, error);
    }
    spec->files = xcalloc(json_array_size(files), sizeof *spec->files);
    for (size_t i = 0; i < json_array_size(files); i++)
        if (!read_file_entry(spec, json_array_get(files, i), error))
            return false;
    return true;
}

static bool read_stand_in_ca(void *context, const char *path, struct buffer *out,
                             struct error *error)
{
    (void)context, (void)path, (void)error;
    buffer_append_text(out, TABLE_CA_BEGIN PEM_END);
    return true;
}

/* Makes a table with stand-ins for what only the builder knows, to find the spec's own faults. */
static bool check_table(const struct spec *spec, struct error *error)
{
    struct spec_resolved stand_ins = {.program = "/program", .read_file = read_stand_in_ca};
    struct table table;
    if (!spec_make_table(spec, &stand_ins, &table, error))
        return false;
    table_free(&table);
    return true;
}

bool spec_parse(const char *name, const void *text, size_t size, struct spec *spec,
                struct error *error)
{
    if (size > SPEC_SIZE_MAX)
        return fail(error, "%s is not an image, and is larger than the 1MiB that a spec may be",
                    name);
    *spec = (struct spec){.name = xstrdup(name), .private = xcalloc(1, sizeof *spec->private)};
    struct conversion *conversion = &spec->private->conversion;
    conversion->error = error;
    struct node root;
    if (document_parse(text, size, &root, &conversion->where, error) &&
        check_version(&root, &conversion->where, error))
        spec->private->json = convert_spec(conversion, &root);
    node_free(&root);

    bool valid = (spec->private->json || blame_place(name, conversion->where, error)) &&
                 read_sources(spec, error) && check_table(spec, error);
    if (!valid)
        spec_free(spec);
    return valid;
}

bool spec_load(const char *path, struct spec *spec, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);
    struct buffer text = {0};
    bool loaded =
        read_to_end(fd, &text, SPEC_SIZE_MAX) ||
        (errno == EFBIG ? fail(error, "%s is larger than the 1MiB that a spec may be", path)
                        : fail_errno(error, "cannot read %s", path));
    close(fd);
    loaded = loaded && spec_parse(path, text.data, text.size, spec, error);
    buffer_free(&text);
    return loaded;
}

void spec_free(struct spec *spec)
{
    for (size_t i = 0; i < spec->file_count; i++)
        free((char *)spec->files[i].to);
    if (spec->private) {
        json_decref(spec->private->json);
        buffer_free(&spec->private->conversion.origins);
    }
    free(spec->private);
    free(spec->files);
    free(spec->name);
    *spec = (struct spec){0};
}

/* Keeps only the certificates, so that a private key in the same file stays out of the image. */
static json_t *certificates_in(const char *pem)
{
    struct buffer kept = {0};
    for (const char *end; (pem = strstr(pem, TABLE_CA_BEGIN)) && (end = strstr(pem, PEM_END));) {
        for (end += strlen(PEM_END); pem < end; pem++)
            if (*pem != '\r')
                buffer_append(&kept, pem, 1);
        buffer_append_text(&kept, "\n");
    }
    json_t *value = kept.size ? json_string(kept.data) : NULL;
    buffer_free(&kept);
    return value;
}

/* Replaces the path in a grant's `ca` with the file's certificates. */
static bool embed_ca(const struct spec *spec, const struct spec_resolved *resolved, json_t *grant,
                     struct error *error)
{
    struct spec_path ca = path_at(spec, grant, "ca");
    struct buffer pem = {0};
    buffer_append_text(&pem, "");
    bool embedded = resolved->read_file(resolved->context, ca.path, &pem, error) &&
                    (json_object_set_new(grant, "ca", certificates_in(pem.data)) == 0 ||
                     fail(error, "%s holds no PEM certificate", ca.path));
    buffer_free(&pem);
    return embedded || spec_blame(spec, &ca, error);
}

static bool set_grants(const struct spec *spec, const struct spec_resolved *resolved, json_t *table,
                       struct error *error)
{
    json_t *grants = json_object_get(table, "grants"), *grant;
    const char *name;
    json_object_set_new(table, "grants", json_copy(grants));
    json_object_foreach (grants, name, grant) {
        if (!json_object_get(grant, "ca"))
            continue;
        json_t *copy = json_copy(grant);
        json_object_set_new(json_object_get(table, "grants"), name, copy);
        if (!embed_ca(spec, resolved, copy, error))
            return false;
    }
    return true;
}

static bool append_texts(json_t *list, const struct strings *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        if (json_array_append_new(list, json_string(texts->items[i])) != 0)
            return false;
    return true;
}

static bool set_args(const struct spec_resolved *resolved, json_t *table)
{
    json_t *args = json_array(), *own = json_object_get(table, "args");
    bool valid = append_texts(args, &resolved->entry_args) &&
                 (own ? json_array_extend(args, own) == 0 : append_texts(args, &resolved->args));
    json_object_set_new(table, "args", args);
    return valid;
}

static bool set_env(const struct spec_resolved *resolved, json_t *table)
{
    json_t *env = json_object();
    bool valid = true;
    for (size_t i = 0; valid && i < resolved->env.count; i++) {
        const char *entry = resolved->env.items[i], *equals = strchr(entry, '=');
        valid = equals && json_object_setn_new(env, entry, (size_t)(equals - entry),
                                               json_string(equals + 1)) == 0;
    }
    json_object_update(env, json_object_get(table, "env"));
    json_object_set_new(table, "env", env);
    return valid;
}

static bool set_path(json_t *table, const char *key, const char *path)
{
    char *normal = guest_path_normal(path);
    bool valid = normal && json_object_set_new(table, key, json_string(normal)) == 0;
    free(normal);
    return valid;
}

static bool set_launch(const struct spec *spec, const struct spec_resolved *resolved, json_t *table,
                       struct error *error)
{
    if (!set_path(table, "program", resolved->program)) {
        error_set(error, false, "%s must be UTF-8, with no \"..\"", resolved->program);
        return spec_blame(spec, &spec->program, error);
    }
    if (set_args(resolved, table) && set_env(resolved, table) &&
        (spec->workdir || set_path(table, "workdir", resolved->workdir ? resolved->workdir : "/")))
        return true;
    error_set(error, false, "the base image's command, variables or folder are malformed");
    return spec_blame(spec, &spec->base, error);
}

/* The table has copies of the grants, and of each that has a `ca`. A copy has no place of its own.
 */
static const json_t *original_of(const struct spec *spec, json_t *table, const json_t *value)
{
    const char *name;
    json_t *grant, *copies = json_object_get(table, "grants");
    const json_t *grants = json_object_get(spec->private->json, "grants");
    json_object_foreach (copies, name, grant) {
        if (value == grant)
            return json_object_get(grants, name);
        if (value == json_object_get(grant, "ca"))
            return json_object_get(json_object_get(grants, name), "ca");
    }
    return value == copies ? grants : value;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* In place, so that the object keeps its place in the spec. */
static void sort_keys(json_t *object)
{
    size_t count = 0;
    char **keys = xcalloc(json_object_size(object) + 1, sizeof *keys);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = xstrdup(json_object_iter_key(at));
    qsort(keys, count, sizeof *keys, compare_texts);
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_incref(json_object_get(object, keys[i]));
        json_object_del(object, keys[i]);
        json_object_set_new(object, keys[i], value);
        free(keys[i]);
    }
    free(keys);
}

static bool decode_in_order(const struct spec *spec, json_t *json, struct table *table,
                            struct error *error)
{
    static const char *const named[] = {"env", "grants", "bands"};
    for (size_t i = 0; i < ARRAY_COUNT(named); i++)
        sort_keys(json_object_get(json, named[i]));
    const json_t *culprit = NULL;
    return table_from_json(json, table, &culprit, error) ||
           blame_value(spec, original_of(spec, json, culprit), error);
}

bool spec_make_table(const struct spec *spec, const struct spec_resolved *resolved,
                     struct table *table, struct error *error)
{
    static const char *const builder_keys[] = {"cordon", "base", "files", "kernel"};
    json_t *json = json_copy(spec->private->json); /* shallow, so values keep their places */
    for (size_t i = 0; i < ARRAY_COUNT(builder_keys); i++)
        json_object_del(json, builder_keys[i]);
    json_object_set_new(json, "version", json_integer(TABLE_VERSION));

    bool made = set_launch(spec, resolved, json, error) &&
                set_grants(spec, resolved, json, error) &&
                (json_dumpb(json, NULL, 0, JSON_COMPACT) <= TABLE_SIZE_MAX ||
                 fail(error, "%s: its capability table would be larger than 4MiB", spec->name)) &&
                decode_in_order(spec, json, table, error);
    json_decref(json);
    return made;
}

void table_encode(const struct table *table, struct buffer *out)
{
    CLEANUP(free_text) char *text = json_dumps(table->json, TABLE_JSON_FORM);
    if (!text)
        abort(); /* out of memory */
    buffer_append_text(out, text);
}
