"""One process's trouble is not the task's: who is killed, who is refused, and what gives way."""

import pytest

PROGRAM = r"""
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1L << 20)
#define CHECK(x) ((x) ? (void)0 : (printf("line %d: %s\n", __LINE__, strerror(errno)), exit(1)))
#define CASE(name) if (strcmp(argv[1], name) == 0)

static char *map(long size, int flags)
{
    flags |= MAP_ANONYMOUS | MAP_NORESERVE;
    char *bytes = mmap(0, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(bytes != MAP_FAILED);
    return bytes;
}

static char *fill(long size, int byte)
{
    return memset(map(size, MAP_PRIVATE), byte, size);
}

static void check_filled(const char *bytes, long size, int byte)
{
    CHECK(bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void *eat(void *kind)
{
    for (int zeros = open("/dev/zero", O_RDONLY);;) {
        if (!strcmp(kind, "data")) fill(MIB, 1);
        if (!strcmp(kind, "huge")) fill(1024 * MIB, 1);
        if (!strcmp(kind, "zeros")) fill(MIB, 0);
        if (!strcmp(kind, "shared")) memset(map(MIB, MAP_SHARED), 1, MIB);
        if (!strcmp(kind, "populated")) map(1024 * MIB, MAP_PRIVATE | MAP_POPULATE);
        if (!strcmp(kind, "read")) read(zeros, map(1024 * MIB, MAP_PRIVATE), 1024 * MIB);
        if (!strcmp(kind, "threads")) {
            for (int i = 0; i < 3; i++) pthread_create(&(pthread_t){0}, 0, eat, "data");
            eat("data");
        }
    }
}

static void adjust(const char *value)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY);
    CHECK(write(fd, value, strlen(value)) > 0);
}

/* A child that holds that much, and sleeps. */
static pid_t sleeper(long size, const char *adjustment)
{
    int ready[2];
    CHECK(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        adjust(adjustment);
        fill(size, 2);
        write(ready[1], "", 1);
        for (;;) pause();
    }
    CHECK(read(ready[0], &(char){0}, 1) == 1);
    return child;
}

static void expect_killed(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static long read_number(const char *path)
{
    long number;
    CHECK(fscanf(fopen(path, "r"), "%ld", &number) == 1);
    return number;
}

int main(int argc, char **argv)
{
    CASE("child") {
        char *own = fill(4 * MIB, 7);
        for (int round = 0; round < 3; round++) {
            pid_t child = fork();
            if (child == 0) eat(argv[2]);
            expect_killed(child);
        }
        check_filled(own, 4 * MIB, 7);
        check_filled(fill(40 * MIB, 3), 40 * MIB, 3);
    }
    CASE("program") {
        sleeper(4 * MIB, "0");
        eat(argv[2]);
    }
    CASE("largest") {
        pid_t small = sleeper(4 * MIB, "0"), large = sleeper(36 * MIB, "0");
        fill(30 * MIB, 1);
        expect_killed(large);
        CHECK(waitpid(small, 0, WNOHANG) == 0);
    }
    CASE("adjusted") {
        pid_t small = sleeper(14 * MIB, "1000"), large = sleeper(32 * MIB, "0");
        fill(20 * MIB, 1);
        expect_killed(small);
        CHECK(waitpid(large, 0, WNOHANG) == 0);
    }
    CASE("protected") {
        pid_t child = sleeper(16 * MIB, "0");
        adjust("-1000\n");
        fill(50 * MIB, 1);
        expect_killed(child);
    }
    CASE("files") {
        CHECK(read_number("/proc/self/oom_score_adj") == 0);
        long before = read_number("/proc/self/oom_score");
        adjust("300");
        CHECK(labs(read_number("/proc/self/oom_score") - before - 200) < 10);
        int fd = open("/proc/self/oom_score_adj", O_WRONLY), status;
        CHECK(write(fd, "1001", 4) < 0 && errno == EINVAL);
        CHECK(write(fd, "1x", 2) < 0 && errno == EINVAL);
        CHECK(setuid(1000) == 0 && write(fd, "299", 3) < 0 && errno == EACCES);
        if (fork() == 0) _exit(read_number("/proc/self/oom_score_adj") != 300);
        CHECK(wait(&status) > 0 && status == 0);
    }
    CASE("forks") {
        static pid_t children[100000];
        int count = 0;
        for (pid_t child; (child = fork()) >= 0; children[count++] = child)
            if (child == 0) for (fill(8192, 1);;) pause();
        CHECK(errno == EAGAIN && count > 100);
        usleep(100000);
        CHECK(waitpid(-1, 0, WNOHANG) == 0);
        while (count) {
            kill(children[--count], SIGKILL);
            expect_killed(children[count]);
        }
        sleeper(MIB, "0");
    }
    CASE("sparse") {
        long size = 1024 * MIB, stride = atol(argv[2]);
        char *bytes = map(size, MAP_PRIVATE);
        memset(bytes, 5, 4 * MIB); /* a dense start, which earns huge pages */
        for (long at = 4 * MIB; at < size; at += stride) bytes[at] = at / stride | 1;
        for (long at = 4 * MIB; at < size; at += stride)
            CHECK(bytes[at] == (char)(at / stride | 1) && bytes[at + 4096] == 0);
        check_filled(bytes, 4 * MIB, 5);
    }
    CASE("writing") {
        if (fork() == 0) {
            char *bytes = fill(30 * MIB, 9);
            int fd = open("/tmp/copy", O_WRONLY | O_CREAT, 0600);
            adjust("1000");
            if (fork() == 0) adjust("0"), eat("data");
            for (;;) pwrite(fd, bytes, 30 * MIB, 0);
        }
        CHECK(wait(0) > 0);
        static char piece[4096];
        for (int fd = open("/tmp/copy", O_RDONLY), size; (size = read(fd, piece, 4096)) > 0;)
            check_filled(piece, size, 9);
    }
    puts("went on");
}
"""


