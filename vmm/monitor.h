/*
 * The monitor process, as the launcher sees it.
 *
 *   monitor_spawn    as early as possible: it creates the VM and enters its jail meanwhile
 *   monitor_boot     once the image and the grants are open
 *   monitor_read     whenever monitor->channel is readable, until monitor->ended
 *   monitor_finish   always, and at any time after a spawn: this also is how a task is stopped
 *
 * The monitor enforces the memory and output limits and the throttles. Time and CPU time are the
 * launcher's to enforce. Whatever the monitor sends is checked here, since a guest may have taken
 * it over.
 */
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"
#include "devices/outcome.h"
#include "devices/throttle.h"

#define MONITOR_NAME "cordon-monitor" /* the argv[0] for which main must call monitor_main */

#define MONITOR_MEMORY_MIN  (16 * MIB)
#define MONITOR_MEMORY_MAX  (256 * GIB)
#define MONITOR_DEVICES_MAX 62        /* for grants */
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

enum monitor_start {
    MONITOR_BOOTS,
    MONITOR_BOOTS_AND_SAVES, /* it writes a warm start to `file` on the way */
    MONITOR_STARTS_WARM,     /* from `file` */
    MONITOR_RESUMES,         /* from `file` */
};

/* {0} for a task that has nothing to do with checkpoints. */
struct monitor_checkpoints {
    uint32_t stepped; /* the guest starts paused, and keeps a history: see monitor_ask */
    uint32_t start;   /* enum monitor_start */
    int32_t file;
    /* How the task differs from the one that it resumes. */
    uint32_t other_ca;
    uint64_t other_content; /* a bit for each file grant, in the order of the devices */
};

/* The first bytes of a checkpoint's file are the launcher's. The monitor's part follows them. */
#define MONITOR_FILE_OFFSET 4096

struct monitor_task {
    const struct image *image;
    uint64_t memory;       /* rounded down to whole pages */
    uint64_t output_limit; /* stdout plus stderr, and with `trace` the trace */
    struct throttle_limits throttle;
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

enum monitor_question {
    /* These let the guest run, and get no answer. Until FINISH, an ending only pauses it. */
    MONITOR_RUN,
    MONITOR_RUN_UNTIL_IDLE,
    MONITOR_FINISH,
    /* These leave it paused. */
    MONITOR_CHECKPOINT, /* keeps its state as `step`, unless it has ended */
    MONITOR_ROLL_BACK,  /* to `step` */
    MONITOR_SAVE,       /* to `fd`, an empty file */
};

struct monitor_answer {
    uint64_t done;
    uint64_t changed_bytes; /* in the pages that a checkpoint or a rollback copied */
    char reason[512];       /* why it was not done */
    struct outcome outcome;
};

struct monitor {
    pid_t pid;
    int channel;
    bool wants_input; /* with terminal_input: the guest has begun to read. Any call may set it */
    bool saved;       /* it has written its warm start */
    bool paused;      /* the guest has stopped by itself; `outcome` says how. Clear it when seen */
    bool answered;    /* to monitor_ask, which clears it */
    struct monitor_answer answer;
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

/* For a stepped task. Never waits. `fd` is -1 except for MONITOR_SAVE. */
void monitor_ask(struct monitor *monitor, enum monitor_question question, uint64_t step, int fd);

/* Never waits. */
void monitor_resize(struct monitor *monitor, uint16_t rows, uint16_t columns);

/* Stops the guest unless it has ended (OUTCOME_STOPPED), and reaps the process. Takes < 1 s. */
void monitor_finish(struct monitor *monitor);

int monitor_main(void);
