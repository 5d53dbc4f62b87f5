/*
 * The launcher's messages to the monitor. Both are one executable, so they carry no version.
 *
 * The launcher first sends TASK, and STRINGS until all have come, and for a task that resumes
 * SCRATCH. Every later message is a request, which it follows with REQUEST_SIGNAL. vmm/monitor.h
 * has the replies.
 */
#pragma once

#include <signal.h>

#include "vmm/monitor.h"

/* Takes the vCPU out of the guest. Until the monitor has a handler for it, it does nothing. */
#define REQUEST_SIGNAL SIGURG

/* The monitor's descriptors when it starts. The notes go to its stderr. */
enum {
    FD_CHANNEL,
    FD_NOTES = 2,
    FD_COUNT
};

/* Each enum monitor_question is a message too, with its step and perhaps a descriptor. */
enum monitor_message {
    /* struct monitor_task, with the three streams, the image, the devices and any checkpoint */
    MESSAGE_TASK = MONITOR_SAVE + 1,
    MESSAGE_STRINGS, /* the next piece of the strings */

    MESSAGE_HOLD,     /* answered by DONE */
    MESSAGE_RELEASE,  /* answered by DONE */
    MESSAGE_RESIZE,   /* struct console_size */
    MESSAGE_HANDOVER, /* struct monitor_handover */
    MESSAGE_SCRATCH,  /* descriptors: see vmm/scratch.h */
    MESSAGE_STOP,     /* answered by ENDED */
};
