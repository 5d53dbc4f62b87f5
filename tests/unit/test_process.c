#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "tests/unit/unit.h"

static struct error error;

/* Runs a program with four descriptors, and returns what it printed. */
static char *output_of(const char *const *argv, char *const *environment)
{
    int ends[2];
    struct process process;
    struct buffer out = {0};
    ck_assert_int_eq(pipe(ends), 0);
    struct spawn spawn = {argv[0], argv, (int[]){-1, ends[1], -1, ends[1]}, 4, environment};
    ck_assert_msg(process_spawn(&process, &spawn, &error), "%s", error.text);
    close(ends[1]);
    ck_assert(read_to_end(ends[0], &out, MIB));
    ck_assert_int_eq(process_wait(&process), 0);
    return out.data;
}

START_TEST(a_child_gets_only_what_it_is_handed)
{
    ck_assert_int_eq(dup2(0, 50), 50);
    char *fds = output_of((const char *[]){"/bin/ls", "/proc/self/fd", NULL}, NULL);
    char *variables = output_of((const char *[]){"/usr/bin/env", NULL}, NULL);
    ck_assert_str_eq(fds, "0\n1\n2\n3\n4\n"); /* 4 is the folder being listed */
    ck_assert_str_eq(variables, "");
    free(fds);
    free(variables);
}
END_TEST

START_TEST(only_helpers_keep_blocked_signals)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigprocmask(SIG_SETMASK, &set, NULL);
    const char *argv[] = {"/bin/grep", "SigBlk", "/proc/self/status", NULL};
    char *helper = output_of(argv, NULL), *program = output_of(argv, environ);
    ck_assert_str_eq(helper, "SigBlk:\t0000000000000002\n");
    ck_assert_str_eq(program, "SigBlk:\t0000000000000000\n");
    free(helper);
    free(program);
}
END_TEST

START_TEST(descriptors_can_trade_places)
{
    int input[2], output[2];
    char got[3] = "";
    struct process process;
    ck_assert(pipe(input) == 0 && pipe(output) == 0 && write_all(input[1], "hi", 2));
    close(input[1]);
    int saved = dup(1);
    ck_assert(dup2(output[1], 0) == 0 && dup2(input[0], 1) == 1);
    struct spawn spawn = {"/bin/cat", (const char *[]){"cat", NULL}, (int[]){1, 0, -1}, 3, NULL};
    ck_assert(process_spawn(&process, &spawn, &error));
    dup2(saved, 1);
    ck_assert_int_eq(process_wait(&process), 0);
    ck_assert(read_exactly(output[0], got, 2));
    ck_assert_str_eq(got, "hi");
}
END_TEST

START_TEST(a_missing_program_is_an_error)
{
    struct process process;
    struct spawn spawn = {.path = "/nowhere", .argv = (const char *[]){"it", NULL}};
    ck_assert(!process_spawn(&process, &spawn, &error));
    ck_assert_str_eq(error.text, "cannot start it: No such file or directory");
    ck_assert_int_eq(process.pid, 0);
    ck_assert_int_eq(wait(NULL), -1);
}
END_TEST

START_TEST(a_child_dies_with_its_parent)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    if (fork() == 0) {
        struct spawn spawn = {"/bin/sleep", (const char *[]){"sleep", "60", NULL}, &ends[1], 1,
                              NULL};
        _exit(process_spawn(&(struct process){0}, &spawn, &error) ? 0 : 1);
    }
    close(ends[1]);
    int status;
    ck_assert(wait(&status) > 0 && status == 0);
    ck_assert_int_eq(read(ends[0], &status, 1), 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_child_gets_only_what_it_is_handed);
    tcase_add_test(tests, only_helpers_keep_blocked_signals);
    tcase_add_test(tests, descriptors_can_trade_places);
    tcase_add_test(tests, a_missing_program_is_an_error);
    tcase_add_test(tests, a_child_dies_with_its_parent);
}
