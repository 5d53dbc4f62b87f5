/* Running one process in the lab, and watching it from outside. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "check/lab.h"
#include "cli/options.h"

#define RESULT_FILE "result.json"
#define CANARY_FD   3
#define READ_SIZE   (64 * KIB)
#define KEPT_MAX    (32 * MIB) /* of each stream; a process that prints more is killed */

/* A host with no working KVM, which any user can make. */
static bool break_kvm(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, KVM_CREATE_VM, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENODEV),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {ARRAY_COUNT(code), code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static _Noreturn void become(const struct lab *lab, const struct run *run, const int streams[3],
                             const char *const *words)
{
    struct words argv = {0};
    words_add(&argv, run->program ?: lab->cordon);
    for (size_t i = 0; words[i]; i++) {
        words_add(&argv, words[i]);
        if (i == 0 && strcmp(words[i], "run") == 0)
            words_add(&argv, xasprintf("--result=%s/" RESULT_FILE, lab->folder));
    }
    const char *place = run->place ?: ".";
    char *environment[] = {xasprintf("HOME=%s/%s/home", lab->folder, place),
                           xasprintf("TMPDIR=%s/%s/tmp", lab->folder, place),
                           xasprintf("CANARY=%s", lab->canary), NULL};
    signal(SIGPIPE, SIG_DFL);
    bool ready = setsid() > 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
    for (int fd = 0; fd < 3; fd++)
        ready = ready && dup2(streams[fd], fd) == fd;
    int canary = open("canary", O_RDONLY);
    if (ready && dup2(canary, CANARY_FD) == CANARY_FD && chdir(place) == 0 &&
        (!run->without_kvm || break_kvm()))
        execve(argv.items[0], (char *const *)argv.items, environment);
    say("cannot start %s: %s", argv.items[0], strerror(errno));
    _exit(STATUS_CANNOT_RUN);
}

void run_start(struct lab *lab, struct run *run, const char *const *words)
{
    int in[2], out[2], err[2];
    if (pipe2(in, O_CLOEXEC) != 0 || pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0)
        lab_abandon(lab, "pipe");
    unlink(RESULT_FILE);
    buffer_free(&lab->heard);
    buffer_append_text(&run->out, "");
    buffer_append_text(&run->err, "");
    run->started_ns = clock_ns(CLOCK_MONOTONIC);
    run->pid = fork();
    if (run->pid == 0)
        become(lab, run, (int[]){in[0], out[1], err[1]}, words);
    if (run->pid < 0 || (run->pidfd = pidfd_open(run->pid, 0)) < 0)
        lab_abandon(lab, "starting a process");
    close(in[0]);
    close(out[1]);
    close(err[1]);
    run->input = in[1];
    run->streams[0] = out[0];
    run->streams[1] = err[0];
}

static uint64_t elapsed_ms(const struct run *run)
{
    return (clock_ns(CLOCK_MONOTONIC) - run->started_ns) / NS_PER_MS;
}

static void collect(int *fd, struct buffer *into)
{
    ssize_t size = read(*fd, buffer_reserve(into, READ_SIZE), READ_SIZE);
    buffer_commit(into, (size_t)MAX(size, 0));
    if (size <= 0) {
        close(*fd);
        *fd = -1;
    }
}

/* Serves the process until it has printed `text`, or with NULL until it has ended. */
static bool attend(struct lab *lab, struct run *run, const char *text)
{
    while (!text || !bytes_contain(&run->out, text)) {
        uint64_t spent = elapsed_ms(run);
        if (lab_interrupted || spent >= LAB_PATIENCE_MS ||
            MAX(run->out.size, run->err.size) > KEPT_MAX)
            return false;
        struct pollfd fds[] = {{run->streams[0], POLLIN, 0},
                               {run->streams[1], POLLIN, 0},
                               {lab->listener, POLLIN, 0},
                               {run->pidfd, POLLIN, 0}};
        if (poll(fds, ARRAY_COUNT(fds), (int)(LAB_PATIENCE_MS - spent)) <= 0)
            continue;
        if (fds[0].revents)
            collect(&run->streams[0], &run->out);
        else if (fds[1].revents)
            collect(&run->streams[1], &run->err);
        else if (fds[2].revents)
            lab_serve(lab);
        else
            return !text;
    }
    return true;
}

bool run_await(struct lab *lab, struct run *run, const char *text)
{
    return attend(lab, run, text);
}

bool run_await_ready(struct lab *lab, struct run *run)
{
    return attend(lab, run, "ready\n");
}

static json_t *read_result(struct lab *lab)
{
    SCOPED_BUFFER text = {0};
    if (access(RESULT_FILE, F_OK) != 0)
        return NULL;
    lab_read(lab, RESULT_FILE, &text);
    return json_parse_object(text.data, text.size, &(struct error){0});
}

void run_finish(struct lab *lab, struct run *run)
{
    close(run->input);
    bool ended = attend(lab, run, NULL);
    if (!ended) {
        kill(run->pid, SIGKILL);
        kill(-run->pid, SIGKILL); /* its group, if it got as far as making one */
    }
    int status;
    struct rusage usage;
    if (TEMP_FAILURE_RETRY(wait4(run->pid, &status, 0, &usage)) < 0)
        lab_abandon(lab, "waiting for a process");
    status = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
    run->status = ended ? status : -1;
    run->elapsed_ms = elapsed_ms(run);
    run->peak_memory = (uint64_t)usage.ru_maxrss * KIB;
    struct timeval cpu;
    timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
    run->cpu_ms = (uint64_t)(cpu.tv_sec * 1000 + cpu.tv_usec / 1000);
    run->result = read_result(lab);
    close(run->pidfd);
    for (size_t i = 0; i < ARRAY_COUNT(run->streams); i++)
        if (run->streams[i] >= 0)
            close(run->streams[i]);
}

int run_whole(struct lab *lab, struct run *run, const char *const *words)
{
    run_start(lab, run, words);
    run_finish(lab, run);
    return run->status;
}

void run_free(struct run *run)
{
    buffer_free(&run->out);
    buffer_free(&run->err);
    json_decref(run->result);
}

bool run_result_is(const struct run *run, const char *member, const char *text)
{
    const char *value = json_get_text(run->result, member);
    return value && strcmp(value, text) == 0;
}

void run_describe(const struct run *run, struct buffer *out)
{
    if (run->status < 0) {
        buffer_printf(out, "it had to be killed after %lu ms", run->elapsed_ms);
        return;
    }
    buffer_printf(out, "status %d", run->status);
    const char *last = NULL;
    for (const char *at = run->err.data; (at = strstr(at, "cordon: ")); at++)
        last = at + strlen("cordon: ");
    if (last) {
        buffer_append_text(out, " (");
        text_escape(out, last, strcspn(last, "\n"));
        buffer_append_text(out, ")");
    }
}
