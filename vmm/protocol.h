/*
 * The messages between the launcher and the monitor. Both are one executable, so they carry no
 * version. The launcher sends TASK, STRINGS until all have come, FILE, and then each DEVICE.
 */
#pragma once

#include <signal.h>

#include "devices/console.h"
#include "image/image.h"
#include "vmm/monitor.h"

/* Follows each request, to take the vCPU out of the guest. Without a handler it does nothing. */
#define REQUEST_SIGNAL SIGURG

/* The monitor's descriptors when it starts. The notes go to its stderr. */
enum {
    FD_TASK_STDIN,
    FD_TASK_STDOUT,
    FD_NOTES,
    FD_TASK_STDERR,
    FD_CHANNEL,
    FD_COUNT
};

enum monitor_message {
    MESSAGE_TASK = 1, /* struct task_message, with the image's descriptor */
    MESSAGE_STRINGS,  /* the next piece of the strings */
    MESSAGE_FILE,     /* the checkpoint's descriptor, unless the task simply boots */
    MESSAGE_DEVICE,   /* struct device_message, with its descriptor */
    MESSAGE_HOLD,     /* answered by DONE */
    MESSAGE_RELEASE,  /* answered by DONE */
    MESSAGE_RESIZE,   /* struct console_size */
    MESSAGE_QUESTION, /* struct question_message, perhaps with a descriptor */
    MESSAGE_STOP,     /* answered by ENDED */
    /* From the monitor. */
    MESSAGE_DONE,
    MESSAGE_WANTS_INPUT,
    MESSAGE_SAVED,
    MESSAGE_PAUSED, /* struct monitor_answer, as are the next two */
    MESSAGE_ANSWER,
    MESSAGE_ENDED,
};

/* The strings are one run of NUL-terminated strings, and the offsets below point into it. */
struct task_message {
    struct image image;
    uint64_t memory, output_limit;
    struct throttle_limits throttle;
    size_t strings_size;
    size_t program, workdir, ca;
    size_t args, env, paths; /* each list ends where the next begins */
    size_t device_count;
    struct monitor_checkpoints checkpoints;
    struct console_size terminal;
    bool spawn, trace, terminal_input;
};

struct device_message {
    uint64_t size;
    uint32_t role, writable;
};

struct question_message {
    uint64_t question, step;
};
