/*
 * What the launcher tells the monitor about a task. It is all that the monitor ever learns: there
 * is no host path in it, no policy and no secret.
 */
#pragma once

#include "devices/console.h"
#include "devices/throttle.h"
#include "image/image.h"

#define MONITOR_MEMORY_MIN  (16 * MIB)
#define MONITOR_DEVICES_MAX 61        /* for grants */
#define MONITOR_STRINGS_MAX (4 * MIB) /* arguments, environment, paths and CA together */

/* What a device's descriptor is. */
enum monitor_role {
    MONITOR_LOWER,   /* a file that holds EROFS */
    MONITOR_SPILL,   /* an empty file, which may grow to `size` */
    MONITOR_DISK,    /* a file or a block device */
    MONITOR_EXPORT,  /* a pipe or a stream socket; `size` is the quota that the guest is told */
    MONITOR_SIGNALS, /* a pipe, on which each byte is the number of a signal */
    MONITOR_NET,     /* a SOCK_SEQPACKET socket to the gateway: one Ethernet frame a message */
};

struct monitor_device {
    uint32_t role;     /* enum monitor_role */
    int32_t fd;        /* the monitor gets a copy: close this one after monitor_boot */
    uint64_t size;     /* in bytes; a disk's is rounded down to whole sectors */
    uint64_t writable; /* for MONITOR_DISK */
    uint64_t path;     /* in the guest, as an offset into the strings; 0 for the network */
};

enum monitor_start {
    MONITOR_BOOTS,
    MONITOR_BOOTS_AND_SAVES, /* it writes a warm start to `file` on the way */
    MONITOR_BOOTS_ON_TRIAL,  /* only as far as a warm start, with its output going to `file` */
    MONITOR_STARTS_WARM,     /* from `file` */
    MONITOR_RESUMES,         /* from `file` */
};

/* {0} for a task that has nothing to do with checkpoints. */
struct monitor_checkpoints {
    uint64_t live;    /* with `stepped`: steps last until released, and stdout has no limit */
    uint32_t stepped; /* the guest starts paused, and keeps a history: see monitor_ask */
    uint32_t start;   /* enum monitor_start */
    int32_t file;

    /* How the task differs from the one that it resumes. */
    uint32_t other_ca;
    uint64_t other_content; /* a bit for each file grant, in the order of the devices */
};

/* The first bytes of a checkpoint's file are the launcher's. The monitor's part follows them. */
#define MONITOR_FILE_OFFSET 4096

/*
 * It crosses to the monitor as it is, so it has no padding in which a byte of the launcher's could
 * travel along.
 *
 * Its strings cross separately, as one run of NUL-terminated strings: the arguments, of which the
 * first is the program; the environment, as NAME=VALUE; the working folder; and then the others.
 */
struct monitor_task {
    struct image image;
    uint64_t cpus;
    uint64_t memory;       /* rounded down to whole pages */
    uint64_t output_limit; /* stdout plus stderr, and with `trace` the trace */
    uint64_t scratch;      /* the size of the scratch disk */
    struct throttle_limits throttle;
    struct monitor_checkpoints checkpoints;

    size_t env, workdir, user, ca; /* offsets into the strings. The last two may be empty */
    size_t strings_size;

    uint32_t spawn, trace;
    uint32_t terminal_input;      /* stdin stands for a terminal */
    struct console_size terminal; /* if any stream is one */

    size_t device_count;
    struct monitor_device devices[MONITOR_DEVICES_MAX];
};
