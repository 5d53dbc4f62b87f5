/* The start of a task's file grants, once their bindings are checked, and their release. */
#include "launcher/files/files.h"

#include <stdlib.h>

#include "base/json.h"
#include "guest/abi/export.h"
#include "launcher/files/folder.h"
#include "launcher/files/pack.h"

#define SPILL_PAGE_SIZE   4096
#define SPILL_SPARE_PAGES 10000

/* Records, for a receipt, what a volume or a disk holds at the start. */
static bool note_digests(struct file_grant *file, int fd, struct error *error)
{
    json_t *digests = pack_digests(fd, file->host_path, error);
    if (!digests)
        return false;
    json_object_set_new(file->facts, "before", digests);
    return true;
}

/* /var/tmp comes before /tmp, which is often memory. */
int open_temporary_file(struct error *error)
{
    const char *chosen = getenv("TMPDIR");
    bool is_chosen = chosen && *chosen;
    const char *folder = is_chosen ? chosen : "/var/tmp";

    int fd = open_unnamed_file(folder);
    if (fd < 0 && !is_chosen) {
        folder = "/tmp";
        fd = open_unnamed_file(folder);
    }

    if (fd < 0)
        error_set(error, true, "cannot make a temporary file in %s (see TMPDIR)", folder);
    return fd;
}

/* `lower_fd` is an empty file. */
static bool take_carried(const struct files *files, struct file_grant *file, struct error *error)
{
    file->is_carried = true;
    json_object_set_new(file->facts, "carried", json_true());
    return carry_extract(&files->carried, file->grant->name, file->lower_fd, &file->lower_size,
                         error);
}

static bool start_input(const struct files *files, struct file_grant *file, struct error *error)
{
    file->lower_fd = open_temporary_file(error);
    if (file->lower_fd < 0)
        return false;
    if (file->is_carried)
        return take_carried(files, file, error);

    struct packed packed;
    if (!pack_input(file->host_path, file->lower_fd, files->want_digests, &packed, error))
        return false;

    file->lower_size = packed.size;
    if (packed.digests)
        json_object_set_new(file->facts, "before", packed.digests);
    json_set_integer(file->facts, "entries", packed.entries);
    json_set_integer(file->facts, "bytes", packed.bytes);
    return true;
}

static bool start_disk(const struct files *files, struct file_grant *file, struct error *error)
{
    bool writable = file->grant->writable;
    if (!raw_disk_open(file->host_path, writable, &file->disk_fd, &file->disk_size, error))
        return false;

    if (!files->want_digests)
        return true;
    return note_digests(file, file->disk_fd, error);
}

/*
 * The spill disk lies beside the files that it will become, and the monitor lets no write pass its
 * end. Each file ends in part of a page, so beyond the grant's size there is room for many of
 * those, though not for as many as there may be files. The guest keeps any others in its memory.
 */
static bool open_spill(const struct files *files, struct file_grant *file, struct error *error)
{
    uint64_t quota = file->grant->size;
    uint64_t spare_pages = SPILL_SPARE_PAGES + quota / 4 / SPILL_PAGE_SIZE;
    if (files->has_page_per_entry)
        spare_pages = export_entries_allowed(quota);
    file->spill_size = (quota / SPILL_PAGE_SIZE + spare_pages) * SPILL_PAGE_SIZE;

    file->spill_fd = open_unnamed_file(file->host_path);
    if (file->spill_fd < 0)
        return fail_errno(error, "cannot write in %s", file->host_path);
    return true;
}

static bool open_volume_content(const struct files *files, struct file_grant *file,
                                struct error *error)
{
    if (!store_open_volume_files(&file->store, &file->lower_fd, &file->lower_size, error))
        return false;

    /* A volume that has files of its own is never replaced by what a checkpoint carries. */
    if (file->lower_fd < 0 && carry_has(&files->carried, file->grant->name)) {
        file->lower_fd = open_unnamed_file(file->host_path);
        if (file->lower_fd < 0)
            return fail_errno(error, "cannot write in %s", file->host_path);
        return take_carried(files, file, error);
    }

    if (!files->want_digests || file->lower_fd < 0)
        return true;
    return note_digests(file, file->lower_fd, error);
}

static bool start_output_or_volume(const struct files *files, struct file_grant *file,
                                   struct error *error)
{
    const struct grant *grant = file->grant;
    if (!store_open(&file->store, grant->kind, file->host_path, error))
        return false;
    if (grant->kind == GRANT_VOLUME && !open_volume_content(files, file, error))
        return false;
    if (!open_spill(files, file, error))
        return false;
    return unpacker_start(&file->unpacker, grant->kind, grant->size, file->store.draft, error);
}

static bool start_grant(const struct files *files, struct file_grant *file, struct error *error)
{
    const struct grant *grant = file->grant;
    bool has_started;
    if (grant->kind == GRANT_INPUT)
        has_started = start_input(files, file, error);
    else if (grant->kind == GRANT_DISK)
        has_started = start_disk(files, file, error);
    else
        has_started = start_output_or_volume(files, file, error);

    if (!has_started)
        return fail(error, "%s %s: %s", grant_kind_name(grant->kind), grant->name, error->text);
    return true;
}

bool files_start(struct files *files, struct error *error)
{
    /* Inputs come last: they can take long, and the others can be refused at once. */
    for (size_t i = 0; i < files->count; i++) {
        struct file_grant *file = &files->grants[i];
        if (file->grant->kind != GRANT_INPUT && !start_grant(files, file, error))
            return false;
    }

    for (size_t i = 0; i < files->count; i++) {
        struct file_grant *file = &files->grants[i];
        if (file->grant->kind == GRANT_INPUT && !start_grant(files, file, error))
            return false;
    }
    return true;
}

json_t *files_carry(const struct files *files, int checkpoint, struct error *error)
{
    json_auto_t *places = json_object();
    for (size_t i = 0; i < files->count; i++) {
        const struct file_grant *file = &files->grants[i];
        if (file->lower_fd < 0)
            continue;
        if (!carry_append(checkpoint, places, file->grant->name, file->lower_fd, file->lower_size,
                          error))
            return NULL;
    }
    return json_incref(places);
}

void files_close(struct files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct file_grant *file = &files->grants[i];

        /* The helper goes first, so that nothing is added to a draft that is being removed. */
        unpacker_close(&file->unpacker);
        store_close(&file->store);

        close_fd(&file->lower_fd);
        close_fd(&file->spill_fd);
        close_fd(&file->disk_fd);
        free(file->host_path);
    }
    json_decrefp(&files->report);
    files->count = 0;
}
