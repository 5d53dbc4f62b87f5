/*
 * A host program for libcordon: `host CASE SPEC`. SPEC runs busybox's `sh -c`. Each case must leave
 * the process as it found it. tests/e2e/clients/test_libcordon.py runs them.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/c/cordon.h"

#define EXPECT(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))
#define WORDS(...)        ((const char *[]){__VA_ARGS__, NULL})

static const char *spec;

static _Noreturn void give_up(int line, const char *condition)
{
    fprintf(stderr, "host.c:%d: expected %s\n", line, condition);
    _exit(EXIT_FAILURE);
}

static struct cordon_task *start_with(struct cordon_options options, const char *script)
{
    struct cordon_task *task;
    options.spec = options.spec ?: spec;
    options.args = WORDS(script);
    EXPECT(cordon_start(&options, &task) == 0);
    return task;
}

static struct cordon_task *start(enum cordon_mode mode, const char *script)
{
    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.mode = (int)mode;
    return start_with(options, script);
}

/* A task that is known to be running, and waits for a line. */
static struct cordon_task *start_waiting(enum cordon_mode mode)
{
    struct cordon_task *task = start(mode, "echo -n .; read status; exit $status");
    EXPECT(cordon_read(task, CORDON_STDOUT, &(char){0}, 1, CORDON_FOREVER) == 1);
    return task;
}

static void expect_end(struct cordon_task *task, int status, const char *ended_by)
{
    EXPECT(cordon_wait(task, CORDON_FOREVER) == status);
    EXPECT(strcmp(cordon_ended_by(task), ended_by) == 0);
    cordon_free(task);
}

static void expect_alive(struct cordon_task *task)
{
    EXPECT(cordon_write(task, "7\n", 2, CORDON_FOREVER) == 2);
    expect_end(task, 7, "exit");
}

