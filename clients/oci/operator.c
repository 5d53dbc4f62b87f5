#include "clients/oci/operator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "policy/spec/document.h"

#define FILE_SIZE_MAX MIB

struct reader {
    const char *path;
    struct error *error;
};

bool operator_read_file(const char *path, struct buffer *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);
    struct stat status;
    bool ok = (fstat(fd, &status) == 0 && read_to_end(fd, out, FILE_SIZE_MAX)) ||
              fail_errno(error, "cannot read %s, of at most 1MiB", path);
    close(fd);
    if (ok && ((status.st_uid != 0 && status.st_uid != geteuid()) || (status.st_mode & 022)))
        return fail(error,
                    "%s decides what containers may do, so it must belong to root or to "
                    "you, and nobody else may write it: use chown, and chmod go-w",
                    path);
    return ok;
}

char *operator_path(const char *from, const char *path)
{
    return *path == '/' ? xstrdup(path)
                        : xasprintf("%.*s/%s", (int)(strrchr(from, '/') - from), from, path);
}

/* `format` has one %s, for the name. */
#define refuse(reader, node, format, name)                                                         \
    fail((reader)->error, "%s:%u:%u: " format, (reader)->path, (node)->place.line,                 \
         (node)->place.column, name)

static bool read_text(const struct reader *reader, const struct node *key, bool is_path,
                      const char **text)
{
    const struct node *value = key + 1;
    if (value->kind != NODE_SCALAR || !*value->text)
        return refuse(reader, key, "%s needs one value", key->text);
    *text = is_path ? operator_path(reader->path, value->text) : xstrdup(value->text);
    return true;
}

static bool read_grant(const struct reader *reader, const struct node *name, json_t *grant)
{
    const struct node *keys = name + 1;
    if (keys->kind != NODE_MAPPING || keys->count != 2)
        return refuse(reader, name, "%.80s takes one of bind, mounts_under, secret and listen",
                      name->text);
    const struct node *key = keys->children;
    bool is_path = strcmp(key->text, "bind") == 0 || strcmp(key->text, "mounts_under") == 0;
    const char *text;
    if (!is_path && strcmp(key->text, "secret") != 0 && strcmp(key->text, "listen") != 0)
        return refuse(reader, key,
                      "unknown key \"%.80s\": use bind, mounts_under, secret or listen", key->text);
    return read_text(reader, key, is_path, &text) &&
           json_object_set_new(grant, key->text, json_string_nocheck(text)) == 0;
}

static bool read_grants(const struct reader *reader, const struct node *key, json_t *grants)
{
    const struct node *names = key + 1;
    if (names->kind == NODE_LIST || (names->kind == NODE_SCALAR && *names->text))
        return refuse(reader, key, "%s is a mapping such as {data: {bind: /srv/data}}", key->text);
    for (size_t i = 0; i < names->count; i += 2) {
        json_t *grant = json_object();
        json_object_set_new(grants, names->children[i].text, grant);
        if (!read_grant(reader, &names->children[i], grant))
            return false;
    }
    return true;
}

static bool read_key(const struct reader *reader, const struct node *key,
                     struct operator_config *config)
{
    const char *unused, *flag;
    const struct {
        const char *name;
        bool is_path;
        const char **text;
    } texts[] = {
        {"version", false, &unused},
        {"cap", true, &config->cap},
        {"scratch", true, &config->scratch},
        {"cache", true, &config->cache},
        {"logs", true, &config->logs},
        {"resolv_conf", true, &config->resolv_conf},
        {"approver", true, &config->approver},
        {"approval_timeout", false, &config->approval_timeout},
        {"proxy", false, &config->proxy},
    };
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (strcmp(key->text, texts[i].name) == 0)
            return read_text(reader, key, texts[i].is_path, texts[i].text);
    if (strcmp(key->text, "grants") == 0)
        return read_grants(reader, key, config->grants);
    if (strcmp(key->text, "require_hardware") != 0)
        return refuse(reader, key, "unknown key \"%.80s\"", key->text);
    if (!read_text(reader, key, false, &flag))
        return false;
    config->require_hardware = strcmp(flag, "true") == 0;
    return config->require_hardware || strcmp(flag, "false") == 0 ||
           refuse(reader, key, "%s is true or false", key->text);
}

bool operator_load(struct operator_config *config, const char *path, struct error *error)
{
    *config = (struct operator_config){.scratch = "/var/tmp", .grants = json_object()};
    if (!path && access(OPERATOR_FILE, F_OK) != 0 && errno == ENOENT)
        return true;
    char folder[4096];
    path = path ?: OPERATOR_FILE;
    if (*path != '/' && !getcwd(folder, sizeof folder))
        return fail_errno(error, "cannot find %s", path);
    struct reader reader = {*path == '/' ? path : xasprintf("%s/%s", folder, path), error};
    struct buffer text = {0};
    struct node root;
    struct place where;
    if (!operator_read_file(reader.path, &text, error))
        return false;
    if (!document_parse(text.data, text.size, &root, &where, error))
        return fail(error, "%s:%u:%u: %s", reader.path, where.line, where.column, error->text);
    const struct node *version = root.kind == NODE_MAPPING ? node_get(&root, "version") : NULL;
    bool ok = (version && version->kind == NODE_SCALAR && strcmp(version->text, "1") == 0) ||
              fail(error, "%s must say \"version: 1\"", reader.path);
    for (size_t i = 0; ok && i < root.count; i += 2)
        ok = read_key(&reader, &root.children[i], config);
    node_free(&root);
    buffer_free(&text);
    return ok;
}
