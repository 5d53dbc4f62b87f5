#include "clients/serve/sandbox/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/alloc.h"
#include "policy/keys.h"

#define RECORD_VERSION  1
#define RECORD_SIZE_MAX (16 * MIB)

struct record record_copy(const struct record *record)
{
    json_incref(record->metadata);
    json_incref(record->variables);
    return *record;
}

void record_free(struct record *record)
{
    json_decrefp(&record->metadata);
    json_decrefp(&record->variables);
}

static bool find_folder(struct store *store, const char *path, struct error *error)
{
    if (!path) {
        store->path = state_folder("serve", error);
        return store->path != NULL;
    }

    if (!make_folders(path, S_IRWXU))
        return fail_errno(error, "cannot make %s", path);
    store->path = realpath(path, NULL);
    if (!store->path)
        return fail_errno(error, "cannot find %s", path);
    return true;
}

bool store_acquire(struct store *store, const char *path, struct error *error)
{
    if (!find_folder(store, path, error))
        return false;

    store->folder = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->folder < 0)
        return fail_errno(error, "cannot open %s", store->path);

    struct stat status = file_status(store->folder);
    if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)))
        return fail(error,
                    "%s is to hold the key and the sandboxes' memory, so it must be yours, "
                    "with mode 0700",
                    store->path);
    if (flock(store->folder, LOCK_EX | LOCK_NB) != 0)
        return fail(error, "another server uses %s; give this one its own with --state",
                    store->path);
    return true;
}

char *store_image_path(const struct store *store, const struct digest *image)
{
    struct digest_text digest = digest_format(image);
    return xasprintf("%s/%s.img", store->path, strchr(digest.text, ':') + 1);
}

char *store_checkpoint_path(const struct store *store, const struct token *name)
{
    return xasprintf("%s/%s.checkpoint", store->path, name->text);
}

char *store_draft_path(const struct store *store)
{
    return xasprintf("%s/%s.draft", store->path, token_new().text);
}

bool store_copy(const char *from, const char *draft, struct error *error)
{
    CLEANUP(close_fd) int source = open(from, O_RDONLY | O_CLOEXEC);
    CLEANUP(close_fd) int copy = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t size = source >= 0 && copy >= 0 ? 1 : -1;
    while (size > 0)
        size = sendfile(copy, source, NULL, GIB);

    if (size < 0)
        return fail_errno(error, "cannot copy %s to %s", from, draft);
    return true;
}

bool store_keep_image(const struct store *store, const char *draft, const struct digest *image,
                      struct error *error)
{
    CLEANUP(free_text) char *path = store_image_path(store, image);
    CLEANUP(close_fd) int fd = open(draft, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0)
        return fail_errno(error, "cannot sync %s", draft);
    if (rename(draft, path) != 0)
        return fail_errno(error, "cannot make %s", path);
    return true;
}

static bool write_synced(const char *path, const void *bytes, size_t size)
{
    CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !write_all(fd, bytes, size))
        return false;
    return fsync(fd) == 0;
}

static bool replace_file(const struct store *store, const char *name, const void *bytes,
                         size_t size, struct error *error)
{
    CLEANUP(free_text) char *draft = store_draft_path(store);
    if (!write_synced(draft, bytes, size) || renameat(AT_FDCWD, draft, store->folder, name) != 0) {
        error_set(error, true, "cannot write in %s", store->path);
        unlink(draft);
        return false;
    }

    if (fsync(store->folder) != 0)
        return fail_errno(error, "cannot sync %s", store->path);
    return true;
}

bool store_key(const struct store *store, struct token *key, struct error *error)
{
    CLEANUP(free_text) char *path = xasprintf("%s/key", store->path);
    CLEANUP(buffer_free) struct buffer text = {0};
    if (read_path(path, &text, sizeof key->text)) {
        if (!token_parse(key, text.data))
            return fail(error, "%s holds no key; remove it to get a new one", path);
        return true;
    }
    if (errno != ENOENT)
        return fail_errno(error, "cannot read %s", path);

    *key = token_new();
    return replace_file(store, "key", key->text, strlen(key->text), error);
}

static json_t *encode(const struct record *record)
{
    json_t *object = json_object();
    json_set_integer(object, "version", RECORD_VERSION);
    json_set_text(object, "id", record->id.text);
    json_object_set_new(object, "snapshot", json_boolean(record->is_snapshot));
    json_set_text(object, "source", record->source.text);
    json_set_text(object, "name", record->name);

    json_set_text(object, "template", record->template);
    json_set_text(object, "image", digest_format(&record->image).text);
    json_set_text(object, "checkpoint", record->checkpoint.text);
    json_object_set(object, "metadata", record->metadata);
    json_object_set(object, "variables", record->variables);

    json_set_text(object, "access_token", record->access_token.text);
    json_set_text(object, "traffic_token", record->traffic_token.text);
    json_object_set_new(object, "offline", json_boolean(record->is_offline));
    json_object_set_new(object, "began_offline", json_boolean(record->began_offline));
    json_object_set_new(object, "private", json_boolean(record->is_private));
    json_object_set_new(object, "pauses_at_timeout", json_boolean(record->pauses_at_timeout));
    json_object_set_new(object, "resumes_by_traffic", json_boolean(record->resumes_by_traffic));
    json_set_integer(object, "started_ms", (uint64_t)record->started_ms);
    json_set_integer(object, "ends_ms", (uint64_t)record->ends_ms);
    json_set_integer(object, "timeout_ms", (uint64_t)record->timeout_ms);
    return object;
}

