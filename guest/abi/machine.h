/*
 * The machine that a guest kernel runs on: all that it shares with the host, with x86_64/boot.h.
 *
 * Device tree
 *   The root has #address-cells and #size-cells of 2. Every "cordon," number is one big-endian
 *   64-bit value, a list of strings is NUL-terminated strings end to end, and a flag is a property
 *   with no value.
 *
 *   /memory@…   reg               all of RAM
 *   /chosen     rng-seed          32 random bytes
 *               cordon,free       the first page of RAM after the kernel, the tree and the rings.
 *                                 From there on RAM reads as zeros.
 *               cordon,cpus       how many vCPUs the guest may run, if that is more than one
 *               cordon,resume     the address of a struct machine_resume, if there are checkpoints
 *               cordon,program    the path to execute
 *               cordon,args       argv, from argv[0]
 *               cordon,env        NAME=VALUE strings
 *               cordon,workdir
 *               cordon,user       UID:GID[,GID...]:HOME, unless the program runs as root
 *               cordon,spawn      flag: child processes are allowed
 *               cordon,trace      flag: print each system call on the notes console
 *               cordon,ca         with a network: the task's CA certificate, as PEM
 *   /timer@…    cordon,counter-khz  the rate of the CPU's cycle counter
 *               cordon,wall-ns    Unix time when the guest starts
 *               interrupt-controller  flag: it is the root's interrupt-parent
 *   /power@…
 *   /virtio@…   one for each device, compatible with "virtio,mmio", with reg and:
 *               interrupts        one cell: the vector of the interrupt, which all devices share
 *               cordon,role       one of MACHINE_ROLE_*
 *               cordon,queues     for each queue four numbers: size, and the addresses of its
 *                                 descriptor table, available ring and used ring
 *               cordon,sectors    a disk's capacity
 *               cordon,read-only  flag, on a disk
 *               cordon,path       where the grant that the device serves appears in the guest
 *               cordon,quota      on an export console: the grant's size in bytes
 *               cordon,terminal   flag, on a console: the stream it writes is a terminal
 *               cordon,terminal-input  flag, on the stdio console: stdin is a terminal
 *
 * Devices are handed over ready, because every register access is an exit: features are agreed,
 * the queues are where cordon,queues says, and the status is DRIVER_OK. A driver may instead reset
 * a device and set it up as virtio 1.x describes. None offers indirect descriptors or event
 * indices.
 */
#pragma once

/* Guest-physical addresses. They lie above 4 GiB, clear of everything that a PC keeps below. */
#define MACHINE_MMIO_BASE     0x100000000
#define MACHINE_TIMER_BASE    MACHINE_MMIO_BASE
#define MACHINE_POWER_BASE    (MACHINE_MMIO_BASE + 0x100)
#define MACHINE_CPUS_BASE     (MACHINE_MMIO_BASE + 0x180)
#define MACHINE_VIRTIO_BASE   (MACHINE_MMIO_BASE + 0x200)
#define MACHINE_VIRTIO_STRIDE 0x200
#define MACHINE_RAM_BASE      0x100200000

/*
 * KVM's cost of attaching RAM grows with its size, so only the first MACHINE_RAM_EAGER bytes are
 * attached at the start. The rest is attached when first touched. That touch is emulated, so it
 * must be a plain integer load or store, made once in each further MACHINE_RAM_EAGER bytes before
 * any other use by the CPU. Devices reach all of RAM at any time.
 */
#define MACHINE_RAM_EAGER 0x4000000

/*
 * A kernel whose boot note says so may be given only this much at the start, or as much as was
 * loaded. It must then touch the byte at this offset in the same way, before it uses any above.
 */
#define MACHINE_RAM_SMALL 0x400000

/*
 * The timer: two write-only 64-bit registers, each taking nanoseconds from now, or TIMER_NEVER.
 *
 * There is one interrupt. It starts masked, raising it masks it again, and a write to either
 * register unmasks it. It is raised when the alarm is due, or when a device uses a buffer while the
 * guest runs (so not during the guest's own write to a register). While it is masked such an event
 * is remembered, until TIMER_ALARM raises it or TIMER_WAIT returns at once. TIMER_WAIT also returns
 * at once if it is the first write since an interrupt, which may have come just before it.
 */
#define TIMER_ALARM 0x0 /* sets the alarm */
#define TIMER_WAIT  0x8 /* cancels the alarm; sleeps that long, or until a device uses a buffer */
#define TIMER_NEVER 0xffffffffffffffff

/*
 * Two read-only 64-bit registers tell the time in nanoseconds. The cycle counter alone cannot: it
 * may stop or start again while the host is suspended.
 */