static void expect_line(struct cordon_task *task, const char *part)
{
    char *line;
    ssize_t length = cordon_receive(task, &line, CORDON_FOREVER);
    EXPECT(length > 0 && strlen(line) == (size_t)length && strstr(line, part));
    free(line);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    EXPECT(folder);
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int gather(void *context, enum cordon_channel stream, const void *bytes, size_t size)
{
    FILE **files = context;
    return fwrite(bytes, 1, size, files[stream]) == size ? 0 : -1;
}

static int refuse_output(void *context, enum cordon_channel stream, const void *bytes, size_t size)
{
    (void)context, (void)stream, (void)bytes, (void)size;
    return -ECANCELED;
}

/* More than any pipe holds, both ways at once. */
static void streams(void)
{
    size_t size = 3 << 20, sizes[3];
    char *input = malloc(size), *outputs[3];
    for (size_t i = 0; i < size; i++)
        input[i] = (char)(i * i >> 7);
    FILE *files[] = {NULL, open_memstream(&outputs[1], &sizes[1]),
                     open_memstream(&outputs[2], &sizes[2])};
    struct cordon_task *task = start(CORDON_RUN, "cat; echo oops >&2; exit 125");
    EXPECT(cordon_communicate(task, input, size, gather, files) == 125);
    fclose(files[1]);
    fclose(files[2]);
    EXPECT(sizes[1] == size && !memcmp(outputs[1], input, size) && !strcmp(outputs[2], "oops\n"));
    EXPECT(strstr(cordon_result(task), "\"used\":"));
    expect_end(task, 125, "exit");

    task = start(CORDON_RUN, "exit 3");
    EXPECT(cordon_communicate(task, input, size, NULL, NULL) == 3);
    cordon_free(task);
    task = start(CORDON_RUN, "yes");
    EXPECT(cordon_communicate(task, NULL, 0, refuse_output, NULL) == -ECANCELED);
    cordon_free(task);
    free(input);
    free(outputs[1]);
    free(outputs[2]);
}

static void own_streams(void)
{
    struct cordon_options options = CORDON_OPTIONS_INIT;
    int file = memfd_create("output", MFD_CLOEXEC);
    char text[8] = "";
    options.streams[CORDON_STDIN] = CORDON_NULL;
    options.streams[CORDON_STDOUT] = options.streams[CORDON_STDERR] = file;
    struct cordon_task *task = start_with(options, "cat; echo a; echo b >&2");
    EXPECT(cordon_fd(task, CORDON_STDOUT) == -EBADF && cordon_write(task, "x", 1, 0) == -EBADF);
    EXPECT(cordon_communicate(task, NULL, 0, NULL, NULL) == 0);
    cordon_free(task);
    EXPECT(pread(file, text, sizeof text, 0) == 4 && strcmp(text, "a\nb\n") == 0);
    close(file);
}

static void waiting_and_killing(void)
{
    struct cordon_task *task = start_waiting(CORDON_RUN);
    struct pollfd end = {cordon_fd(task, CORDON_END), POLLIN, 0};
    EXPECT(cordon_wait(task, 20) == -ETIMEDOUT && poll(&end, 1, 0) == 0);
    EXPECT(cordon_read(task, CORDON_STDERR, &(char){0}, 1, 0) == -ETIMEDOUT);
    EXPECT(!cordon_result(task) && !cordon_ended_by(task) && cordon_send(task, "{}") == -EBADF);
    EXPECT(cordon_kill(task, SIGTERM) == 0 && poll(&end, 1, -1) == 1 && cordon_result(task));
    EXPECT(cordon_kill(task, SIGKILL) == 0);
    expect_end(task, 143, "interrupt");

    task = start_waiting(CORDON_RUN);
    EXPECT(cordon_kill(task, SIGKILL) == 0 && cordon_wait(task, CORDON_FOREVER) == 137);
    EXPECT(!cordon_result(task));
    expect_end(task, 137, "killed");
    cordon_free(start_waiting(CORDON_RUN));
    cordon_free(start(CORDON_STEPS, "read x"));
}

static void control(void)
{
    struct cordon_task *task = start_waiting(CORDON_RUN_CONTROLLED);
    char *line;
    EXPECT(count_entries(getenv("TMPDIR")) == 0);
    EXPECT(cordon_receive(task, &line, 0) == -ETIMEDOUT && cordon_send(task, "{\n}") == -EINVAL);
    EXPECT(cordon_send(task, "{\"op\":\"status\"}") == 0);
    expect_line(task, "\"running\"");
    EXPECT(cordon_send(task, "{\"op\":\"stop\"}") == 0);
    expect_line(task, "\"ok\":true");
    expect_line(task, "\"event\":\"end\"");
    EXPECT(cordon_receive(task, &line, CORDON_FOREVER) == 0 && !line);
    expect_end(task, 143, "stop");

    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.mode = CORDON_RUN_CONTROLLED;
    options.spec = "--no-such.yaml";
    task = start_with(options, "");
    EXPECT(cordon_send(task, "{}") == -EPIPE && cordon_receive(task, &line, CORDON_FOREVER) == 0);
    EXPECT(strstr(cordon_result(task), "./--no-such.yaml"));
    expect_end(task, 125, "refused");
}

static void steps(void)
{
    struct cordon_task *task = start(CORDON_STEPS, "while read line; do eval \"$line\"; done");
    EXPECT(cordon_write(task, "x", 1, 0) == -EBADF);
    EXPECT(cordon_send(task, "{\"op\":\"step\",\"input\":\"x=kept\\n\"}") == 0);
    EXPECT(cordon_send(task, "{\"op\":\"step\",\"input\":\"x=lost; seq 99999\\n\"}") == 0);
    EXPECT(cordon_send(task, "{\"op\":\"rollback\",\"step\":1}") == 0);
    EXPECT(cordon_send(task, "{\"op\":\"step\",\"input\":\"echo $x\\n\"}") == 0);
    EXPECT(cordon_close_input(task) == 0);
    for (const char **part = WORDS("ready", "idle", "\\n99999\\n", "committed", "kept", "end");
         *part; part++)
        expect_line(task, *part);
    expect_end(task, 0, "exit");
}

static void bad_options(void)
{
    struct cordon_options good = CORDON_OPTIONS_INIT;
    good.spec = spec;
    good.args = WORDS("exit 4");
    struct cordon_options bad[] = {good, good, good, good, good, good, good, good};
    const int errors[] = {EINVAL, EINVAL, EINVAL, EINVAL, EBADF, ENOENT, ENOENT, EACCES};
    bad[0].size = 8;
    bad[1].mode = 99;
    bad[2].spec = NULL, bad[2].args = NULL;
    bad[3].mode = CORDON_STEPS, bad[3].streams[CORDON_STDOUT] = STDOUT_FILENO;
    bad[4].streams[CORDON_STDIN] = 999;
    bad[5].program = "no-such-cordon";
    bad[6].directory = "/no/such", bad[6].mode = CORDON_RUN_CONTROLLED;
    bad[7].program = "/etc/passwd";
    struct cordon_task *task;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        EXPECT(cordon_start(&bad[i], &task) == -errors[i] && !task);

    struct {
        struct cordon_options known;
        long added;
    } newer = {good, 1};
    newer.known.size = sizeof newer;
    EXPECT(cordon_start(&newer.known, &task) == -E2BIG);
    newer.added = 0;
    EXPECT(cordon_start(&newer.known, &task) == 0);
    expect_end(task, 4, "exit");
}

static void few_descriptors(void)
{
    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.spec = spec;
    options.mode = CORDON_RUN_CONTROLLED;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    int before = count_entries("/proc/self/fd"), error = -EMFILE;
    for (rlim_t most = 4; error; most++) {
        struct cordon_task *task;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, usual.rlim_max});
        error = cordon_start(&options, &task);
        setrlimit(RLIMIT_NOFILE, &usual);
        cordon_free(task);
        EXPECT((error == 0 || error == -EMFILE) && count_entries("/proc/self/fd") == before);
    }
}

