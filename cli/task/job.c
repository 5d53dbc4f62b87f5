#include "cli/task/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

bool job_check_program(const char *program, struct error *error)
{
    bool found = strchr(program, '/') && access(program, X_OK) == 0;
    char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders; rest && !found && !strchr(program, '/');) {
        const char *folder = strsep(&rest, ":");
        char *path = xasprintf("%s/%s", *folder ? folder : ".", program);
        found = access(path, X_OK) == 0;
        free(path);
    }
    free(folders);
    return found || fail(error, "%s is not an executable file%s%s", program,
                         strchr(program, '/') ? "" : " in PATH",
                         strchr(program, ' ') ? "; put a command line in a script" : "");
}

static void job_ended(void *context, int events)
{
    struct job *job = context;
    int status = events ? process_wait(&job->process) : JOB_TIMED_OUT;
    struct buffer output = {0};
    ssize_t size =
        pread(job->output, buffer_reserve(&output, JOB_OUTPUT_MAX + 1), JOB_OUTPUT_MAX + 1, 0);
    buffer_commit(&output, (size_t)MAX(size, 0));
    job_stop(job);
    job->done(job->context, output.size > JOB_OUTPUT_MAX ? JOB_TOO_MUCH : status, &output);
    explicit_bzero(output.data, output.capacity);
    buffer_free(&output);
}

/* Its stdin and stdout are files in memory, so neither side can block the other. */
bool job_start(struct job *job, struct loop *loop, const char *program, const struct buffer *input,
               uint64_t deadline, struct error *error)
{
    int fds[] = {memfd_create("stdin", MFD_CLOEXEC), memfd_create("stdout", MFD_CLOEXEC),
                 STDERR_FILENO};
    struct spawn spawn = {program, (const char *[]){program, NULL}, fds, ARRAY_COUNT(fds), environ};
    bool started = fds[0] >= 0 && fds[1] >= 0 && pwrite_all(fds[0], input->data, input->size, 0)
                       ? process_spawn(&job->process, &spawn, error)
                       : fail_errno(error, "cannot start %s", program);
    close(fds[0]);
    if (!started) {
        close(fds[1]);
        return false;
    }
    job->loop = loop;
    job->output = fds[1];
    job->watch = (struct watch){job->process.fd, POLLIN, deadline, job_ended, job};
    loop_add(loop, &job->watch);
    return true;
}

void job_stop(struct job *job)
{
    if (!job->loop)
        return;
    process_kill(&job->process);
    loop_remove(job->loop, &job->watch);
    close(job->output);
    job->loop = NULL;
}
