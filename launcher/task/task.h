/*
 * One task's life in the launcher, which holds the operator's authority and parses nothing of the
 * guest's.
 *
 * A task is made of parts. Each has its own header and state, and begins with pointers to the other
 * parts that it may use. None of them knows struct task: that is only for the code that puts them
 * together (task.c, boot.c and finish.c), and for the commands that drive a task (run, steps and
 * apply).
 *
 * A command calls these stages in order until one is false, and then always task_finish. A false
 * stage has left its reason in the caller's error, or has ended the task itself.
 *
 *   task_begin        joins the parts, and opens the file for the result
 *   task_start        the next two stages, with a monitor and a guest round them
 *     task_load         opens the image, and narrows its table by the description
 *     task_open_grants  files, secrets, the log, the control socket and the network
 *   life_turn         again and again, until something ends the task
 *   task_finish       stops every process, brings files back and reports
 */
#pragma once

#include "launcher/apply/record.h"
#include "launcher/approvals/program.h"
#include "launcher/approvals/prompt.h"
#include "launcher/steps/start.h"
#include "launcher/task/advice.h"
#include "launcher/task/control_ops.h"
#include "launcher/task/handover.h"
#include "launcher/task/network.h"
#include "launcher/task/secrets.h"
#include "launcher/task/signals.h"
#include "launcher/task/timings.h"

/* It must stay where it is from task_begin on. */
struct task {
    const struct task_description *description;
    struct life life;
    struct signals signals;
    struct loaded_task loaded;

    /* The guest. */
    struct start start;
    struct monitor monitor;
    struct watch monitor_watch;
    struct task_clock clock;
    struct terminal terminal;

    /* Its grants. */
    struct files files;
    struct handover handover;
    struct network network;
    struct secrets secrets;

    /* Who may decide for the operator. */
    struct approvals approvals;
    struct approving_program program;
    struct prompt prompt;
    struct plan_recorder plan;
    struct control control;
    struct control_ops control_ops;

    /* What is reported. */
    struct notices notices;
    struct task_log log;
    struct timings timings;
    struct advice advice;
    int result_fd, receipt_fd; /* or -1 */
};

bool task_begin(struct task *task, const struct task_description *description, struct error *error);

/* `streams` are the guest's stdin, stdout and stderr. */
bool task_start(struct task *task, const int streams[3], struct error *error);

bool task_load(struct task *task, struct error *error);
/* An approver that the command has appointed by now is the only one. */
bool task_open_grants(struct task *task, struct error *error);

/* Part of task_start, in boot.c. The descriptors stay the launcher's. */
bool task_give_to_monitor(struct task *parts, const int streams[3], struct error *error);

/* Acts on what the monitor has said. `context` is the task. */
void task_hear_monitor(void *context);
/* The ending that the monitor's last report stands for. */
struct ending task_guest_ending(const struct task *task);

/* The first part of task_finish, for a command that must see the guest's last output. */
void task_stop_guest(struct task *task);
/* If nothing has ended the task, a stage has failed with `error`. Returns the exit status. */
int task_finish(struct task *task, const struct error *error);
