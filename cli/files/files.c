/* The life of a task's file grants, once their bindings are checked. */
#include "cli/files/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "cli/files/folder.h"
#include "cli/files/pack.h"
#include "cli/files/state.h"
#include "cli/files/unpack.h"
#include "guest/abi/export.h"
#include "policy/quantity.h"

#define SPILL_PAGE_SIZE 4096
#define PIPE_SIZE       (1 << 20)

static const struct file_kind *const kinds[] = {
    [GRANT_OUTPUT] = &output_kind,
    [GRANT_VOLUME] = &volume_kind,
    [GRANT_DISK] = &disk_kind,
};

static bool blame(const struct file_grant *file, struct error *error)
{
    return fail(error, "%s %s: %s", grant_kind_name(file->grant->kind), file->grant->name,
                error->text);
}

static void note(struct file_grant *file, const char *name, json_t *value)
{
    if (!file->state->facts)
        file->state->facts = json_object();
    json_object_set_new(file->state->facts, name, value); /* a NULL is no fact */
}

static void note_totals(struct file_grant *file, const struct export_totals *totals)
{
    note(file, "entries", json_integer((json_int_t)totals->entries));
    note(file, "bytes", json_integer((json_int_t)totals->bytes));
}

static bool note_digests(const struct files *files, struct file_grant *file, const char *when,
                         int fd, struct error *error)
{
    struct pack pack = {.path = file->host_path, .disk = -1, .want_digests = true};
    if (!files->want_digests || fd < 0)
        return true;
    bool hashed = pack_run(&pack, fd, error);
    note(file, when, pack.digests);
    return hashed;
}

/* /var/tmp comes before /tmp, which is often memory. */
static bool open_scratch(int *fd, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    bool chosen = folder && *folder;
    *fd = open_unnamed_file(chosen ? folder : "/var/tmp");
    if (*fd < 0 && !chosen)
        *fd = open_unnamed_file(folder = "/tmp");
    return *fd >= 0 || fail_errno(error, "cannot make a temporary file in %s (see TMPDIR)", folder);
}

static bool start_input(const struct files *files, struct file_grant *file, struct error *error)
{
    if (!open_scratch(&file->lower_fd, error))
        return false;
    int fd = open(file->host_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", file->host_path);
    struct pack pack = {file->host_path, file->lower_fd, .want_digests = files->want_digests};
    bool packed = pack_run(&pack, fd, error);
    close(fd);
    file->lower_size = pack.disk_size;
    note_totals(file, &pack.totals);
    note(file, "before", pack.digests);
    return packed;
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
    struct file_grant_state *state = file->state;
    int stream[2] = {-1, -1}, report[2] = {-1, -1};
    bool started = (pipe2(stream, O_CLOEXEC) == 0 && pipe2(report, O_CLOEXEC) == 0) ||
                   fail_errno(error, "cannot make a pipe");
    file->export_fd = stream[1];
    state->report = report[0];
    fcntl(stream[1], F_SETPIPE_SZ, PIPE_SIZE); /* only for speed */

    char quota[24];
    snprintf(quota, sizeof quota, "%" PRIu64, file->grant->size);
    const char *argv[] = {FILES_HELPER_NAME, grant_kind_name(file->grant->kind), quota, NULL};
    int fds[UNPACK_FD_COUNT] = {stream[0], report[1], -1, state->target};
    struct spawn spawn = {PROCESS_SELF, argv, fds, .fd_count = UNPACK_FD_COUNT};
    started = started && process_spawn(&state->helper, &spawn, error);
    close_fd(&stream[0]);
    close_fd(&report[1]);
    return started;
}

static bool start_stored(const struct files *files, struct file_grant *file, struct error *error)
{
    return kinds[file->grant->kind]->start(file, error) &&
           note_digests(files, file, "before", MAX(file->lower_fd, file->disk_fd), error) &&
           (file->state->target < 0 || (open_spill(file, error) && start_helper(file, error)));
}

bool files_start(struct files *files, struct error *error)
{
    /* Inputs come last: they can take long, and the others can be refused at once. */
    struct file_grant *end = files->grants + files->count;
    for (struct file_grant *file = files->grants; file < end; file++)
        if (file->grant->kind != GRANT_INPUT && !start_stored(files, file, error))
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
    bool reported = read_exactly(file->state->report, report, sizeof *report);
    int status = process_wait(&file->state->helper);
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
    bool hashed = note_digests(files, file, "after", file->state->target, error);
    if (!kinds[file->grant->kind]->commit(file, error)) {
        json_object_del(file->state->facts, "after");
        return false;
    }
    note(file, "stored", json_true());
    note_totals(file, &report->totals);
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
    note(file, "stored", json_false());
    if (report.result == EXPORT_SAME ||
        (!program_ended &&
         (report.result == EXPORT_CUT || (is_volume && report.result == EXPORT_WHOLE))))
        return true;
    if (report.result == EXPORT_OVER_QUOTA) {
        files->over_quota = true;
        return fail(error, "%s (%s); %s", report.error.text, size_format(file->grant->size).text,
                    loss);
    }
    if (report.result != EXPORT_WHOLE)
        return fail(error, "%s; %s", report.error.text, loss);
    return store(files, file, &report, error);
}

static bool finish_disk(const struct files *files, struct file_grant *file, struct error *error)
{
    return (fdatasync(file->disk_fd) == 0 ||
            fail_errno(error, "cannot write %s", file->host_path)) &&
           note_digests(files, file, "after", file->disk_fd, error);
}

bool files_finish(struct files *files, bool program_ended, struct error *error)
{
    bool all = true;
    for (struct file_grant *file = files->grants; file < files->grants + files->count; file++) {
        struct error own;
        bool done = file->state->helper.pid ? bring_back(files, file, program_ended, &own)
                    : file->disk_fd >= 0 && file->grant->writable ? finish_disk(files, file, &own)
                                                                  : true;
        if (done)
            continue;
        blame(file, &own);
        error_set(error, false, "%s%s%s", all ? "" : error->text, all ? "" : ". Also, ", own.text);
        all = false;
    }
    return all;
}

json_t *files_report(const struct files *files)
{
    json_t *report = json_object();
    for (const struct file_grant *file = files->grants; file < files->grants + files->count;
         file++) {
        json_t *entry = json_pack("{ss}", "kind", grant_kind_name(file->grant->kind));
        json_set_text(entry, "path", file->host_path ?: "");
        json_object_update(entry, file->state->facts);
        json_object_set_new(report, file->grant->name, entry);
    }
    return report;
}

void files_close(struct files *files)
{
    for (struct file_grant *file = files->grants; file < files->grants + files->count; file++) {
        struct file_grant_state *state = file->state;
        process_kill(&state->helper);
        if (state->target >= 0) /* after a commit the name is gone */
            folder_remove(state->folder, kinds[file->grant->kind]->target_name);
        int *fds[] = {&file->lower_fd, &file->spill_fd, &file->disk_fd, &file->export_fd,
                      &state->report,  &state->target,  &state->folder};
        for (size_t i = 0; i < ARRAY_COUNT(fds); i++)
            close_fd(fds[i]);
        json_decref(state->facts);
        free(state);
        free(file->host_path);
    }
    files->count = 0;
}