static void descriptors_stay_put(void)
{
    int ends[2], saved = dup(STDIN_FILENO);
    EXPECT(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], 200) == 200);
    close(STDIN_FILENO);
    struct cordon_task *task = start_waiting(CORDON_RUN_CONTROLLED);
    EXPECT(fcntl(STDIN_FILENO, F_GETFD) < 0);
    close(ends[1]);
    close(200);
    EXPECT(read(ends[0], &(char){0}, 1) == 0);
    close(ends[0]);
    dup2(saved, STDIN_FILENO);
    close(saved);
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        EXPECT(fcntl(fd, F_GETFD) != 0); /* closed, or closed by exec */
    expect_alive(task);
}

/* NOLINTBEGIN(bugprone-signal-handler): errno is safe to use. */
static void reap_all(int number)
{
    (void)number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
    errno = saved;
}
/* NOLINTEND(bugprone-signal-handler) */

static void signals(void)
{
    sigset_t term, mask;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_SETMASK, &term, NULL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGINT, SIG_IGN);
    signal(SIGALRM, reap_all);
    const sighandler_t ways[] = {SIG_IGN, reap_all};
    for (size_t i = 0; i < 2; i++) {
        /* The timer interrupts every wait. */
        setitimer(ITIMER_REAL, &(struct itimerval){{0, i ? 2000 : 0}, {0, i ? 2000 : 0}}, NULL);
        signal(SIGCHLD, ways[i]);
        expect_alive(start_waiting(CORDON_RUN));

        /* The library's thread must not take a signal that the program has blocked. */
        struct cordon_task *task = start_waiting(CORDON_RUN_CONTROLLED);
        kill(getpid(), SIGTERM);
        EXPECT(cordon_kill(task, SIGINT) == 0 && cordon_wait(task, CORDON_FOREVER) == 130);
        EXPECT(sigwaitinfo(&term, NULL) == SIGTERM);
        while (cordon_write(task, "x", 1, CORDON_FOREVER) != -EPIPE) {
        }
        EXPECT(cordon_send(task, "{}") == -EPIPE);
        cordon_free(task);
        EXPECT(signal(SIGCHLD, SIG_DFL) == ways[i]);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    EXPECT(signal(SIGPIPE, SIG_DFL) == SIG_DFL && signal(SIGINT, SIG_DFL) == SIG_IGN);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < SIGRTMIN; number++)
        EXPECT(sigismember(&mask, number) == (number == SIGTERM));
}

static void *work(void *unused)
{
    (void)unused;
    for (int i = 0; i < 3; i++)
        expect_alive(start_waiting(i % 2 ? CORDON_RUN : CORDON_RUN_CONTROLLED));
    return start_waiting(CORDON_RUN);
}

/* Each thread leaves a task behind. */
static void threads(void)
{
    pthread_t workers[8];
    void *left[8];
    for (size_t i = 0; i < 8; i++)
        EXPECT(pthread_create(&workers[i], NULL, work, NULL) == 0);
    for (size_t i = 0; i < 8; i++)
        pthread_join(workers[i], &left[i]);
    for (size_t i = 0; i < 8; i++)
        expect_alive(left[i]);
}

static void forks(void)
{
    struct cordon_task *task = start_waiting(CORDON_RUN);
    pid_t child = fork();
    if (!child) {
        cordon_free(task);
        _exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    expect_alive(task);
}

/* Prints the pid of a task that ignores its streams, and executes another program on a line. */
static void linger(void)
{
    struct cordon_task *task = start(CORDON_RUN, "echo -n .; sleep 600");
    EXPECT(cordon_read(task, CORDON_STDOUT, &(char){0}, 1, CORDON_FOREVER) == 1);
    dprintf(STDOUT_FILENO, "%d\n", cordon_pid(task));
    getchar();
    execl("/bin/cat", "cat", NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"streams", streams},
        {"own_streams", own_streams},
        {"waiting_and_killing", waiting_and_killing},
        {"control", control},
        {"steps", steps},
        {"bad_options", bad_options},
        {"few_descriptors", few_descriptors},
        {"descriptors_stay_put", descriptors_stay_put},
        {"signals", signals},
        {"threads", threads},
        {"forks", forks},
        {"linger", linger},
    };
    EXPECT(argc == 3);
    spec = argv[2];
    int descriptors = count_entries("/proc/self/fd");
    size_t i = 0;
    while (strcmp(cases[i].name, argv[1]) != 0)
        EXPECT(++i < sizeof cases / sizeof *cases);
    cases[i].run();
    EXPECT(count_entries("/proc/self/fd") == descriptors && count_entries(getenv("TMPDIR")) == 0);
    EXPECT(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    return 0;
}
