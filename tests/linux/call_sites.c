/* The guest rewrites busy system call sites. Nothing but the speed may show it. */
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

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

/* Each makes the call whose number is its argument. The first runs through its padding. */
long call_by_nop(long number), call_by_int3(long number), call_getpid(long unused);
long call_like_musl(long number);
long read_nothing(long unused), enter_read_late(long number);
__asm__(".text; .balign 4096; .skip 4096 - 140, 0x90; .skip 128, 0x90;"
        "call_by_nop: mov %rdi, %rax; .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0;"
        "    syscall; ret; .skip 128, 0x90;" /* this one lies across two pages */
        "call_by_int3: mov %rdi, %rax; syscall; ret; .skip 5, 0xcc; .skip 128, 0x90;"
        "call_like_musl: sub $24, %rsp; mov %rdi, %rax; mov %rdi, %r11; movq $0, 8(%rsp);"
        "    mov 16(%rsp), %r9; mov %r11, 8(%rsp); syscall; sub 8(%rsp), %rdi; add %rdi, %rax;"
        "    add $24, %rsp; ret;"
        "call_getpid: mov $39, %eax; syscall; ret;"
        "enter_read_late: mov %rdi, %rax; jmp 1f;"
        "read_nothing: mov $-1, %edi; nop; xor %eax, %eax; 1: syscall; cmp $0, %rax; ret;"
        "    .skip 16, 0xcc");

SVM_CASE(a_site_may_make_any_call)
{
    for (long round = 0; round < BUSY; round++) {
        long number = round % 2 ? SYS_getpid : SYS_getppid;
        long expected = round % 2 ? getpid() : getppid();
        CHECK_EQ(call_by_nop(number), expected);
        CHECK_EQ(call_by_int3(number), expected);
        CHECK_EQ(call_like_musl(number), expected);
    }
}

CASE(a_busy_read_may_also_be_entered_late)
{
    for (long round = 0; round < BUSY; round++)
        CHECK_EQ(read_nothing(0), -EBADF);
    pid_t child = CHECK_OK(fork());
    for (long round = 0; round < BUSY; round++) {
        CHECK_EQ(enter_read_late(SYS_getpid), getpid());
        CHECK_EQ(read_nothing(0), -EBADF);
    }
    if (!child)
        _exit(0);
    CHECK_EXITS(child, 0);
}

static volatile int interruptions, strays;

static void look_at_address(int signal, siginfo_t *info, void *context)
{
    extern const char etext[];
    (void)signal;
    (void)info;
    const char *at = (const char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    bool in_padding = at == (const char *)call_by_int3 + 6 || at == (const char *)call_by_nop + 6;
    strays += at < (const char *)0x400000 || at >= etext || in_padding;
    interruptions++;
}

SVM_CASE(a_handler_finds_the_program_in_its_own_code)
{
    struct sigaction action = {.sa_sigaction = look_at_address, .sa_flags = SA_SIGINFO};
    long pid = getpid();
    CHECK_OK(sigaction(SIGALRM, &action, NULL));
    for (int round = 0; round < 1000; round++) {
        int before = interruptions;
        CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200}}, NULL));
        while (interruptions == before)
            CHECK(call_by_nop(SYS_getpid) == pid && call_by_int3(SYS_getpid) == pid &&
                  call_getpid(0) == pid && call_like_musl(SYS_getpid) == pid);
    }
    CHECK_EQ(strays, 0);
}

static void note_return_address(int signal)
{
    const unsigned char *code = __builtin_return_address(0);
    strays += memcmp(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9) != 0;
    interruptions += signal == SIGUSR1;
}

CASE(the_return_from_a_handler_keeps_the_bytes_that_unwinders_know)
{
    CHECK_OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_return_address}, NULL));
    for (int round = 0; round < BUSY; round++)
        raise(SIGUSR1);
    CHECK(interruptions == BUSY && strays == 0);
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
