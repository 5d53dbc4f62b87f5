/*
 * Tests of the Linux ABI. Each .c file here is one static program for one family of system calls,
 * and this header supplies its main. `PROGRAM NAME` runs one case in a fresh temporary folder, and
 * `PROGRAM` lists the cases. tests/e2e/guest/test_linux.py gives each case a process of its own on
 * the host and a VM of its own, so a case need not clean up. It must pass for root and for other
 * users.
 *
 *     CASE(missing_file_is_enoent)
 *     {
 *         int fd = CHECK_OK(creat("file", 0600));
 *         CHECK_EQ(write(fd, "abc", 3), 3);
 *         CHECK_FAILS(open("other", O_RDONLY), ENOENT);
 *     }
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(name) CHECK_DEFINE(name, false)

/* A case that depends on how the CPU is virtualized, so that CI also runs it on SVM. */
#define SVM_CASE(name) CASE(name)

/*
 * Not a case, but a program for one to start: execl("/proc/self/exe", "any", "NAME", ...). It runs
 * in the caller's folder, finds its arguments in check_argv, and exits with 0 if it returns.
 */
#define HELPER(name) CHECK_DEFINE(name, true)

/* A failed check prints its place, the values and errno, and ends the process with status 1. */
#define CHECK(condition) ((condition) ? (void)0 : CHECK_REPORT("%s is false", #condition))

#define CHECK_EQ(actual, expected)                                                                 \
    ({                                                                                             \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected);                \
        if (actual_ != expected_)                                                                  \
            CHECK_REPORT("%s is %lld, not %lld", #actual, actual_, expected_);                     \
    })

#define CHECK_STR(actual, expected)                                                                \
    ({                                                                                             \
        const char *actual_ = (actual), *expected_ = (expected);                                   \
        if (!actual_ || strcmp(actual_, expected_) != 0)                                           \
            CHECK_REPORT("%s is \"%s\", not \"%s\"", #actual, actual_ ?: "NULL", expected_);       \
    })

/* The call does not return -1 (or MAP_FAILED). Its value is that of the call. */
#define CHECK_OK(call)                                                                             \
    ({                                                                                             \
        __auto_type value_ = (call);                                                               \
        if ((long)value_ == -1)                                                                    \
            CHECK_REPORT("%s failed", #call);                                                      \
        value_;                                                                                    \
    })

/* The call returns -1 (or MAP_FAILED) and sets errno to `error`. */
#define CHECK_FAILS(call, error)                                                                   \
    ({                                                                                             \
        errno = 0;                                                                                 \
        long returned_ = (long)(call);                                                             \
        if (returned_ != -1 || errno != (error))                                                   \
            CHECK_REPORT("%s returned %ld, and should fail with %s", #call, returned_, #error);    \
    })

/* These wait for a child, which must exit with that status or die of that signal. */
#define CHECK_EXITS(pid, status) CHECK_EQ(check_wait(pid), W_EXITCODE(status, 0))
#define CHECK_DIES(pid, signal)  CHECK_EQ(check_wait(pid) & ~WCOREFLAG, signal)

#define CHECK_REPORT(...) check_report(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK_DEFINE(name, is_helper)                                                              \
    static void case_##name(void);                                                                 \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        static struct check_case entry = {#name, case_##name, is_helper, NULL};                    \
        entry.next = check_cases;                                                                  \
        check_cases = &entry;                                                                      \
    }                                                                                              \
    static void case_##name(void)

struct check_case {
    const char *name;
    void (*run)(void);
    bool is_helper;
    struct check_case *next;
};

static struct check_case *check_cases;
static char **check_argv;

__attribute__((noreturn, format(printf, 3, 4))) static void check_report(const char *file, int line,
                                                                         const char *format, ...)
{
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, " (errno %d, %s)\n", error, strerror(error));
    va_end(arguments);
    _exit(1);
}

static inline int check_wait(pid_t pid)
{
    int status;
    CHECK_OK(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)));
    return status;
}

static void check_run(const struct check_case *entry)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/check-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    CHECK(mkdtemp(folder));
    CHECK_OK(chdir(folder));
    pid_t self = getpid();
    entry->run();
    /* The runner wants this line, so neither an early exit nor a stray child passes for it. */
    CHECK_EQ(getpid(), self);
    printf("%s passed\n", entry->name);
}

int main(int argc, char **argv)
{
    check_argv = argv;
    for (const struct check_case *entry = check_cases; entry; entry = entry->next) {
        if (argc < 2) {
            if (!entry->is_helper)
                puts(entry->name);
        } else if (strcmp(entry->name, argv[1]) == 0) {
            if (entry->is_helper)
                entry->run();
            else
                check_run(entry);
            return 0;
        }
    }
    if (argc >= 2)
        CHECK_REPORT("there is no case named %s", argv[1]);
    return 0;
}
