/*
 * libFuzzer's entry. All targets are in one program, and FUZZ_TARGET chooses among them.
 *
 * libFuzzer's own limits are in wall time, which a busy or paused machine uses up with nothing
 * done. So this file counts the process's CPU seconds, and ends a run after FUZZ_SECONDS of them.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/fuzz/confine.h"
#include "tests/fuzz/fuzz.h"

#define INPUT_SECONDS_MAX 60
#define SECONDS_DEFAULT   600

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const char *data, size_t size);
const char *sanitizer_options(void) __asm__("__asan_default_options");
int write_profile(void) __asm__("__llvm_profile_write_file");

static volatile sig_atomic_t seconds, seconds_at_input;
static const struct target *chosen;
static long wanted;

/*
 * ASan reserves terabytes of addresses, so the kernel's cap on those is of no use. ASan's own is on
 * the memory in use. libFuzzer's is lower, at 2 GiB, and keeps the input, but looks less often.
 */
const char *sanitizer_options(void)
{
    return "hard_rss_limit_mb=3072";
}

static void count_second(int signal)
{
    (void)signal;
    if (++seconds - seconds_at_input > INPUT_SECONDS_MAX)
        abort();
}

static const struct target *begin(void)
{
    const struct sigaction action = {.sa_handler = count_second, .sa_flags = SA_RESTART};
    REQUIRE(sigaction(SIGPROF, &action, NULL) == 0);
    REQUIRE(setitimer(ITIMER_PROF, &(struct itimerval){{1, 0}, {1, 0}}, NULL) == 0);
    for (size_t i = 0; i < fuzz_target_count; i++)
        if (strcmp(fuzz_targets[i].name, getenv("FUZZ_TARGET") ?: "") == 0)
            return &fuzz_targets[i];
    fuzz_abort(__FILE__, __LINE__, "FUZZ_TARGET names a target");
}

/* This comes before libFuzzer opens any file, however the program was started. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    wanted = strtol(getenv("FUZZ_SECONDS") ?: "0", NULL, 10);
    if (wanted <= 0)
        wanted = SECONDS_DEFAULT;

    confine((uint64_t)wanted + 2UL * INPUT_SECONDS_MAX);
    chosen = begin();
    return 0;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static unsigned long long inputs;
    if (seconds >= wanted) {
        fprintf(stderr, "Done: %d CPU seconds, %llu inputs\n", seconds, inputs);
        _exit(write_profile() != 0); /* libFuzzer takes exit() for a failure */
    }
    seconds_at_input = seconds;
    inputs++;
    chosen->run((struct input){data, size});
    return 0;
}
