/* The life of a task's file grants, once their bindings are checked. */
#include "launcher/files/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "guest/abi/export.h"
#include "launcher/files/folder.h"
#include "launcher/files/kinds.h"
#include "launcher/files/unpack.h"
#include "policy/quantity.h"

#define SPILL_PAGE_SIZE 4096

static bool blame(const struct file_grant *file, struct error *error)
{
    return fail(error, "%s %s: %s", grant_kind_name(file->grant->kind), file->grant->name,
                error->text);
}

static bool note_digests(const struct files *files, struct file_grant *file, const char *when,
                         int fd, struct error *error)
{
    return !files->want_digests || fd < 0 || pack_run(file, fd, when, error);
}

static bool start_input(const struct files *files, struct file_grant *file, struct error *error)
{
    /* /var/tmp comes before /tmp, which is often memory. */
    const char *chosen = getenv("TMPDIR") ?: "", *folder = *chosen ? chosen : "/var/tmp";
    file->lower_fd = open_unnamed_file(folder);
    if (file->lower_fd < 0 && !*chosen)
        file->lower_fd = open_unnamed_file(folder = "/tmp");
    if (file->lower_fd < 0)
        return fail_errno(error, "cannot make a temporary file in %s (see TMPDIR)", folder);
    CLEANUP(close_fd) int fd = open(file->host_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return pack_run(file, fd, files->want_digests ? "before" : NULL, error);
}

/* The spill disk lies beside the files that it will become. Each file may end in part of a page. */
static bool open_spill(struct file_grant *file, struct error *error)
{
    uint64_t quota = file->grant->size;
    file->spill_size = (quota / SPILL_PAGE_SIZE + export_entries_allowed(quota)) * SPILL_PAGE_SIZE;
    file->spill_fd = open_unnamed_file(file->host_path);
    return file->spill_fd >= 0 || fail_errno(error, "cannot write in %s", file->host_path);
}

static bool start_helper(struct file_grant *file, struct error *error)
{
    int stream[2] = {-1, -1}, report[2] = {-1, -1};
    bool piped = pipe2(stream, O_CLOEXEC) == 0 && pipe2(report, O_CLOEXEC) == 0;
    CLEANUP(close_fd) int its_stream = stream[0], its_report = report[1];
    file->export_fd = stream[1];
    file->report = report[0];
    if (!piped)
        return fail_errno(error, "cannot make a pipe");
    fcntl(its_stream, F_SETPIPE_SZ, (int)MIB); /* only for speed */
    CLEANUP(free_text) char *quota = xasprintf("%lu", file->grant->size);
    const char *argv[] = {FILES_HELPER_NAME, grant_kind_name(file->grant->kind), quota, NULL};
    int fds[] = {its_stream, its_report, -1, [UNPACK_TARGET_FD] = file->target};
    struct spawn spawn = {process_self(), argv, fds, .fd_count = ARRAY_COUNT(fds)};
    return process_spawn(&file->helper, &spawn, error);
}

bool files_start(struct files *files, struct error *error)
{
    /* Inputs come last: they can take long, and the others can be refused at once. */
    struct file_grant *end = files->grants + files->count;
    for (struct file_grant *file = files->grants; file < end; file++)
        if (file->grant->kind != GRANT_INPUT &&
            (!stored_start(file, error) ||
             !note_digests(files, file, "before", MAX(file->lower_fd, file->disk_fd), error) ||
             (file->target >= 0 && (!open_spill(file, error) || !start_helper(file, error)))))
            return blame(file, error);
    for (struct file_grant *file = files->grants; file < end; file++)
        if (file->grant->kind == GRANT_INPUT && !start_input(files, file, error))
            return blame(file, error);
    return true;
}

/* The helper has read a guest's bytes, so its report is checked too. */
static void collect_report(struct file_grant *file, struct unpack_report *report)
{
    close_fd(&file->export_fd);
    close_fd(&file->spill_fd);
    bool reported = read_exactly(file->report, report, sizeof *report);
    int status = process_wait(&file->helper);
    report->error.text[sizeof report->error.text - 1] = '\0';
    if (!reported || status != 0 || report->result > EXPORT_FAILED) {
        report->result = EXPORT_FAILED;
        error_set(&report->error, false, "its unpacker ended with status %d", status);
    }
}

/* A failure to hash the files is no reason to lose them. */
static bool store(const struct files *files, struct file_grant *file,
                  const struct unpack_report *report, struct error *error)
{
    bool hashed = note_digests(files, file, "after", file->target, error);
    if (!stored_commit(file, error)) {
        json_object_del(file->facts, "after");
        return false;
    }
    json_object_set_new(file->facts, "stored", json_true());
    json_set_integer(file->facts, "entries", report->entries);
    json_set_integer(file->facts, "bytes", report->bytes);
    if (report->left_out)
        return fail(error, "refused %s%s; the rest is in %s", report->error.text,
                    report->left_out > 1 ? ", and others like it" : "", file->host_path);
    return hashed;
}

static bool bring_back(struct files *files, struct file_grant *file, bool program_ended,
                       struct error *error)
{
    bool is_volume = file->grant->kind == GRANT_VOLUME;
    const char *loss = is_volume ? "the volume is as it was" : "nothing was kept";
    struct unpack_report report;
    collect_report(file, &report);
    json_object_set_new(file->facts, "stored", json_false());
    bool unwanted = report.result == EXPORT_CUT || (is_volume && report.result == EXPORT_WHOLE);
    if (report.result == EXPORT_SAME || (!program_ended && unwanted))
        return true;
    if (report.result == EXPORT_WHOLE)
        return store(files, file, &report, error);
    if (report.result != EXPORT_OVER_QUOTA)
        return fail(error, "%s; %s", report.error.text, loss);
    files->over_quota = true;
    return fail(error, "%s (%s); %s", report.error.text,
                quantity_format(&in_bytes, file->grant->size).text, loss);
}

static bool finish_disk(const struct files *files, struct file_grant *file, struct error *error)
{
    if (file->disk_fd < 0 || !file->grant->writable)
        return true;
    return fdatasync(file->disk_fd) == 0 ? note_digests(files, file, "after", file->disk_fd, error)
                                         : fail_errno(error, "cannot write %s", file->host_path);
}

bool files_finish(struct files *files, bool program_ended, struct error *error)
{
    bool all = true;
    for (struct file_grant *file = files->grants; file < files->grants + files->count; file++) {
        struct error own;
        if (file->helper.pid ? bring_back(files, file, program_ended, &own)
                             : finish_disk(files, file, &own))
            continue;
        blame(file, &own);
        error_set(error, false, "%s%s%s", all ? "" : error->text, all ? "" : ". Also, ", own.text);
        all = false;
    }
    return all;
}

void files_close(struct files *files)
{
    for (struct file_grant *file = files->grants; file < files->grants + files->count; file++) {
        process_kill(&file->helper);
        if (file->target >= 0) /* after a commit the name is gone */
            folder_remove(file->folder, file->target_name);
        int *fds[] = {&file->lower_fd, &file->spill_fd, &file->disk_fd, &file->export_fd,
                      &file->report,   &file->target,   &file->folder};
        for (size_t i = 0; i < ARRAY_COUNT(fds); i++)
            close_fd(fds[i]);
        free(file->host_path);
    }
    json_decrefp(&files->report);
    files->count = 0;
}
