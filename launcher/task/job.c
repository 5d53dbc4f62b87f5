#include "launcher/task/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

bool job_check_program(const char *program, struct error *error)
{
    bool is_path = strchr(program, '/'), found = is_path && access(program, X_OK) == 0;
    CLEANUP(free_text) char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders; rest && !found && !is_path;) {
        const char *folder = strsep(&rest, ":");
        CLEANUP(free_text) char *path = xasprintf("%s/%s", *folder ? folder : ".", program);
        found = access(path, X_OK) == 0;
    }
    return found ||
           fail(error, "%s is not an executable file%s%s", program, is_path ? "" : " in PATH",
                strchr(program, ' ') ? "; put a command line in a script" : "");
}

static void job_ended(void *context)
{
    struct job *job = context;
    int status = job->watch.happened ? process_wait(&job->process) : JOB_TIMED_OUT;
    CLEANUP(buffer_free) struct buffer output = {0};
    ssize_t size =
        pread(job->output, buffer_reserve(&output, JOB_OUTPUT_MAX + 1), JOB_OUTPUT_MAX + 1, 0);
    buffer_commit(&output, (size_t)MAX(size, 0));
    job_stop(job);
    job->done(job->context, output.size > JOB_OUTPUT_MAX ? JOB_TOO_MUCH : status, &output);
    explicit_bzero(output.data, (size_t)MAX(size, 0));
}

/* Its stdin and stdout are files in memory, so neither side can block the other. */
bool job_start(struct job *job, struct loop *loop, const char *program, const struct buffer *input,
               struct error *error)
{
    CLEANUP(close_fd) int given = memory_file("stdin", input->data, input->size);
    job->output = memory_file("stdout", NULL, 0);
    int fds[] = {given, job->output, STDERR_FILENO};
    struct spawn spawn = {program, (const char *[]){program, NULL}, fds, ARRAY_COUNT(fds), environ};
    if (given >= 0 && job->output >= 0 ? !process_spawn(&job->process, &spawn, error)
                                       : !fail_errno(error, "cannot start %s", program)) {
        close_fd(&job->output);
        return false;
    }
    job->loop = loop;
    loop_watch(loop, &job->watch, job->process.fd, POLLIN, job_ended, job);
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
