#include "vmm/confine.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/kvm.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/jail.h"

/* Nothing here opens a file, makes a socket, starts a process or sends a signal. */
static const struct jail_rule rules[] = {
    JAIL_ALLOW_IF(ioctl, 1, KVM_RUN),                    /* runs the guest */
    JAIL_ALLOW_IF(ioctl, 1, KVM_INTERRUPT),              /* raises its interrupt */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_USER_MEMORY_REGION), /* attaches RAM on first touch */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_SREGS),              /* the state that the guest starts in */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_MSRS),               /* the same */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_REGS),               /* says where it crashed */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_DIRTY_LOG),          /* a checkpoint: the pages that changed */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_SREGS),              /* the CPU's state, both ways */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_REGS),               /* the same */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_MSRS),               /* the same */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_XCRS),               /* which vector registers are on */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_XCRS),               /* the same */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_XSAVE),              /* what they hold */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_XSAVE),              /* the same */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_DEBUGREGS),          /* breakpoints */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_DEBUGREGS),          /* the same */
    JAIL_ALLOW_IF(ioctl, 1, KVM_GET_VCPU_EVENTS),        /* an interrupt or fault on its way */
    JAIL_ALLOW_IF(ioctl, 1, KVM_SET_VCPU_EVENTS),        /* the same */
    JAIL_ALLOW_IF(ioctl, 1, TIOCGWINSZ),                 /* whether a stream is a terminal */
    JAIL_ALLOW_IF(madvise, 2, MADV_HUGEPAGE),            /* backs RAM with huge pages */
    JAIL_ALLOW_IF(madvise, 2, MADV_NOHUGEPAGE),          /* until the guest idles */
    JAIL_ALLOW(ppoll),                                   /* sleeps with the guest */
    JAIL_ALLOW(timer_settime),                           /* the guest's alarm */
    JAIL_ALLOW(setitimer),                               /* cuts a blocked stream short */
    JAIL_ALLOW(fstat),     /* whether a stream can block; a file's size */
    JAIL_ALLOW(preadv2),   /* stdin */
    JAIL_ALLOW(pwritev2),  /* stdout, stderr and exports */
    JAIL_ALLOW(write),     /* a warm start's first output */
    JAIL_ALLOW(pread64),   /* the image and the disks */
    JAIL_ALLOW(pwrite64),  /* writable disks */
    JAIL_ALLOW(fallocate), /* room for the checkpoints of the scratch disk */
    JAIL_ALLOW(fdatasync), /* a raw disk's flush */
    JAIL_ALLOW(recvmsg),   /* the launcher's messages, and frames */
    JAIL_ALLOW(sendmsg),   /* the same */
};

/* What pthread_create asks for. With CLONE_THREAD the result cannot be another process. */
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

bool monitor_confine(uint64_t cpu_count, struct error *error)
{
    if (cpu_count == 1)
        return jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error);

    /* A new thread is born into the jail. */
    const struct jail_rule for_threads[] = {
        JAIL_ALLOW_IF(ioctl, 1, KVM_CREATE_VCPU),        /* when the guest first starts it */
        JAIL_ALLOW_IF(ioctl, 1, KVM_SET_CPUID2),         /* its features */
        JAIL_ALLOW_IF(ioctl, 1, KVM_ENABLE_CAP),         /* turns its paravirtual features off */
        JAIL_ALLOW_IF(ioctl, 1, KVM_GET_TSC_KHZ),        /* the rate of its counter */
        JAIL_ALLOW_IF(clone, 0, THREAD_FLAGS),           /* its thread */
        JAIL_REFUSE(clone3, ENOSYS),                     /* hides its flags; libc then uses clone */
        JAIL_REFUSE(rt_sigaction, EPERM),                /* libc tries it, and can do without */
        JAIL_REFUSE(set_robust_list, ENOSYS),            /* the same */
        JAIL_ALLOW(rseq),                                /* libc ends a thread that is refused it */
        JAIL_ALLOW(gettid),                              /* where to send the thread's kicks */
        JAIL_ALLOW_IF(timer_create, 0, CLOCK_MONOTONIC), /* the vCPU's alarm */
        JAIL_ALLOW_IF(tgkill, 0, getpid()),              /* kicks, within this process only */
        JAIL_ALLOW_IF(futex, 1, FUTEX_WAIT_PRIVATE),     /* the machine's lock */
        JAIL_ALLOW_IF(futex, 1, FUTEX_WAKE_PRIVATE),     /* the same */
    };

    struct jail_rule all[ARRAY_COUNT(rules) + ARRAY_COUNT(for_threads)];
    memcpy(all, rules, sizeof rules);
    memcpy(all + ARRAY_COUNT(rules), for_threads, sizeof for_threads);
    return jail_enter(&(struct jail){.rules = all, .count = ARRAY_COUNT(all)}, error);
}