#define TIMER_UPTIME 0x10 /* how long the guest has existed, less time suspended or in a file */
#define TIMER_WALL   0x18 /* Unix time */
#define TIMER_SIZE   0x20

/*
 * Further vCPUs: two write-only 64-bit registers. Each vCPU has a timer and an interrupt of its
 * own, as described above and at the same addresses. The events of devices go to vCPU 0 alone.
 */
#define CPUS_START       0x0 /* the physical address of a struct boot_cpu, which is copied at once */
#define CPUS_WAKE        0x8 /* a bit for each started vCPU that is to get an event */
#define MACHINE_CPUS_MAX 64

/* The power-off register takes one 32-bit write: a reason, shifted, and a code in the low byte. */
#define POWER_REASON_SHIFT  8
#define POWER_EXITED        0 /* the code is the program's exit status */
#define POWER_SIGNALED      1 /* the code is the signal that ended it */
#define POWER_OUT_OF_MEMORY 2
#define POWER_MISSING       3 /* the program does not exist */
#define POWER_CANNOT_RUN    4
#define POWER_PANIC         5 /* the guest kernel failed */

/*
 * Added to a value, this only says that the task will end so, once its files are exported. A host
 * that keeps checkpoints can then report the end, and still roll back.
 */
#define POWER_SOON 0x10000

/*
 * Consoles have one port each: queue 0 receives and queue 1 transmits. A transmit buffer is used
 * once the host has written all of it. A receive buffer used with length 0 is the end of the input.
 * The stdio console's configuration space holds the terminal's size.
 */
#define MACHINE_ROLE_STDIO  "stdio"
#define MACHINE_ROLE_STDERR "stderr"
#define MACHINE_ROLE_NOTES  "notes" /* lines for the user, shown as untrusted text */
#define MACHINE_ROLE_EXPORT                                                                        \
    "export" /* takes the tree at cordon,path when the program has ended                           \
              */

/* With --forward-signals only. Each byte that it receives is a signal's number, for the program. */
#define MACHINE_ROLE_SIGNALS "signals"

/*
 * Disks finish every request before the write that notifies them returns. One request moves at
 * most MACHINE_DISK_REQUEST_MAX bytes. An input is a lower disk; an output is a spill disk and an
 * export console; a volume is all three, without the lower disk while it is empty. With
 * checkpoints both always have a lower disk, which may have no sectors.
 */
#define MACHINE_ROLE_ROOT  "root"  /* EROFS, in whole 4 KiB blocks */
#define MACHINE_ROLE_LOWER "lower" /* EROFS: what cordon,path holds at the start */
#define MACHINE_ROLE_SPILL "spill" /* blank room for file data under cordon,path */
#define MACHINE_ROLE_DISK  "disk"  /* a raw disk, shown as a block device at cordon,path */

/* Blank room for file data outside grants. It is the last device, and may have no sectors. */
#define MACHINE_ROLE_SCRATCH "scratch"

#define MACHINE_DISK_REQUEST_MAX 0x400000

/* Queue 0 receives and queue 1 transmits; each buffer is a virtio_net_hdr_v1 and one frame. */
#define MACHINE_ROLE_NET "net"

/* The sizes of the queues as they are handed over. */
#define MACHINE_CONSOLE_QUEUE_SIZE 32
#define MACHINE_DISK_QUEUE_SIZE    128
#define MACHINE_NET_QUEUE_SIZE     1024

#define MACHINE_DEVICES_MAX 128

/*
 * After it restores a checkpoint the host fills this in, serves the requests that were in flight,
 * and raises an event on every vCPU. The guest clears what it has acted on. While a warm start is
 * being made, a grant's disks show no sectors until one of its devices is notified.
 */
#define RESUME_RESTORED      1
#define RESUME_WORLD_CHANGED 2 /* no connection has survived; see `ca` and `other_content` too */

/* Set at boot if the guest is to become a warm start, each page of which then costs every start. */
#define RESUME_MAKING_WARM 4

#ifndef __ASSEMBLER__
#include <stdint.h>

struct machine_resume {
    uint64_t news; /* RESUME_* */
    uint8_t seed[32];
    uint64_t counter_khz, wall_ns;
    uint64_t
        uptime_ns; /* how long the guest has existed, less its time in a file. It only grows. */
    char ca[1024]; /* unless empty, one more CA to trust */
    struct {
        uint64_t sectors;
        uint64_t other_content;     /* the grant's binding does not hold what it held */
    } devices[MACHINE_DEVICES_MAX]; /* in the order of the tree */
};
#endif
