/* The end of a task's file grants: what is kept of each, and what the user is told. */
#include <unistd.h>

#include "base/json.h"
#include "launcher/files/files.h"
#include "launcher/files/pack.h"
#include "policy/quantity.h"

struct finish {
    struct files *files;
    enum files_due due;
    bool (*put)(int fd, const void *bytes, size_t size);
};

bool files_is_due(const struct file_grant *file, enum files_due due)
{
    if (file->grant->kind == GRANT_OUTPUT)
        return due != FILES_DUE_NONE;
    return file->grant->kind == GRANT_VOLUME && due == FILES_DUE_ALL;
}

/* Records, for a receipt, what a grant holds at the end. */
static bool note_digests(const struct finish *finish, struct file_grant *file, int fd,
                         struct error *error)
{
    if (!finish->files->want_digests)
        return true;

    json_t *digests = pack_digests(fd, file->host_path, error);
    if (!digests)
        return false;
    json_object_set_new(file->facts, "after", digests);
    return true;
}

static void name_left_out_links(const struct finish *finish, const struct file_grant *file,
                                const struct unpack_report *report)
{
    const char *path = file->grant->path;
    for (size_t i = 0; i < MIN(report->left_out, UNPACK_LINKS_NAMED); i++)
        say_with(finish->put,
                 "%s: left out the symbolic link %s, which could lead outside the folder", path,
                 report->left_out_links[i]);

    if (report->left_out > UNPACK_LINKS_NAMED)
        say_with(finish->put, "%s: left out %u more such links", path,
                 report->left_out - UNPACK_LINKS_NAMED);
}

static bool commit(const struct finish *finish, struct file_grant *file, struct error *error)
{
    /* A failure to hash the files is no reason to lose them, so it is reported last. */
    bool is_hashed = note_digests(finish, file, file->store.draft, error);
    if (!store_commit(&file->store, error)) {
        json_object_del(file->facts, "after");
        return false;
    }

    json_object_set_new(file->facts, "stored", json_true());
    return is_hashed;
}

static bool keep_tree(const struct finish *finish, struct file_grant *file,
                      const struct unpack_report *report, struct error *error)
{
    if (!commit(finish, file, error))
        return false;

    json_set_integer(file->facts, "entries", MIN(report->entries, QUANTITY_MAX));
    json_set_integer(file->facts, "bytes", MIN(report->bytes, QUANTITY_MAX));
    name_left_out_links(finish, file, report);

    if (report->lost > 0)
        return fail(error, "left out %s%s; the rest is in %s", report->first_loss.text,
                    report->lost > 1 ? ", and others" : "", file->host_path);
    return true;
}

/* The guest has changed nothing, but what it started with is not yet in the bound folder. */
static bool keep_carried_volume(const struct finish *finish, struct file_grant *file,
                                struct error *error)
{
    if (!copy_range(file->lower_fd, 0, file->store.draft, 0, file->lower_size))
        return fail_errno(error, "cannot store it in %s", file->host_path);
    return commit(finish, file, error);
}

static bool finish_output_or_volume(const struct finish *finish, struct file_grant *file,
                                    struct error *error)
{
    bool is_volume = file->grant->kind == GRANT_VOLUME;
    bool is_due = files_is_due(file, finish->due);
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
        return keep_tree(finish, file, &report, error);
    case EXPORT_SAME:
        if (!file->is_carried || !is_due)
            return true;
        return keep_carried_volume(finish, file, error);
    case EXPORT_CUT:
        if (!is_due)
            return true;
        return fail(error, "%s; %s", report.error.text, loss);
    case EXPORT_OVER_QUOTA:
        finish->files->over_quota = true;
        return fail(error, "%s (%s); %s", report.error.text,
                    quantity_format(&in_bytes, file->grant->size).text, loss);
    default:
        return fail(error, "%s; %s", report.error.text, loss);
    }
}

static bool finish_disk(const struct finish *finish, struct file_grant *file, struct error *error)
{
    if (fdatasync(file->disk_fd) != 0)
        return fail_errno(error, "cannot write %s", file->host_path);
    return note_digests(finish, file, file->disk_fd, error);
}

static bool finish_grant(const struct finish *finish, struct file_grant *file, struct error *error)
{
    if (file->unpacker.state != UNPACKER_NONE)
        return finish_output_or_volume(finish, file, error);
    if (file->disk_fd >= 0 && file->grant->writable)
        return finish_disk(finish, file, error);
    return true;
}

bool files_finish(struct files *files, enum files_due due,
                  bool (*put)(int fd, const void *bytes, size_t size), struct error *error)
{
    const struct finish finish = {files, due, put};
    CLEANUP(buffer_free) struct buffer failures = {0};

    for (size_t i = 0; i < files->count; i++) {
        struct file_grant *file = &files->grants[i];
        struct error own;
        if (!finish_grant(&finish, file, &own))
            buffer_printf(&failures, "%s%s %s: %s", failures.size ? ". Also, " : "",
                          grant_kind_name(file->grant->kind), file->grant->name, own.text);
    }

    if (failures.size > 0)
        return fail(error, "%s", failures.data);
    return true;
}
