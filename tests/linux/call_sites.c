/* The guest rewrites busy system call sites. Nothing but the speed may show it. */
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "tests/linux/check.h"

#define BUSY 200

SVM_CASE(registers_flags_and_the_red_zone_survive)
{
    for (long round = 0; round < BUSY; round++) {
        long result, carry, below, rcx, after;
        __asm__ volatile("sub $256, %%rsp; mov %[round], -8(%%rsp); stc; nop; nop; nop;"
                         "mov %[number], %%eax; syscall;"
                         "1: sbb %[carry], %[carry]; mov -8(%%rsp), %[below];"
                         "lea 1b(%%rip), %[after]; add $256, %%rsp"
                         : "=&a"(result),
                           "=&c"(rcx), [carry] "=r"(carry), [below] "=r"(below), [after] "=r"(after)
                         : [number] "i"(SYS_getpid), [round] "r"(round)
                         : "r11", "memory");
        CHECK(result == getpid() && carry == -1 && below == round && rcx == after);
    }
}

CASE(a_jump_straight_to_the_instruction_still_works)
{
    for (long round = 0; round < BUSY; round++) {
        long result = SYS_getppid, skip = round % 50 == 49;
        __asm__ volatile("test %1, %1; jnz 1f; nop; nop; nop; mov %2, %%eax; 1: syscall"
                         : "+a"(result)
                         : "r"(skip), "i"(SYS_getpid)
                         : "rcx", "r11");
        CHECK_EQ(result, skip ? getppid() : getpid());
    }
}

CASE(instructions_that_only_end_like_a_load_are_left_alone)
{
    for (long round = 0; round < BUSY; round++) {
        long result = SYS_getpid, r8;
        int memory = 0;
        __asm__ volatile("xor %%r8d, %%r8d; mov %2, %%r8d; syscall; mov %%r8, %1"
                         : "+a"(result), "=r"(r8)
                         : "i"(SYS_getpid)
                         : "rcx", "r8", "r11");
        result = SYS_getpid;
        __asm__ volatile("movl %2, -0x48(%1); syscall"
                         : "+a"(result)
                         : "d"((char *)&memory + 0x48), "i"(SYS_getpid)
                         : "rcx", "r11", "memory");
        CHECK(r8 == SYS_getpid && memory == SYS_getpid);
    }
}

static int channel[2];

static void feed(int signal)
{
    if (write(channel[1], "x", 1) != 1)
        _exit(signal);
}

SVM_CASE(a_busy_read_restarts_in_parent_and_child)
{
    char byte;
    CHECK_OK(pipe(channel));
    CHECK_OK(
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = feed, .sa_flags = SA_RESTART}, NULL));
    pid_t child = -1;
    for (int round = 0; round < BUSY; round++) {
        if (round == BUSY / 2) {
            child = CHECK_OK(fork());
            CHECK_OK(pipe(channel));
        }
        CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200}}, NULL));
        CHECK_EQ(read(channel[0], &byte, 1), 1);
    }
    if (!child)
        _exit(0);
    CHECK_EXITS(child, 0);
}
