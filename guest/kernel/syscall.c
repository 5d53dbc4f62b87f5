/* The system call table, and the record of calls that it lacks. */
#include "guest/kernel/syscall.h"

#include "guest/kernel/boot.h"
#include "guest/kernel/power.h"
#include "guest/kernel/trace.h"
#include "guest/lib/format.h"
#include "guest/lib/string.h"
#include "guest/proc/process.h"

#define SYSCALL_LIMIT 512

/* Handlers take their own types, but every integer travels in a whole register. */
typedef long handler_function(u64, u64, u64, u64, u64, u64);

extern const struct syscall syscalls_start[], syscalls_end[];

/* For each number, its place among the definitions, from 1. */
static u16 table[SYSCALL_LIMIT];
static bool missing[SYSCALL_LIMIT];

/* Runtimes try these, and carry on without. */
static const u16 probes[] = {
    __NR_rseq,          __NR_io_uring_setup,
    __NR_pkey_alloc,    __NR_get_mempolicy,
    __NR_set_mempolicy, __NR_mbind,
    __NR_openat2,       __NR_futex_waitv,
    __NR_userfaultfd,   __NR_landlock_create_ruleset,
};

void syscalls_init(void)
{
    for (u16 i = 0; syscalls_start + i < syscalls_end; i++) {
        assert(!table[syscalls_start[i].number]);
        table[syscalls_start[i].number] = i + 1;
    }
}

/* The kernel's headers name them: "read\0write\0…", with an empty name for each gap. */
const char *syscall_name(u64 number)
{
    static const char names[] =
#include "syscall_names.h"
        ;
    const char *name = names, *end = names + sizeof names;
    while (number-- && name < end)
        name += strlen(name) + 1;
    return name < end && *name ? name : NULL;
}

long syscall_dispatch(u64 number, const u64 arguments[6])
{
    const struct syscall *call =
        number < SYSCALL_LIMIT && table[number] ? &syscalls_start[table[number] - 1] : NULL;
    struct text traced = {0};
    if (boot.trace)
        trace_call(&traced, number, call, arguments);

    long result = -ENOSYS;
    if (call)
        result = ((handler_function *)call->handler)(arguments[0], arguments[1], arguments[2],
                                                     arguments[3], arguments[4], arguments[5]);
    else if (number < SYSCALL_LIMIT)
        missing[number] = true;

    if (traced.data)
        trace_result(&traced, result);
    if (result != -EINTR) {
        signal_restore_mask();
        return result;
    }

    /* Only a tracer interrupts a call with no handler to run, and the program must not notice. */
    if (current->tracee && current->call >= 0)
        return -ERESTARTNOHAND;
    return result;
}

void syscalls_report_missing(void)
{
    for (size_t i = 0; i < ARRAY_COUNT(probes); i++)
        missing[probes[i]] = false;
    struct text list = {0};
    /* A call newer than the headers can only be a probe. */
    for (u64 number = 0; number < SYSCALL_LIMIT; number++)
        if (missing[number] && syscall_name(number))
            text_printf(&list, "%s%s", list.size ? ", " : "", syscall_name(number));
    if (list.size)
        note("the program made system calls that this kernel lacks (ENOSYS): %s", list.data);
}
