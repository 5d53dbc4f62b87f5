/*
 * The monitor process, as the launcher sees it.
 *
 *   monitor_spawn    as early as possible: it creates the VM and enters its jail meanwhile
 *   monitor_boot     once the image and the grants are open
 *   monitor_read     whenever monitor->channel is readable, until monitor->ended
 *   monitor_finish   always, and at any time after a spawn: this also is how a task is stopped
 *
 * The monitor enforces the memory and output limits. Time is the launcher's to enforce. Whatever
 * the monitor sends is checked here, since a guest may have taken it over.
 */
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"
#include "devices/outcome.h"

#define MONITOR_NAME "cordon-monitor" /* the argv[0] for which main must call monitor_main */

#define MONITOR_MEMORY_MIN  (16 * MIB)
#define MONITOR_MEMORY_MAX  (256 * GIB)
#define MONITOR_DEVICES_MAX 200       /* for grants */
#define MONITOR_STRINGS_MAX (4 * MIB) /* arguments, environment, paths and CA together */

struct image;

enum monitor_role {
    MONITOR_LOWER,  /* a file that holds EROFS */
    MONITOR_SPILL,  /* an empty file, which may grow to `size` */
    MONITOR_DISK,   /* a file or a block device */
    MONITOR_EXPORT, /* a pipe or a stream socket; `size` is the quota that the guest is told */
    MONITOR_NET,    /* a SOCK_SEQPACKET socket to the gateway: one Ethernet frame a message */
};

struct monitor_device {
    enum monitor_role role;
    int fd;           /* the monitor gets a copy: close this one after monitor_boot */
    uint64_t size;    /* in bytes; a disk's is rounded down to whole sectors */
    bool writable;    /* for MONITOR_DISK */
    const char *path; /* in the guest; NULL for the network */
};

/* {0} for a task that has nothing to do with checkpoints. See vmm/checkpoint/checkpoint.h. */
struct monitor_checkpoints {
    uint32_t stepped; /* the guest starts paused, and keeps a history */
    uint32_t start;   /* enum monitor_start */
    int64_t file;     /* to resume, or to write a warm start to */
    uint64_t changed; /* a bit for each file grant, in order, whose content is not the saved one */
};

struct monitor_task {
    const struct image *image;
    uint64_t memory;       /* rounded down to whole pages */
    uint64_t output_limit; /* stdout plus stderr, and with `trace` the trace */
    const char *program, *workdir;
    const char *const *args; /* from argv[0], ended by NULL */
    const char *const *env;  /* NAME=VALUE, ended by NULL */
    const char *ca;          /* PEM, or NULL */
    bool spawn, trace;
    bool terminal_input;    /* stdin stands for a terminal */
    uint16_t rows, columns; /* of the terminal, if any stream is one */
    const struct monitor_device *devices;
    size_t device_count;
    struct monitor_checkpoints checkpoints;
};

struct monitor {
    pid_t pid;
    int channel;
    bool wants_input; /* with terminal_input: the guest has begun to read. Any call may set it */
    bool ended;
    struct outcome outcome; /* once ended */
    struct rusage usage;    /* after monitor_finish */
};

/*
 * `streams` are the task's stdin, stdout and stderr; their flags are never changed. The guest's
 * notes go to the caller's own stderr. The monitor blocks SIGINT, SIGTERM and the like, which may
 * be sent to the whole process group.
 */
bool monitor_spawn(struct monitor *monitor, const int streams[3], struct error *error);

/* Does not wait for the guest. A failure in the monitor, such as no KVM, comes as the outcome. */
bool monitor_boot(struct monitor *monitor, const struct monitor_task *task, struct error *error);

/* Takes one message, waiting for it if need be. A monitor that has died sets `ended` too. */
void monitor_read(struct monitor *monitor);

/*
 * While held, the guest runs on but its three streams and its notes stand still, so that a prompt
 * has the terminal to itself. It is in force on return. The task may have ended meanwhile.
 */
void monitor_hold_streams(struct monitor *monitor, bool hold);

/* Never waits. */
void monitor_resize(struct monitor *monitor, uint16_t rows, uint16_t columns);

/* Stops the guest unless it has ended (OUTCOME_STOPPED), and reaps the process. Takes < 1 s. */
void monitor_finish(struct monitor *monitor);

int monitor_main(void);
