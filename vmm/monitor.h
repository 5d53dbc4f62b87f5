/*
 * The monitor process, as the launcher sees it. client.c implements this side.
 *
 *   monitor_start      first thing in main: it creates the VM meanwhile
 *   monitor_boot       once the image and the grants are open
 *   monitor_read       whenever monitor->channel is readable, until MESSAGE_ENDED is heard
 *   monitor_hand_over  at the task's end, if files are to come back
 *   monitor_finish     once, at any time after a boot: this also is how a task is stopped
 *
 * The monitor enforces the memory and output limits and the throttles. Time and CPU time are the
 * launcher's to enforce. Whatever the monitor sends is checked here, since a guest may have taken
 * it over.
 */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "devices/outcome.h"
#include "vmm/task.h"

#define MONITOR_NAME "cordon-monitor" /* the argv[0] for which main must call monitor_main */

/* What the launcher can ask about a stepped task. */
enum monitor_question {
    /* These let the guest run, and get no answer. Until FINISH, an ending only pauses it. */
    MONITOR_RUN,
    MONITOR_RUN_UNTIL_IDLE,
    MONITOR_FINISH,

    /* No answer, and no change of state: the next `step` bytes of stdout are not counted. */
    MONITOR_LEAVE_UNCOUNTED,

    /* Likewise: `step` becomes the last to be dropped when room is short. */
    MONITOR_PROTECT,

    /* These leave it paused. */
    MONITOR_CHECKPOINT, /* keeps its state as `step`, unless it has ended */
    MONITOR_ROLL_BACK,  /* to `step` */
    MONITOR_RELEASE,    /* gives `step` up */
    MONITOR_SAVE,       /* to `fd`, an empty file */
};

/* What the monitor says. */
enum monitor_report {
    MESSAGE_DONE,          /* with a request of monitor_hold_streams */
    MESSAGE_WANTS_INPUT,   /* with terminal_input: the guest has begun to read */
    MESSAGE_SAVED,         /* it has reached a warm start's cut. With a struct early_output */
    MESSAGE_NEEDS_SCRATCH, /* monitor_read answers this itself */
    MESSAGE_HINTS,         /* with their lines, just before the end */
    MESSAGE_THROTTLED,     /* plus an enum meter, which has been felt */

    /* These four carry a struct monitor_answer. */
    MESSAGE_PAUSED = MESSAGE_THROTTLED + METERS, /* the guest has stopped by itself */
    MESSAGE_ANSWER,                              /* to monitor_ask */
    MESSAGE_HALTED, /* the task has ended, but monitor_hand_over can still get its files */
    MESSAGE_ENDED,
};

struct monitor_handover {
    uint64_t wanted;     /* a bit for each MONITOR_EXPORT device, in their order */
    uint64_t rolls_back; /* first, to `step`, if that is kept */
    uint64_t step;
};

/* The moments of a start, for --timings. */
enum monitor_mark {
    MARK_MAIN,
    MARK_VM_MADE,
    MARK_TASK_RECEIVED,
    MARK_JAILED,
    MARK_FIRST_INSTRUCTION,
    MARK_FIRST_OUTPUT, /* or the guest's end, if it wrote nothing */
    MARK_GUEST_ENDED,
    MONITOR_MARKS
};

/* What a guest wrote to stdout and stderr before a warm start's cut. */
struct early_output {
    uint64_t size;
    struct digest digest;
};

struct monitor_answer {
    uint64_t done;
    uint64_t changed_bytes;   /* in the pages that a checkpoint or a rollback copied */
    uint64_t stream_bytes[3]; /* ever taken from stdin, and written to stdout and stderr */
    char reason[512];         /* why it was not done */
    struct outcome outcome;
    uint64_t marks[MONITOR_MARKS]; /* with MESSAGE_ENDED: on CLOCK_MONOTONIC, or 0 if not reached */
};

struct monitor {
    pid_t pid; /* 0 unless it has been booted, and not finished */
    int channel;

    /* Opens an unnamed file for the scratch disk, or gives -1. Set it before monitor_boot. */
    int (*open_scratch_file)(struct error *error);
    size_t scratch_files_owed; /* how many the monitor may still be sent */

    /* Any call may set these. monitor_ask clears MESSAGE_PAUSED and MESSAGE_ANSWER. */
    bool heard[MESSAGE_ENDED + 1];
    struct monitor_answer answer;     /* the last one */
    struct early_output early_output; /* with MESSAGE_SAVED */
    struct buffer hints; /* the guest's own bytes, for no part of the launcher to parse */
    struct rusage usage; /* after monitor_finish */
};

/*
 * Starts the process for the next monitor_boot, which otherwise starts its own. With main's argv it
 * forks, which is quicker than an exec, and may be done only before anything is read or parsed.
 */
bool monitor_start(char **own_argv, struct error *error);

/* Ends that process, if no monitor_boot has taken it. */
void monitor_discard(void);

/*
 * Does not wait for the guest. A failure in the monitor, such as no KVM, comes as the outcome.
 *
 * `streams` are the task's stdin, stdout and stderr; their flags are never changed. The guest's
 * notes go to the caller's own stderr. The monitor blocks SIGINT, SIGTERM and the like, which may
 * be sent to the whole process group.
 */
bool monitor_boot(struct monitor *monitor, const struct monitor_task *task, const char *strings,
                  const int streams[3], struct error *error);

/* Takes one message, or is false if none comes in time. A monitor's death is MESSAGE_ENDED. */
bool monitor_read(struct monitor *monitor, uint64_t patience_ms);

/*
 * While held, the guest runs on but its three streams and its notes stand still, so that a prompt
 * has the terminal to itself. It is in force on return. The task may have ended meanwhile.
 */
void monitor_hold_streams(struct monitor *monitor, bool hold);

/* For a stepped task. Never waits. `fd` is -1 except for MONITOR_SAVE. */
void monitor_ask(struct monitor *monitor, enum monitor_question question, uint64_t step, int fd);

/* Never waits. */
void monitor_resize(struct monitor *monitor, struct console_size size);

/*
 * Takes the guest's streams and network away, and has it send its trees. MESSAGE_ENDED follows,
 * unless the guest ignores the request: the caller bounds the wait. Never waits.
 */
void monitor_hand_over(struct monitor *monitor, const struct monitor_handover *request);

/* Stops the guest unless it has ended (OUTCOME_STOPPED), and reaps the process. Takes < 1 s. */
void monitor_finish(struct monitor *monitor);

/* The whole of the monitor process: see monitor.c. It does not return. */
int monitor_main(void);
