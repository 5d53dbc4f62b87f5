#include "clients/serve/tool.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/process.h"

#define OUTPUT_MAX (64 * MIB)

bool tool_run(const char *const *argv, struct buffer *out, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    CLEANUP(close_fd) int reader = ends[0];

    int fds[] = {-1, ends[1], STDERR_FILENO};
    struct spawn spawn = {
        .argv = argv,
        .fds = fds,
        .fd_count = ARRAY_COUNT(fds),
        .environment = environ,
    };
    struct process process;
    bool has_started = process_spawn(&process, &spawn, error);
    close(ends[1]);
    if (!has_started)
        return false;

    bool is_whole = read_to_end(reader, out, OUTPUT_MAX);
    close_fd(&reader);
    int status = process_wait(&process);
    if (status != 0 || !is_whole)
        return fail(error, "`cordon %s` ended with status %d", argv[1], status);
    return true;
}
