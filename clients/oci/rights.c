#include "clients/oci/rights.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "clients/oci/operator.h"
#include "clients/oci/rootfs.h"
#include "policy/review/widening.h"
#include "policy/spec.h"
#include "policy/spec/document.h"

#define DEFAULT_CAP  "{cordon: 1, spawn: true}"
#define DEFAULT_SPEC "{cordon: 1}"
#define IMAGE_SPEC   "the image's " RIGHTS_FILE

static json_t *json_of(const struct node *node)
{
    if (node->kind == NODE_SCALAR) {
        bool is_null = node->plain &&
                       (!*node->text || !strcmp(node->text, "null") || !strcmp(node->text, "~"));
        return is_null ? json_null() : json_string(node->text);
    }
    json_t *json = node->kind == NODE_LIST ? json_array() : json_object();
    for (size_t i = 0; i < node->count; i++) {
        if (node->kind == NODE_LIST)
            json_array_append_new(json, json_of(&node->children[i]));
        else if (i % 2)
            json_object_set_new(json, node->children[i - 1].text, json_of(&node->children[i]));
    }
    return json;
}

static bool is_allowed(const char *key)
{
    static const char *const keys[] = {"cordon", "spawn",      "limits", "grants",
                                       "bands",  "start_band", "narrow"};
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

static bool parse(struct rights *rights, const char *name, const struct buffer *text,
                  struct error *error)
{
    struct node root;
    struct place where;
    if (!document_parse(text->data, text->size, &root, &where, error))
        return fail(error, "%s:%u:%u: %s", name, where.line, where.column, error->text);
    bool ok = root.kind == NODE_MAPPING || fail(error, "%s must start with \"cordon: 1\"", name);
    for (const struct node *key = root.children; ok && key < root.children + root.count; key += 2)
        ok = is_allowed(key->text) ||
             fail(error,
                  "%s:%u:%u: a container's spec cannot have \"%.80s\". It takes cordon, spawn, "
                  "limits, grants, bands, start_band and narrow; the container says what runs",
                  name, key->place.line, key->place.column, key->text);
    if (ok) {
        rights->spec = json_of(&root);
        json_object_set_new(rights->spec, "base", json_string(RIGHTS_BASE));
    }
    node_free(&root);
    return ok;
}

void rights_format(const json_t *spec, struct buffer *out)
{
    char *text = json_dumps(spec, JSON_ENSURE_ASCII | JSON_COMPACT);
    /* JSON lets this one control character stand unescaped, and YAML does not. */
    for (const char *at = text; at && *at; at++)
        buffer_append(out, *at == 0x7f ? "\\u007f" : at, *at == 0x7f ? 6 : 1);
    free(text);
}

const char *rights_skip_place(const char *message)
{
    const char *place = strstr(message, ":1:");
    const char *end = place ? place + 3 + strspn(place + 3, "0123456789") : NULL;
    return end && strncmp(end, ": ", 2) == 0 ? end + 2 : message;
}

static bool make_table(struct rights *rights, const char *name, struct spec_resolved *resolved,
                       struct error *error)
{
    struct buffer text = {0};
    struct spec spec;
    resolved->program = "/program"; /* what runs is no part of the comparison */
    rights_format(rights->spec, &text);
    bool ok = spec_parse("spec", text.data, text.size, &spec, error);
    if (ok) {
        ok = spec_make_table(&spec, resolved, &rights->table, error);
        spec_free(&spec);
    }
    buffer_free(&text);
    return ok || fail(error, "%s: %s", name, rights_skip_place(error->text));
}

static bool read_beside_cap(void *cap, const char *path, struct buffer *out, struct error *error)
{
    return operator_read_file(operator_path(cap, path), out, error);
}

static bool read_in_rootfs(void *rootfs, const char *path, struct buffer *out, struct error *error)
{
    return rootfs_read_file(*(int *)rootfs, path, out, error);
}

static bool load_cap(struct rights *cap, const char *path, struct error *error)
{
    struct spec_resolved resolved = {.read_file = read_beside_cap, .context = (char *)path};
    struct buffer text = {0};
    const char *name = path ?: "the default cap";
    if (!path)
        buffer_append_text(&text, DEFAULT_CAP);
    bool ok = (!path || operator_read_file(path, &text, error)) && parse(cap, name, &text, error) &&
              make_table(cap, name, &resolved, error);
    buffer_free(&text);
    return ok;
}

/* What the image leaves open is the cap's, or each image would have to know each host's limits. */
static void inherit(json_t *spec, const struct rights *capped)
{
    const json_t *cap = capped->spec;
    json_t *limits = json_object_get(spec, "limits");
    if (!limits || json_is_null(limits))
        json_object_set_new(spec, "limits", limits = json_object());
    bool has_own_share = json_object_get(limits, "cpu") != NULL;
    json_object_update_missing(limits, json_object_get(cap, "limits"));

    /* The cap's share may be more than the image's fewer vCPUs can be given, and so no limit. */
    const char *cpus = json_get_text(limits, "cpus");
    if (!has_own_share && cpus && capped->table.limits.cpu_percent > 100 * strtoull(cpus, NULL, 10))
        json_object_del(limits, "cpu");

    if (!json_object_get(spec, "spawn"))
        json_object_set(spec, "spawn", json_object_get(cap, "spawn"));
}

static bool load_image_spec(struct rights *rights, int rootfs, const struct rights *cap,
                            struct error *error)
{
    struct spec_resolved resolved = {.read_file = read_in_rootfs, .context = &rootfs};
    struct buffer text = {0};
    bool ok = rootfs_read_file(rootfs, RIGHTS_FILE, &text, error);
    if (!ok && errno == ENOENT) {
        buffer_append_text(&text, DEFAULT_SPEC);
        ok = true;
    }
    ok = ok && parse(rights, IMAGE_SPEC, &text, error);
    buffer_free(&text);
    if (ok)
        inherit(rights->spec, cap);
    return ok && make_table(rights, IMAGE_SPEC, &resolved, error);
}

/* The comparison's indented lines, as one. */
static void join_lines(char *lines, struct buffer *out)
{
    for (char *line; (line = strsep(&lines, "\n")) && *line;)
        buffer_printf(out, "%s%s", out->size ? "; " : "", line + strspn(line, " "));
}

bool rights_load(struct rights *rights, int rootfs, const char *cap_path, struct error *error)
{
    struct rights cap;
    if (!load_cap(&cap, cap_path, error) || !load_image_spec(rights, rootfs, &cap, error))
        return false;
    struct buffer wider = {0}, list = {0};
    describe_widenings(&wider, &cap.table, &rights->table);
    if (!wider.size)
        return true;
    join_lines(wider.data, &list);
    return fail(error, IMAGE_SPEC " asks for more than %s allows: %s",
                cap_path ?: "a host with no cap in " OPERATOR_FILE, list.data);
}
