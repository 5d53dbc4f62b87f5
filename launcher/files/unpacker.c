#include "launcher/files/unpacker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "guest/abi/export.h"
#include "launcher/files/helper.h"

bool unpacker_start_on(struct unpacker *unpacker, int stream, enum grant_kind kind, uint64_t quota,
                       int target, struct error *error)
{
    *unpacker = (struct unpacker){
        .state = UNPACKER_WAITING,
        .stream = -1,
        .report = -1,
        .work_max = export_work(export_entries_allowed(quota), quota),
    };

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    CLEANUP(close_fd) int helpers_report = ends[1];
    unpacker->report = ends[0];

    CLEANUP(free_text) char *quota_text = xasprintf("%" PRIu64, quota);
    const char *argv[] = {FILES_HELPER_NAME, grant_kind_name(kind), quota_text, NULL};
    const int fds[] = {
        [HELPER_STREAM_FD] = stream,
        [HELPER_REPORT_FD] = helpers_report,
        [STDERR_FILENO] = -1,
        [HELPER_TARGET_FD] = target,
    };
    const struct spawn spawn = {process_self(), argv, fds, .fd_count = ARRAY_COUNT(fds)};
    return process_spawn(&unpacker->process, &spawn, error);
}

bool unpacker_start(struct unpacker *unpacker, enum grant_kind kind, uint64_t quota, int target,
                    struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, (int)MIB); /* only for speed, so it may fail */

    bool has_started = unpacker_start_on(unpacker, ends[0], kind, quota, target, error);
    close(ends[0]);
    unpacker->stream = ends[1];
    return has_started;
}

/* It reads once, so that a helper which writes part of a word cannot hold the launcher up. */
void unpacker_hear(struct unpacker *unpacker)
{
    uint64_t word;
    ssize_t size = TEMP_FAILURE_RETRY(read(unpacker->report, &word, sizeof word));
    if (size != sizeof word || word == HELPER_REPORT_FOLLOWS) {
        unpacker->state = UNPACKER_REPORTING;
        return;
    }

    unpacker->state = UNPACKER_READING;
    if (word > unpacker->work)
        unpacker->work = MIN(word, unpacker->work_max);
}

bool unpacker_is_behind(const struct unpacker *unpacker)
{
    int unread = 0;
    if (unpacker->state == UNPACKER_WAITING || unpacker->state == UNPACKER_READING)
        ioctl(unpacker->stream, FIONREAD, &unread);
    return unread > 0;
}

static void terminate_texts(struct unpack_report *report)
{
    report->error.text[sizeof report->error.text - 1] = '\0';
    report->first_loss.text[sizeof report->first_loss.text - 1] = '\0';
    for (size_t i = 0; i < UNPACK_LINKS_NAMED; i++)
        report->left_out_links[i][sizeof report->left_out_links[i] - 1] = '\0';
}

void unpacker_finish(struct unpacker *unpacker, struct unpack_report *report)
{
    close_fd(&unpacker->stream);
    while (unpacker->state != UNPACKER_REPORTING)
        unpacker_hear(unpacker);

    bool has_reported = read_exactly(unpacker->report, report, sizeof *report);
    int status = process_wait(&unpacker->process);
    if (!has_reported || status != 0 || report->result > EXPORT_FAILED) {
        *report = (struct unpack_report){.result = EXPORT_FAILED};
        error_set(&report->error, false, "its unpacker ended with status %d", status);
    }
    terminate_texts(report);
}

void unpacker_close(struct unpacker *unpacker)
{
    if (unpacker->state == UNPACKER_NONE)
        return;

    process_kill(&unpacker->process);
    close_fd(&unpacker->stream);
    close_fd(&unpacker->report);
    unpacker->state = UNPACKER_NONE;
}
