#include "vmm/confine.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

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

bool monitor_confine(struct error *error)
{
    return jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error);
}
