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

#include "base/alloc.h"
#include "base/io.h"
#include "policy/spec/private.h"
#include "policy/spec/scalar.h"

#define SPEC_VERSION "1"

static bool check_version(const struct node *root, struct place *where, struct error *error)
{
    const struct node *version = node_get(root, "cordon");

    /* If it is missing or no scalar, the conversion says so. */
    if (!version || version->kind != NODE_SCALAR || strcmp(version->text, SPEC_VERSION) == 0)
        return true;

    *where = version->place;
    return fail(error, "this cordon reads specs of version " SPEC_VERSION ", not \"%.80s\"",
                version->text);
}

/* Returns the spec as JSON, or NULL. */
static json_t *read_text(struct conversion *conversion, const void *text, size_t size)
{
    CLEANUP(node_free) struct node root;
    if (!document_parse(text, size, &root, &conversion->where, conversion->error))
        return NULL;

    /* This comes first, since another version's keys would be unknown here. */
    if (!check_version(&root, &conversion->where, conversion->error))
        return NULL;
    return convert_spec(conversion, &root);
}

/* Without `to`, a file has the same path in the guest as on the host. */
static bool place_file_as_it_is(const struct spec *spec, struct spec_file *file,
                                struct error *error)
{
    file->to = guest_path_normal(file->from.path);
    if (file->to)
        return true;

    error_set(error, false, "a path with \"..\" needs a place inside: {from: %s, to: /PATH}",
              file->from.path);
    return spec_blame(spec, &file->from, error);
}

static bool place_file(const struct spec *spec, struct spec_file *file, const json_t *to,
                       struct error *error)
{
    const char *text = json_string_value(to);

    if (*text == '/')
        file->to = guest_path_normal(text);
    if (!file->to) {
        error_set(error, false,
                  "to is a path inside the task, so it starts with \"/\" and has no \"..\"");
        return spec_blame_value(spec, to, error);
    }

    file->to_folder = text[strlen(text) - 1] == '/';
    return true;
}

static bool read_files(struct spec *spec, const json_t *files, struct error *error)
{
    spec->file_count = json_array_size(files);
    spec->files = xcalloc(spec->file_count, sizeof *spec->files);

    for (size_t i = 0; i < spec->file_count; i++) {
        struct spec_file *file = &spec->files[i];
        const json_t *entry = json_array_get(files, i);
        const json_t *to = json_object_get(entry, "to");

        file->from = spec_path_at(spec, entry, "from");
        bool placed =
            to ? place_file(spec, file, to, error) : place_file_as_it_is(spec, file, error);
        if (!placed)
            return false;
    }
    return true;
}

/* Reads the keys that the builder needs. */
static bool read_sources(struct spec *spec, struct error *error)
{
    const json_t *json = spec->private->json;

    spec->program = spec_path_at(spec, json, "program");
    spec->base = spec_path_at(spec, json, "base");
    spec->kernel = spec_path_at(spec, json, "kernel");
    spec->user = spec_path_at(spec, json, "user");
    spec->workdir = json_string_value(json_object_get(json, "workdir"));

    if (!spec->program.path && !spec->base.path) {
        error_set(error, false, "a spec needs the key \"program\", such as program: /bin/cat");
        return spec_blame_value(spec, json, error);
    }
    return read_files(spec, json_object_get(json, "files"), error);
}

static bool read_stand_in_ca(void *context, const char *path, struct buffer *out,
                             struct error *error)
{
    (void)context;
    (void)path;
    (void)error;

    buffer_append_text(out, TABLE_CA_BEGIN TABLE_CA_END);
    return true;
}

/* Makes a table with stand-ins for what only the builder knows, to find the spec's own faults. */
static bool check_table(const struct spec *spec, struct error *error)
{
    const struct spec_resolved stand_ins = {.program = "/program", .read_file = read_stand_in_ca};
    struct table table;

    if (!spec_make_table(spec, &stand_ins, &table, error))
        return false;
    table_free(&table);
    return true;
}

static bool fill_spec(struct spec *spec, const void *text, size_t size, struct error *error)
{
    struct conversion *conversion = &spec->private->conversion;

    conversion->error = error;
    spec->private->json = read_text(conversion, text, size);
    if (!spec->private->json) {
        struct spec_path where = {NULL, conversion->where.line, conversion->where.column};
        return spec_blame(spec, &where, error);
    }

    if (!read_sources(spec, error))
        return false;
    return check_table(spec, error);
}

bool spec_parse(const char *name, const void *text, size_t size, struct spec *spec,
                struct error *error)
{
    if (size > SPEC_SIZE_MAX)
        return fail(error, "%s is not an image, and is larger than the 1MiB that a spec may be",
                    name);

    *spec = (struct spec){.name = xstrdup(name), .private = xcalloc(1, sizeof *spec->private)};
    if (!fill_spec(spec, text, size, error)) {
        spec_free(spec);
        return false;
    }
    return true;
}

bool spec_load(const char *path, struct spec *spec, struct error *error)
{
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);

    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_to_end(fd, &text, SPEC_SIZE_MAX)) {
        if (errno == EFBIG)
            return fail(error, "%s is larger than the 1MiB that a spec may be", path);
        return fail_errno(error, "cannot read %s", path);
    }
    return spec_parse(path, text.data, text.size, spec, error);
}

void spec_free(struct spec *spec)
{
    for (size_t i = 0; i < spec->file_count; i++)
        free((char *)spec->files[i].to);
    free(spec->files);

    if (spec->private) {
        json_decref(spec->private->json);
        buffer_free(&spec->private->conversion.origins);
    }
    free(spec->private);

    free(spec->name);
    *spec = (struct spec){0};
}
