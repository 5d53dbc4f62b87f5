/*
 * One task's life in the launcher. A command calls the stages that it needs, in this order, until
 * one is false, and then always task_finish. A false stage leaves its reason in task->error.
 *
 *   task_begin          opens --result
 *   task_spawn_monitor  early, so that the VM is made while the image is being opened
 *   task_load           opens the image, and narrows its table by the options
 *   task_open_grants    files, the log, the network and the control socket
 *   task_boot           starts the guest and the clock
 *   task_wait           turns the loop until something calls task_end
 *   task_finish         stops every process, brings files back and reports
 *
 * From task_open_grants on, signals arrive through the loop, and nothing may block it: the loop is
 * what enforces the time limit. Before, they kill cordon, and its children die with it.
 */
#pragma once

#include "base/loop.h"
#include "cli/files/files.h"
#include "cli/plan/record.h"
#include "cli/task/approvals.h"
#include "cli/task/control.h"
#include "cli/task/log.h"
#include "cli/task/network.h"
#include "cli/task/notice.h"
#include "cli/task/prompt.h"
#include "cli/task/result.h"
#include "cli/task/secrets.h"
#include "cli/task/terminal.h"
#include "image/image.h"
#include "vmm/monitor.h"

/* Wall time. While paused it counts only the monitor's CPU time, so a pause buys no computing. */
struct task_clock {
    struct watch limit, cpu_limit;
    uint64_t used;
    uint64_t since;
    bool running;
    unsigned pauses;
};

struct task {
    const struct options *options;
    struct loop loop;
    struct error error;
    struct ending ending;
    int result_fd, receipt_fd;

    struct image image;
    struct table table;
    struct limits limits;   /* the table's, lowered by --limit */
    uint64_t without;       /* the set of grants that --without leaves out */
    struct words args, env; /* as the program gets them */

    struct monitor monitor;
    struct watch monitor_watch, signals;
    struct monitor_checkpoints checkpoints;
    const char *checkpoint;                /* the digest of the one that was resumed, or NULL */
    void (*on_monitor)(struct task *task); /* after each of its messages but the last */
    bool booted;
    struct task_clock clock;
    struct files files;
    struct terminal terminal;
    struct task_log log;
    struct network network;
    struct secrets secrets;
    struct approvals approvals;
    struct plan_recorder plan;
    struct prompt prompt;
    struct control control;
};

bool task_begin(struct task *task, const struct options *options);
bool task_spawn_monitor(struct task *task, const int streams[3]);
bool task_load(struct task *task);
bool task_open_grants(struct task *task);
bool task_boot(struct task *task);
void task_wait(struct task *task);
/* Returns the exit status. */
int task_finish(struct task *task);

/* Whether the grant is a network grant that --without has not left out; and whether any is. */
bool task_has_network_grant(const struct task *task, const struct grant *grant);
bool task_has_network(const struct task *task);

/* A new file that holds the encoded table, for a helper; or -1. */
int task_table_file(struct task *task);

/* Gets the operator's word for the network grants. It may ask on the terminal. */
bool task_check_trust(struct task *task);

/* Refuses a path for a file of cordon's own that lies where the task's files will land. */
bool task_check_own_file(struct task *task, const char *path);

/* Acts on what the monitor has said, after a call that may have read its channel. */
void task_notice_monitor(struct task *task);

/* The first ending stands; later ones are ignored. */
void task_end(struct task *task, struct ending ending);
/* Ends the task as cordon's own failure, for the reason in task->error. */
void task_fail(struct task *task);

static inline bool task_has_ended(const struct task *task)
{
    return task->ending.by != ENDED_BY_NOTHING;
}

void task_start_clock(struct task *task);
void task_stop_clock(struct task *task);
/* Pauses nest. */
void task_pause_clock(struct task *task);
void task_resume_clock(struct task *task);
/* In nanoseconds. */
uint64_t task_time_used(const struct task *task);

/* A child's CPU clock, or 0 if there is no such process; and its reading in nanoseconds, or 0. */
clockid_t cpu_clock_of(pid_t pid);
uint64_t cpu_used_by(pid_t pid);
