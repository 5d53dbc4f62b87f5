#include "image/base/unpacked.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/process.h"
#include "image/base/helper.h"
#include "image/base/store.h"
#include "image/base/unpack.h"
#include "image/build/scratch.h"

#define LISTING_SIZE_MAX GIB

struct loader {
    struct stage *stage;
    struct list nodes; /* by the number of their record */
    uint64_t spool_size;
    struct error *error;
};

static uint64_t size_of(int fd)
{
    return (uint64_t)file_status(fd).st_size;
}

static bool run_helper(int archive, const char *tag, int spool, int listing_file,
                       struct buffer *listing, struct progress *progress, struct error *error)
{
    const int fds[BASE_FD_COUNT] = {-1, -1, -1, archive, spool, listing_file};
    const char *argv[] = {"cordon-build", BASE_HELPER_COMMAND, tag, NULL};
    const struct spawn spawn = {
        .path = process_self(),
        .argv = argv,
        .fds = fds,
        .fd_count = BASE_FD_COUNT,
    };
    struct process helper;
    if (!process_spawn(&helper, &spawn, error))
        return false;

    while (poll(&(struct pollfd){.fd = helper.fd, .events = POLLIN}, 1, 100) == 0)
        progress_show(progress, "unpacking the base", size_of(spool) / MIB, "MiB");
    int status = process_wait(&helper);

    if (!read_to_end(listing_file, listing, LISTING_SIZE_MAX))
        return fail_errno(error, "cannot read the list of its files");
    if (status == EXIT_FAILURE && listing->size > 0)
        return fail(error, "%s", listing->data);
    if (status != EXIT_SUCCESS)
        return fail(error, "unpacking it failed, with status %d", status);
    return true;
}

bool unpacked_make(int archive, const char *tag, int out, int scratch, struct progress *progress,
                   struct error *error)
{
    CLEANUP(close_fd) int listing_file = draft_open_scratch(scratch, error);
    CLEANUP(buffer_free) struct buffer rest = {0};
    if (listing_file < 0)
        return false;
    if (!run_helper(archive, tag, out, listing_file, &rest, progress, error))
        return false;

    struct store_trailer trailer = {.spool_size = size_of(out), .listing_size = rest.size};
    buffer_append(&rest, &trailer, sizeof trailer);
    if (!pwrite_all(out, rest.data, rest.size, trailer.spool_size))
        return fail_errno(error, "cannot write a temporary file");
    return true;
}

/* Docker takes a lone string for a list of one. */
static bool read_strings(struct pool *pool, const json_t *value, struct words *out)
{
    bool is_lone = json_is_string(value);
    if (value && !is_lone && !json_is_array(value) && !json_is_null(value))
        return false;

    out->count = is_lone ? 1 : json_array_size(value);
    out->items = pool_new(pool, (out->count + 1) * sizeof *out->items);
    for (size_t i = 0; i < out->count; i++) {
        const char *text = json_string_value(is_lone ? value : json_array_get(value, i));
        if (!text)
            return false;
        out->items[i] = pool_printf(pool, "%s", text);
    }
    return true;
}

/* To Docker, a name with no value is a variable that is not set. */
static void drop_unset_variables(struct words *env)
{
    size_t kept = 0;
    for (size_t i = 0; i < env->count; i++)
        if (strchr(env->items[i], '=') && env->items[i][0] != '=')
            env->items[kept++] = env->items[i];
    env->count = kept;
    env->items[kept] = NULL;
}

static bool read_settings(struct pool *pool, const char *line, size_t size,
                          struct base_defaults *defaults, struct error *error)
{
    json_auto_t *settings = json_parse_object(line, size, error);
    if (!settings)
        return fail(error, "its settings are not valid: %s", error->text);

    if (!read_strings(pool, json_object_get(settings, "Entrypoint"), &defaults->entrypoint))
        return fail(error, "its Entrypoint is not a list of strings");
    if (!read_strings(pool, json_object_get(settings, "Cmd"), &defaults->command))
        return fail(error, "its Cmd is not a list of strings");
    if (!read_strings(pool, json_object_get(settings, "Env"), &defaults->env))
        return fail(error, "its Env is not a list of strings");
    drop_unset_variables(&defaults->env);

    /* ENTRYPOINT [""] is how a Dockerfile takes away the one that it has inherited. */
    if (defaults->entrypoint.count == 1 && *defaults->entrypoint.items[0] == '\0')
        defaults->entrypoint.count = 0;