@pytest.fixture(scope="module")
def image(module_cordon):
    program = module_cordon.compile(PROGRAM)
    return module_cordon.build(module_cordon.spec(program, spawn=True,
                                                  limits={"memory": "64MiB"}))[0]


@pytest.mark.parametrize("kind", "data huge zeros shared populated read threads".split())
def test_a_child_that_eats_all_memory_is_killed_and_the_task_goes_on(cordon, image, kind):
    outcome = cordon.run(image, "--", "child", kind).expect()
    assert outcome.out == "went on\n"
    assert outcome.err.count("cordon: out of memory: killed process") == 3


@pytest.mark.parametrize("kind", ["data", "zeros", "shared"])
def test_the_program_itself_ends_the_task_at_the_limit(cordon, image, kind):
    outcome = cordon.run(image, "--", "program", kind).expect(137)
    assert (outcome.result["ended_by"], outcome.result["limit"]) == ("limit", "memory")
    assert "killed process" not in outcome.err


@pytest.mark.parametrize("case", ["largest", "adjusted", "protected"])
def test_the_highest_score_is_killed_whoever_asked_for_the_page(cordon, image, case):
    outcome = cordon.run(image, "--", case).expect()
    assert (outcome.out, outcome.err.count("killed process")) == ("went on\n", 1)


def test_oom_score_adj_is_checked_and_inherited(cordon, image):
    assert cordon.run(image, "--", "files").expect().out == "went on\n"


def test_a_victim_writes_no_zeros_in_place_of_its_data(cordon, image):
    assert cordon.run(image, "--", "writing").expect().out == "went on\n"


def test_a_flood_of_forks_gets_eagain_and_nobody_is_killed(cordon, image):
    outcome = cordon.run(image, "--", "forks").expect()
    assert (outcome.out, outcome.err) == ("went on\n", "")


def test_a_fork_bomb_leaves_the_program_alive(cordon):
    spec = cordon.shell_spec(limits={"memory": "64MiB"})
    script = ("setsid sh -c 'b() { b | b & sleep 9; }; b' 2>/dev/null &"
              "read -t 1; kill -9 -$!; echo alive")
    with open("/dev/zero") as never_a_line:
        assert cordon.run(spec, "--", script, stdin=never_a_line).expect().out == "alive\n"


@pytest.mark.parametrize("stride", [128 << 10, (2 << 20) + 8192])
def test_pages_that_were_mapped_ahead_give_way(cordon, image, stride):
    """The smaller stride needs 36 MiB of the 64."""
    assert cordon.run(image, "--", "sparse", stride).expect().out == "went on\n"


def test_a_child_that_grows_slowly_is_killed_before_it_thrashes(cordon):
    child = "x = []\nwhile True: x.append(str(len(x)) * 20)"
    code = f"import subprocess, sys; print(subprocess.call([sys.executable, '-c', {child!r}]))"
    spec = cordon.python_spec(spawn=True, limits={"memory": "64MiB"})
    outcome = cordon.run(spec, "--", "-c", code).expect()
    assert outcome.out == "-9\n"
    assert outcome.result["used"]["disk_read"] < 400 << 20
