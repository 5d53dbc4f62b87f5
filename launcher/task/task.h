/*
 * One task's life in the launcher. A command calls the stages that it needs, in this order, until
 * one is false, and then always task_finish. A false stage leaves its reason in task->error.
 *
 *   task_begin        opens --result
 *   monitor_spawn     early, so that the VM is made while the image is being opened
 *   task_load         opens the image, and narrows its table by the options
 *   task_open_grants  files, the log, the network and the control socket
 *   task_boot         starts the guest and the clock
 *   task_turn         again and again, until something calls task_end
 *   task_finish       stops every process, brings files back and reports
 *
 * From task_open_grants on, signals arrive through the loop, and nothing may block it: the loop is
 * what enforces the time limit. Before, they kill cordon, and its children die with it.
 *
 * The files of this folder share struct task. Each keeps to the members under its name.
 */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "cli/options.h"
#include "launcher/approvals/approvals.h"
#include "launcher/files/files.h"
#include "launcher/task/control.h"
#include "launcher/task/network.h"
#include "policy/audit.h"
#include "policy/quantity.h"
#include "vmm/monitor.h"

/* How a task ended. {0} while it has not. */
struct ending {
    const char *by; /* the result's ended_by (docs/commands.md) */
    int status;
    const char *limit;
    struct error message; /* for stderr; may be empty */
};

/* Why the wall clock does not count. */
enum pause {
    PAUSE_NO_GUEST = 1, /* nothing counts */
    PAUSE_APPROVAL = 2, /* in these two the monitor's CPU time does, so they buy no computing */
    PAUSE_BETWEEN_STEPS = 4,
};

struct task_clock {
    struct watch check;
    unsigned pauses;
    uint64_t used, since;          /* nanoseconds before the last change, and the reading then */
    struct throttle_limits meters; /* with the CPU clocks that count beside the monitor's */
    uint64_t cpu_used;             /* once the guest has stopped */
};

struct task_log {
    struct audit audit; /* open if `id` is set */
    char id[33];
    json_t *limits;        /* the set of those that were reached, and did not end the task */
    json_t *told;          /* the set of notices that were shown */
    struct buffer waiting; /* lines that a prompt holds back */
    uint64_t untold;
    bool muted; /* the reader of stderr is stuck */
};

struct terminal {
    bool relayed; /* stdin is a terminal */
    bool lent;
    struct watch keys;    /* it is polled for as long as the terminal is raw */
    struct termios usual; /* meanwhile */
    int pipe;
};

struct task {
    const struct options *options;
    struct loop loop;
    struct error error;
    struct ending ending;
    int result_fd, receipt_fd;
    uint64_t begun, lap; /* on loop_now's clock */
    json_t *laps;        /* NULL without --timings */

    struct image image;
    struct buffer encoded; /* the table as the image has it, for helpers */
    struct table table;
    struct limits limits;   /* the table's, lowered by --limit */
    uint64_t without;       /* the set of grants that --without leaves out */
    uint64_t networked;     /* the set of network grants, less those */
    struct words args, env; /* as the program gets them */

    struct monitor monitor;
    struct watch monitor_watch, signals;
    struct monitor_checkpoints checkpoints;
    const char *checkpoint; /* the digest of the one that was resumed, or NULL */
    bool booted;
    struct files files;

    struct task_clock clock;
    struct task_log log;
    struct terminal terminal;
    struct network network;
    struct approvals approvals;
    struct control control;
    struct secret *secrets;
    struct plan_recorder *plan;
};

/* task.c */

bool task_begin(struct task *task, const struct options *options);
bool task_open_grants(struct task *task);
bool task_boot(struct task *task);
/* Turns the loop once, unless the task has ended. Returns whether it goes on. */
bool task_turn(struct task *task);
/* Turns it until the flag is set. Returns whether the task goes on. */
bool task_await(struct task *task, const bool *flag);
/* The first part of task_finish, for a command that must see the guest's last output. */
void task_stop_guest(struct task *task);
/* Returns the exit status. */
int task_finish(struct task *task);

