#include "launcher/task/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

static bool is_in_search_path(const char *program)
{
    CLEANUP(free_text) char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    char *rest = folders;
    while (rest) {
        const char *folder = strsep(&rest, ":");
        CLEANUP(free_text) char *path = xasprintf("%s/%s", *folder ? folder : ".", program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

bool job_check_program(const char *program, struct error *error)
{
    const char *advice = strchr(program, ' ') ? "; put a command line in a script" : "";
    bool is_path = strchr(program, '/') != NULL;

    if (is_path && access(program, X_OK) != 0)
        return fail(error, "%s is not an executable file%s", program, advice);
    if (!is_path && !is_in_search_path(program))
        return fail(error, "%s is not an executable file in PATH%s", program, advice);
    return true;
}

/* For the program's end, and for the deadline. */
static void finish(void *context)
{
    struct job *job = context;
    int status = JOB_TIMED_OUT;
    if (job->watch.happened)
        status = process_wait(&job->process);

    CLEANUP(buffer_free) struct buffer output = {0};
    char *room = buffer_reserve(&output, JOB_OUTPUT_MAX + 1);
    size_t size = (size_t)MAX(pread(job->output, room, JOB_OUTPUT_MAX + 1, 0), 0);
    buffer_commit(&output, size);
    if (size > JOB_OUTPUT_MAX)
        status = JOB_TOO_MUCH;

    job_stop(job);
    job->done(job->context, status, &output);
    explicit_bzero(output.data, size); /* it may be a secret */
}

/* Its stdin and stdout are files in memory, so neither side can block the other. */
bool job_start(struct job *job, struct loop *loop, const char *program, const struct buffer *input,
               struct error *error)
{
    CLEANUP(close_fd) int given = memory_file("stdin", input->data, input->size);
    if (given < 0)
        return fail_errno(error, "cannot start %s", program);
    job->output = memory_file("stdout", NULL, 0);
    if (job->output < 0)
        return fail_errno(error, "cannot start %s", program);

    const char *argv[] = {program, NULL};
    int fds[] = {given, job->output, STDERR_FILENO};
    struct spawn spawn = {program, argv, fds, ARRAY_COUNT(fds), environ};
    if (!process_spawn(&job->process, &spawn, error)) {
        close_fd(&job->output);
        return false;
    }

    job->loop = loop;
    loop_watch(loop, &job->watch, job->process.fd, POLLIN, finish, job);
    return true;
}

void job_stop(struct job *job)
{
    if (!job->loop)
        return;

    process_kill(&job->process);
    loop_remove(job->loop, &job->watch);
    close_fd(&job->output);
    job->loop = NULL;
}
