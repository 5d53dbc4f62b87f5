/*
 * The life of a task's file grants, once their bindings are checked.
 *
 * A guest's memory holds only its changes to an input or a volume. The rest is on the grant's lower
 * disk, which a resumed task makes afresh from its binding. A fork must not depend on what that
 * holds by then, so its checkpoint carries a copy of each lower disk as well.
 */
#include "launcher/files/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "guest/abi/export.h"
#include "launcher/files/folder.h"
#include "launcher/files/pack.h"
#include "launcher/log/notices.h"
#include "policy/quantity.h"

#define SPILL_PAGE_SIZE   4096
#define SPILL_SPARE_PAGES 10000

/* Records, for a receipt, what a grant holds at the start or the end. `fd` may be -1. */
static bool note_digests(const struct files *files, struct file_grant *file, int fd,
                         const char *when, struct error *error)
{
    if (!files->want_digests || fd < 0)
        return true;
    return pack_digests(fd, file->host_path, file->facts, when, error);
}

/* The start. */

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

/* A place outside the checkpoint fails to be read. */
static bool take_carried(const struct files *files, struct file_grant *file, struct error *error)
{
    file->lower_fd = open_temporary_file(error);
    if (file->lower_fd < 0)
        return false;
    file->is_carried = true;
    json_object_set_new(file->facts, "carried", json_true());

    const json_t *place = json_object_get(files->carried, file->grant->name);
    uint64_t offset = (uint64_t)json_get_integer(place, "offset");
    file->lower_size = (uint64_t)json_get_integer(place, "size");
    if (!copy_range(files->checkpoint, offset, file->lower_fd, 0, file->lower_size))
        return fail_errno(error, "cannot copy its files out of the checkpoint");
    return true;
}

static bool start_input(const struct files *files, struct file_grant *file, struct error *error)
{
    if (file->is_carried)
        return take_carried(files, file, error);

    file->lower_fd = open_temporary_file(error);
    if (file->lower_fd < 0)
        return false;
    if (!pack_input(file->host_path, file->lower_fd, files->want_digests, file->facts, error))
        return false;
    file->lower_size = (uint64_t)file_status(file->lower_fd).st_size;
    return true;
}

static bool start_disk(const struct files *files, struct file_grant *file, struct error *error)
{
    bool writable = file->grant->writable;
    if (!raw_disk_open(file->host_path, writable, &file->disk_fd, &file->disk_size, error))
        return false;
    return note_digests(files, file, file->disk_fd, "before", error);
}

/*
 * The spill disk lies beside the files that it will become, and the monitor lets no write pass its
 * end. Each file ends in part of a page, so beyond the grant's size there is room for many of
 * those, though not for as many as there may be files. The guest spills any others to scratch.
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
    if (file->lower_fd < 0 && json_object_get(files->carried, file->grant->name))
        return take_carried(files, file, error);

    return note_digests(files, file, file->lower_fd, "before", error);
}

static bool start_output_or_volume(struct files *files, struct file_grant *file,
                                   struct error *error)
{
    const struct grant *grant = file->grant;
    if (!store_open(&file->store, grant->kind, file->host_path, error))
        return false;
    if (grant->kind == GRANT_VOLUME && !open_volume_content(files, file, error))
        return false;
    if (!open_spill(files, file, error))
        return false;

    if (files->work_max == 0 && pipe2(files->progress, O_NONBLOCK | O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    files->work_max += export_work(export_entries_allowed(grant->size), grant->size);
    return unpacker_start(&file->unpacker, grant, file->store.draft, file->lower_fd,
                          files->progress[1], error);
}

static bool start_grant(struct files *files, struct file_grant *file, struct error *error)
{
    if (file->grant->kind == GRANT_INPUT)
        return start_input(files, file, error);
    if (file->grant->kind == GRANT_DISK)
        return start_disk(files, file, error);
    return start_output_or_volume(files, file, error);
}

/* Inputs have a second round to themselves: they can take long, and the others can be refused at
 * once. */
bool files_start(struct files *files, struct error *error)
{
    for (int round = 1; round <= 2; round++) {
        for (size_t i = 0; i < files->count; i++) {
            const struct grant *grant = files->grants[i].grant;
            bool has_turn = round == (grant->kind == GRANT_INPUT ? 2 : 1);
            if (has_turn && !start_grant(files, &files->grants[i], error))
                return fail(error, "%s %s: %s", grant_kind_name(grant->kind), grant->name,
                            error->text);
        }
    }
    return true;
}

bool files_carry(const struct files *files, int checkpoint, json_t *places, struct error *error)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct file_grant *file = &files->grants[i];
        const char *name = file->grant->name;
        if (file->lower_fd < 0)
            continue;

        off_t offset = file_status(checkpoint).st_size;
        if (!copy_range(file->lower_fd, 0, checkpoint, (uint64_t)offset, file->lower_size))
            return fail_errno(error, "cannot copy the files of %s into the checkpoint", name);
        json_object_set_new(places, name,
                            json_pack("{sI sI}", "offset", (json_int_t)offset, "size",
                                      (json_int_t)file->lower_size));
    }
    return true;
}