static bool decode_name(char *name, const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key);
    if (!text || strlen(text) > TEMPLATE_NAME_MAX)
        return false;
    memcpy(name, text, strlen(text) + 1);
    return true;
}

static bool decode_names(const json_t *object, struct record *record)
{
    const struct {
        const char *key;
        struct token *token;
    } tokens[] = {
        {"id", &record->id},
        {"checkpoint", &record->checkpoint},
        {"access_token", &record->access_token},
        {"traffic_token", &record->traffic_token},
    };
    for (size_t i = 0; i < ARRAY_COUNT(tokens); i++)
        if (!token_parse(tokens[i].token, json_get_text(object, tokens[i].key)))
            return false;

    if (record->is_snapshot && !token_parse(&record->source, json_get_text(object, "source")))
        return false;
    if (!decode_name(record->name, object, "name"))
        return false;
    if (!decode_name(record->template, object, "template"))
        return false;

    const char *image = json_get_text(object, "image");
    return image && digest_parse(image, &record->image);
}

static bool decode(const json_t *object, struct record *record, struct error *error)
{
    if (json_get_integer(object, "version") != RECORD_VERSION)
        return fail(error, "this cordon reads only version %d", RECORD_VERSION);

    *record = (struct record){
        .is_snapshot = json_is_true(json_object_get(object, "snapshot")),
        .metadata = json_object_get(object, "metadata"),
        .variables = json_object_get(object, "variables"),
        .is_offline = !json_is_false(json_object_get(object, "offline")),
        .began_offline = !json_is_false(json_object_get(object, "began_offline")),
        .is_private = !json_is_false(json_object_get(object, "private")),
        .pauses_at_timeout = json_is_true(json_object_get(object, "pauses_at_timeout")),
        .resumes_by_traffic = json_is_true(json_object_get(object, "resumes_by_traffic")),
        .started_ms = json_get_integer(object, "started_ms"),
        .ends_ms = json_get_integer(object, "ends_ms"),
        .timeout_ms = json_get_integer(object, "timeout_ms"),
    };
    if (!json_is_object(record->metadata) || !json_is_object(record->variables))
        return fail(error, "it is damaged");
    if (!decode_names(object, record))
        return fail(error, "it is damaged");

    *record = record_copy(record);
    return true;
}

static bool read_record(const char *path, struct record *record, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_path(path, &text, RECORD_SIZE_MAX))
        return fail_errno(error, "it cannot be read");

    json_auto_t *object = json_parse_object(text.data, text.size, error);
    return object && decode(object, record, error);
}

/* What follows the hexadecimal name of one of the server's files, or "" for any other file. */
static const char *suffix_of(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");
    return digits >= sizeof(struct token) - 1 ? name + digits : "";
}

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

bool store_load(const struct store *store, void (*take)(void *context, struct record *record),
                void *context, struct error *error)
{
    CLEANUP(close_listing) DIR *listing = opendir(store->path);
    if (!listing)
        return fail_errno(error, "cannot list %s", store->path);

    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(suffix_of(entry->d_name), ".json") != 0)
            continue;

        CLEANUP(free_text) char *path = xasprintf("%s/%s", store->path, entry->d_name);
        struct record record;
        if (!read_record(path, &record, error))
            return fail(error, "%s: %s. Nothing has been removed", path, error->text);
        take(context, &record);
    }
    return true;
}

void store_sweep(const struct store *store, const json_t *needed)
{
    CLEANUP(close_listing) DIR *listing = opendir(store->path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *suffix = suffix_of(entry->d_name);
        bool is_record_or_foreign = *suffix != '.' || strcmp(suffix, ".json") == 0;
        if (!is_record_or_foreign && !json_object_get(needed, entry->d_name))
            unlinkat(store->folder, entry->d_name, 0);
    }
}

bool store_write(const struct store *store, const struct record *record, struct error *error)
{
    json_auto_t *object = encode(record);
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, object);

    CLEANUP(free_text) char *name = xasprintf("%s.json", record->id.text);
    return replace_file(store, name, text.data, text.size, error);
}

void store_remove_checkpoint(const struct store *store, const struct token *name)
{
    CLEANUP(free_text) char *path = store_checkpoint_path(store, name);
    if (*name->text)
        unlink(path);
}

void store_remove(const struct store *store, const struct record *record)
{
    if (!*record->checkpoint.text)
        return;

    CLEANUP(free_text) char *name = xasprintf("%s.json", record->id.text);
    unlinkat(store->folder, name, 0);
    fsync(store->folder);
    store_remove_checkpoint(store, &record->checkpoint);
}