    const char *workdir = json_get_text(settings, "WorkingDir");
    if (workdir && *workdir)
        defaults->workdir = path_normal(pool, workdir);
    const char *user = json_get_text(settings, "User");
    if (user && *user)
        defaults->user = pool_printf(pool, "%s", user);

    const char *volume;
    const json_t *unused;
    json_object_foreach (json_object_get(settings, "Volumes"), volume, unused)
        list_add(&defaults->volumes, path_normal(pool, volume));
    pool_keep(pool, defaults->volumes.items);
    return true;
}

static bool check_record(const struct loader *loader, const struct base_record *record)
{
    if (record->parent >= loader->nodes.count || record->same_as >= loader->nodes.count ||
        record->offset > loader->spool_size || record->size > loader->spool_size - record->offset)
        return fail(loader->error, "the list of its files is damaged");

    const struct tree_node *up = loader->nodes.items[record->parent];
    for (size_t depth = 1; up != loader->stage->tree.root; depth++) {
        if (depth == STAGE_DEPTH_MAX)
            return fail(loader->error, "a path is deeper than %d folders", STAGE_DEPTH_MAX);
        up = up->parent;
    }
    return true;
}

static bool add_record(struct loader *loader, const struct base_record *record, const char *name,
                       const char *target)
{
    struct stage *stage = loader->stage;
    if (!check_record(loader, record))
        return false;

    struct tree_node *parent = loader->nodes.items[record->parent];
    if (record->same_as) {
        struct tree_node *twin = loader->nodes.items[record->same_as];
        list_add(&loader->nodes, twin);
        return tree_link(&stage->tree, parent, name, twin, loader->error);
    }

    mode_t mode = record->mode & (S_IFMT | ALLPERMS);
    struct tree_node *node;
    if (S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode))
        node = tree_add(&stage->tree, parent, name, mode, target, loader->error);
    else
        node = tree_add_special(&stage->tree, parent, name, mode, loader->error);
    if (!node)
        return false;

    node->owner = record->owner;
    node->group = record->group;
    node->mtime = record->mtime;
    if (S_ISREG(mode)) {
        struct origin *origin = pool_new(&stage->pool, sizeof *origin);
        *origin = (struct origin){.in_base = true, .offset = record->offset, .size = record->size};
        node->data = origin;
    }
    list_add(&loader->nodes, node);
    return true;
}

/* There is a NUL at `end`, so no string runs past it. */
static bool add_records(struct loader *loader, const char *at, const char *end)
{
    struct base_record record;
    while (end - at > (ptrdiff_t)sizeof record) {
        memcpy(&record, at, sizeof record);
        const char *name = at + sizeof record;
        const char *target = MIN(name + strlen(name) + 1, end);
        at = MIN(target + strlen(target) + 1, end);

        if (!add_record(loader, &record, name, target))
            return false;
    }
    return true;
}

static bool read_listing(int fd, struct store_trailer *trailer, struct buffer *listing)
{
    uint64_t size = size_of(fd);
    if (size < sizeof *trailer)
        return false;
    size -= sizeof *trailer;

    if (!pread_exactly(fd, trailer, sizeof *trailer, size))
        return false;
    if (trailer->listing_size > MIN(size, LISTING_SIZE_MAX) ||
        trailer->spool_size != size - trailer->listing_size)
        return false;

    char *room = buffer_reserve(listing, trailer->listing_size);
    if (!pread_exactly(fd, room, trailer->listing_size, trailer->spool_size))
        return false;
    buffer_commit(listing, trailer->listing_size);
    return true;
}

bool unpacked_load(struct stage *stage, struct base_defaults *defaults, struct error *error)
{
    struct store_trailer trailer;
    CLEANUP(buffer_free) struct buffer listing = {0};
    if (!read_listing(stage->base, &trailer, &listing))
        return fail(error, "the list of its files cannot be read");

    const char *end = listing.data + listing.size;
    size_t line_size = strcspn(listing.data, "\n");
    if (!read_settings(&stage->pool, listing.data, line_size, defaults, error))
        return false;

    struct loader loader = {.stage = stage, .spool_size = trailer.spool_size, .error = error};
    list_add(&loader.nodes, stage->tree.root);
    bool ok = add_records(&loader, MIN(listing.data + line_size + 1, end), end);
    list_free(&loader.nodes);
    return ok;
}