/* The end. */

bool files_is_due(const struct file_grant *file, enum files_due due)
{
    if (file->grant->kind == GRANT_OUTPUT)
        return due != FILES_DUE_NONE;
    return file->grant->kind == GRANT_VOLUME && due == FILES_DUE_ALL;
}

static void name_left_out_links(const struct file_grant *file, const struct unpack_report *report)
{
    const char *path = file->grant->path;
    for (size_t i = 0; i < MIN(report->left_out, UNPACK_LINKS_NAMED); i++)
        notice_say("%s: left out the symbolic link %s, which could lead outside the folder", path,
                   report->left_out_links[i]);

    if (report->left_out > UNPACK_LINKS_NAMED)
        notice_say("%s: left out %u more such links", path, report->left_out - UNPACK_LINKS_NAMED);
}

/* `base_size` is from the report. A failure to hash the files is no reason to lose them. */
static bool commit(const struct files *files, struct file_grant *file, uint64_t base_size,
                   struct error *error)
{
    struct store *store = &file->store;
    if (base_size != 0 && base_size != file->lower_size)
        return fail(error, "the task sent changes to another volume; this one is as it was");

    /* An output's tree is hashed before it is moved, and a volume once it is put together. */
    bool is_output = file->grant->kind == GRANT_OUTPUT;
    bool is_hashed = is_output && note_digests(files, file, store->draft, "after", error);
    if (!store_commit(store, file->lower_fd, base_size, error)) {
        json_object_del(file->facts, "after");
        return false;
    }

    json_object_set_new(file->facts, "stored", json_true());
    return is_output ? is_hashed : note_digests(files, file, store->draft, "after", error);
}

static bool keep_tree(const struct files *files, struct file_grant *file,
                      const struct unpack_report *report, struct error *error)
{
    if (!commit(files, file, report->base_size, error))
        return false;

    json_set_integer(file->facts, "entries", MIN(report->entries, QUANTITY_MAX));
    json_set_integer(file->facts, "bytes", MIN(report->bytes, QUANTITY_MAX));
    name_left_out_links(file, report);

    if (report->lost > 0)
        return fail(error, "left out %s%s; the rest is in %s", report->first_loss.text,
                    report->lost > 1 ? ", and others" : "", file->host_path);
    return true;
}

static bool finish_output_or_volume(struct files *files, struct file_grant *file,
                                    enum files_due due, struct error *error)
{
    bool is_volume = file->grant->kind == GRANT_VOLUME;
    bool is_due = files_is_due(file, due);
    const char *loss = is_volume ? "the volume is as it was" : "nothing was kept";

    /* The spill goes first, to make room on the disk that the tree is still being written to. */
    close_fd(&file->spill_fd);
    struct unpack_report report;
    unpacker_finish(&file->unpacker, &report);
    json_object_set_new(file->facts, "stored", json_false());

    switch (report.result) {
    case EXPORT_WHOLE:
        if (is_volume && !is_due)
            return true;
        return keep_tree(files, file, &report, error);
    case EXPORT_SAME:
        if (!file->is_carried || !is_due)
            return true;

        /* The guest has changed nothing, but what it began with is not yet in the bound folder. */
        if (!copy_range(file->lower_fd, 0, file->store.draft, 0, file->lower_size))
            return fail_errno(error, "cannot store it in %s", file->host_path);
        return commit(files, file, 0, error);
    case EXPORT_CUT:
        if (!is_due)
            return true;
        return fail(error, "%s; %s", report.error.text, loss);
    case EXPORT_OVER_QUOTA:
        files->over_quota = true;
        return fail(error, "%s (%s); %s", report.error.text,
                    quantity_format(&in_bytes, file->grant->size).text, loss);
    default:
        return fail(error, "%s; %s", report.error.text, loss);
    }
}

static bool finish_grant(struct files *files, struct file_grant *file, enum files_due due,
                         struct error *error)
{
    if (file->unpacker.exists)
        return finish_output_or_volume(files, file, due, error);
    if (file->disk_fd < 0 || !file->grant->writable)
        return true;

    if (fdatasync(file->disk_fd) != 0)
        return fail_errno(error, "cannot write %s", file->host_path);
    return note_digests(files, file, file->disk_fd, "after", error);
}

bool files_finish(struct files *files, enum files_due due, struct error *error)
{
    CLEANUP(buffer_free) struct buffer failures = {0};

    for (size_t i = 0; i < files->count; i++) {
        struct file_grant *file = &files->grants[i];
        struct error own;
        if (!finish_grant(files, file, due, &own))
            buffer_printf(&failures, "%s%s %s: %s", failures.size ? ". Also, " : "",
                          grant_kind_name(file->grant->kind), file->grant->name, own.text);
    }

    if (failures.size > 0)
        return fail(error, "%s", failures.data);
    return true;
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
    for (size_t i = 0; files->work_max > 0 && i < ARRAY_COUNT(files->progress); i++)
        close_fd(&files->progress[i]);
    json_decrefp(&files->report);
    files->count = 0;
}
