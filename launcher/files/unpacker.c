#include "launcher/files/unpacker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "launcher/files/helper.h"

bool unpacker_start(struct unpacker *unpacker, const struct grant *grant, int target, int old,
                    int progress, struct error *error)
{
    int report[2] = {-1, -1}, stream[2] = {-1, -1};
    bool has_pipes =
        pipe2(report, O_CLOEXEC) == 0 && (progress < 0 || pipe2(stream, O_CLOEXEC) == 0);
    CLEANUP(close_fd) int helpers_report = report[1];
    CLEANUP(close_fd) int helpers_stream = stream[0];
    *unpacker = (struct unpacker){.exists = true, .stream = stream[1], .report = report[0]};
    if (!has_pipes)
        return fail_errno(error, "cannot make a pipe");
    fcntl(helpers_stream, F_SETPIPE_SZ, (int)MIB); /* only for speed, so it may fail */

    CLEANUP(free_text) char *quota_text = xasprintf("%" PRIu64, grant->size);
    const char *argv[] = {FILES_HELPER_NAME, grant_kind_name(grant->kind), quota_text, NULL};
    const int fds[] = {
        [HELPER_STREAM_FD] = progress < 0 ? STDIN_FILENO : helpers_stream,
        [HELPER_REPORT_FD] = helpers_report,
        [STDERR_FILENO] = -1,
        [HELPER_TARGET_FD] = target,
        [HELPER_OLD_FD] = old,
        [HELPER_PROGRESS_FD] = progress,
    };
    const struct spawn spawn = {process_self(), argv, fds, .fd_count = ARRAY_COUNT(fds)};
    return process_spawn(&unpacker->process, &spawn, error);
}

/* Its report's pipe is readable only once the helper has stopped reading. */
bool unpacker_is_behind(const struct unpacker *unpacker)
{
    int unread = 0;
    if (unpacker->exists && poll(&(struct pollfd){unpacker->report, .events = POLLIN}, 1, 0) == 0)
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
    if (!unpacker->exists)
        return;

    process_kill(&unpacker->process);
    close_fd(&unpacker->stream);
    close_fd(&unpacker->report);
    unpacker->exists = false;
}
