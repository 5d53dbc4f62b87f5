#include "clients/serve/api/guest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

/* NULL for the user that the template's spec gives. */
static char *choose_user(const struct exchange *exchange)
{
    const char *named = exchange_parameter(exchange, "username");
    if (named)
        return xstrdup(named);

    const char *login = exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    if (login) {
        /* A login that cannot be read gives the name "", which no image has. */
        const char *encoded = strncmp(login, "Basic ", 6) == 0 ? login + 6 : "";
        CLEANUP(buffer_free) struct buffer pair = {0};
        bool is_read = base64_decode(&pair, encoded, strlen(encoded)) && pair.size > 0;
        return is_read ? xstrndup(pair.data, strcspn(pair.data, ":")) : xstrdup("");
    }

    CLEANUP(record_free) struct record record = sandbox_record(exchange->sandbox);
    const struct templates *templates = exchange->server->fleet->templates;
    return templates_find(templates, record.template)->has_user ? xstrdup(TEMPLATE_USER) : NULL;
}

struct call *guest_open(struct exchange *exchange, struct shell_request request)
{
    CLEANUP(free_text) char *user = choose_user(exchange);
    CLEANUP(free_text) char *folder = NULL;
    request.user = user;

    /* Root's home may be missing from an image, and root's commands must run all the same. */
    bool is_at_home = user && strcmp(user, "root") != 0;
    const char *wanted = request.folder ? request.folder : "";
    if (is_at_home && wanted[0] != '/' && wanted[0] != '~') {
        folder = xasprintf("~%s%s", *wanted ? "/" : "", wanted);
        request.folder = folder;
    }
    return call_open(exchange->vm, &request, exchange->client, &exchange->failure);
}

bool guest_ask(struct exchange *exchange, struct shell_request request)
{
    CLEANUP(call_close) struct call *call = guest_open(exchange, request);
    return call && call_finish(call, &exchange->failure);
}

/* A new array of NAME=VALUE. */
static json_t *assignments_of(struct sandbox *sandbox, json_t *own)
{
    CLEANUP(record_free) struct record record = sandbox_record(sandbox);
    json_auto_t *variables = json_copy(record.variables);
    if (json_is_object(own))
        json_object_update(variables, own);

    json_t *assignments = json_array(), *value;
    const char *name;
    json_object_foreach (variables, name, value)
        json_array_append_new(assignments, json_sprintf("%s=%s", name, json_string_value(value)));
    return assignments;
}

bool guest_start(struct exchange *exchange, struct shell_request request, json_t *variables,
                 json_t *note, uint64_t *pid)
{
    CLEANUP(buffer_free) struct buffer note_text = {0};
    json_append_line(&note_text, note);
    json_decref(note);

    json_auto_t *assignments = assignments_of(exchange->sandbox, variables);
    struct words words = {0};
    for (size_t i = 0; i < json_array_size(assignments); i++)
        words_add(&words, json_string_value(json_array_get(assignments, i)));

    request.type = SHELL_RUN;
    request.variables = words.items;
    request.note = note_text.data;
    call_close(&exchange->call);
    exchange->call = guest_open(exchange, request);
    free(words.items);
    return exchange->call && call_await_open(exchange->call, pid, &exchange->failure);
}

static const char *type_of(uint32_t mode)
{
    if (S_ISDIR(mode))
        return "FILE_TYPE_DIRECTORY";
    return S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
}

static json_t *permissions_of(uint32_t mode)
{
    char text[] = "-rwxrwxrwx";
    if (S_ISDIR(mode))
        text[0] = 'd';
    if (S_ISLNK(mode))
        text[0] = 'L';

    for (size_t i = 1; text[i]; i++)
        if (!(mode & (uint32_t)S_IRUSR >> (i - 1)))
            text[i] = '-';
    return json_string(text);
}

/* Without empty and "." segments. ".." stays, since it may follow a link. */
static char *tidy_path(const char *folder, const char *name)
{
    CLEANUP(free_text) char *joined = xasprintf("%s/%s", folder, name);
    struct buffer path = {0};
    char *rest;
    for (char *part = strtok_r(joined, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
        if (strcmp(part, ".") != 0)
            buffer_printf(&path, "/%s", part);
    return path.data ? path.data : xstrdup("/");
}

/* The link has checked that the entry's four strings are there. */
json_t *guest_entry(const struct call_event *event, const char *folder)
{
    struct shell_entry facts;
    memcpy(&facts, event->bytes, sizeof facts);
    const char *name = event->bytes + sizeof facts;
    const char *target = strchr(name, '\0') + 1;
    const char *owner = strchr(target, '\0') + 1;
    const char *group = strchr(owner, '\0') + 1;
    CLEANUP(free_text) char *path = tidy_path(folder, name);

    json_t *entry = json_object();
    json_object_set_new(entry, "name", json_guest_text(strrchr(path, '/') + 1));
    json_object_set_new(entry, "path", json_guest_text(path));
    json_set_text(entry, "type", type_of(facts.mode));
    json_object_set_new(entry, "size", json_sprintf("%lu", MIN(facts.size, (uint64_t)INT64_MAX)));
    json_set_integer(entry, "mode", facts.mode & ACCESSPERMS);
    json_object_set_new(entry, "permissions", permissions_of(facts.mode));
    json_object_set_new(entry, "owner", json_guest_text(owner));
    json_object_set_new(entry, "group", json_guest_text(group));
    json_object_set_new(entry, "modifiedTime", json_time(facts.mtime, facts.mtime_ns));
    if (S_ISLNK(facts.mode))
        json_object_set_new(entry, "symlinkTarget", json_guest_text(target));
    return entry;
}

json_t *guest_stat(struct exchange *exchange, const char *path, uint32_t flags)
{
    struct shell_request request = {SHELL_STAT, flags, .path = path};
    CLEANUP(call_close) struct call *call = guest_open(exchange, request);
    if (!call)
        return NULL;

    struct call_event event = call_await(call);
    if (event.type == SHELL_ENTRY)
        return guest_entry(&event, "");
    if (event.type != SHELL_END || call_ended_well(&event, &exchange->failure))
        return refuse_null(&exchange->failure, FAILURE_INTERNAL,
                           "the sandbox's shell gave no entry");
    return NULL;
}