/* The first ending stands; later ones are ignored. */
void task_end(struct task *task, struct ending ending);
/* Ends the task as cordon's own failure, for the reason in task->error. Returns false. */
bool task_fail(struct task *task);
/* Acts on what the monitor has said. Call it after anything that may have read its channel. */
void task_hear_monitor(void *context);

/* load.c */

bool task_load(struct task *task);
/* Gets the operator's word for the network grants. It may ask on the terminal. */
bool task_check_trust(struct task *task);
/* Refuses a path for a file of cordon's own that lies where the task's files will land. */
bool task_check_own_file(struct task *task, const char *path);
/* Refuses to overwrite the option's file if the command line has another use for it. */
bool task_check_spare(struct task *task, enum option option);

/* limits.c. Times are in nanoseconds. */

/* Returns the rates and clocks for the monitor's throttles. */
struct throttle_limits limits_start(struct task *task);
/* Adds up the CPU time. It comes after the monitor's end, and before the helpers'. */
void limits_stop(struct task *task);
void limits_pause(struct task *task, enum pause reason, bool paused);
uint64_t limits_time_used(const struct task *task);
/* Names each throttle that the monitor has newly reported. */
void limits_notice_throttles(struct task *task);

/* log.c */

/* Opens the log, if an option or a network grant calls for one, and writes its first record. */
bool log_start(struct task *task);
/* Takes the reference to `fields`. Without a log it does nothing. A failure ends the task. */
bool log_record(struct task *task, const char *event, json_t *fields, bool sync);
/* Names, once, a limit that was reached and does not end the task. */
void log_limit(struct task *task, const char *name);
/* Shows these lines on stderr as soon as no prompt is up, unless it is a repeat or one too many. */
void log_notice(struct task *task, const char *lines);
void log_flush_notices(struct task *task);
/* Writes the last record. */
bool log_finish(struct task *task);

/*
 * Writes for the user without being held up by the reader. The task shares stderr and the terminal,
 * and can fill either; a launcher stuck in a write would enforce nothing. False if the reader takes
 * nothing for a second, or a long text is interrupted from the keyboard.
 */
bool notice_write(int fd, const void *bytes, size_t size);
#define notice_say(...) say_with(notice_write, __VA_ARGS__)

/* result.c */

/* The ending that the monitor's outcome stands for. */
struct ending result_of_monitor(const struct task *task);
struct ending result_of_limit(const char *name, const struct measure *measure, uint64_t value);
bool result_is_programs_own(const struct ending *ending);
/* A new object with exit, ended_by, and where they apply limit, signal and message. */
json_t *result_describe_ending(const struct ending *ending);
/* A new object with the members that the result shares with the log's last record. */
json_t *result_describe(const struct task *task);
/* For --timings: ends the launcher's phase of this name. Always true. */
bool result_lap(struct task *task, const char *phase);
bool result_write_receipt(struct task *task);
bool result_write(struct task *task);
/* Reports a bad command line, to --result too, and returns the exit status. */
int result_refuse_usage(const struct options *options, const struct error *error);

/* terminal.c */

/* If *input is a terminal, replaces it with the pipe for the monitor. */
bool terminal_relay(struct task *task, int *input);
/* Makes the terminal raw and passes keys on, if the guest wants them and no prompt has them. */
void terminal_take(struct task *task);
void terminal_give_back(struct task *task);
/* While it is lent to a prompt, the task can neither read it nor write to it. */
void terminal_lend(struct task *task, bool lent);
/* The size of the terminal on stdin, or else on stdout, or zeros. */
struct console_size terminal_size(const struct task *task);
/* For SIGWINCH and SIGCONT. */
void terminal_refresh(struct task *task);
/* For SIGTSTP. The guest stops too, since nothing would enforce its time limit. */
void terminal_suspend(struct task *task);

/* launcher/apply/record.c. Both do nothing without --plan. It starts once the log has given an id.
 */

bool plan_record_start(struct task *task);
bool plan_record_finish(struct task *task);
