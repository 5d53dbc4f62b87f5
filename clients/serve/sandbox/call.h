/*
 * A call is one request's use of one channel to the shell. The request's thread waits on it, and
 * the vm's thread fills its queue. While a queue is full the channel gets no more credit, so a slow
 * client slows only its own command.
 *
 * A job is a command that outlives the call that started it. Any number of calls may join one, and
 * each gets the output from then on. A job carries a note, which the shell keeps with it: that is
 * how the jobs of a resumed sandbox are known again. So a note is the guest's word.
 */
#pragma once

#include "clients/serve/sandbox/vm.h"

/* In a SHELL_END, in place of an errno. The shell can send neither. */
enum {
    CALL_SANDBOX_ENDED = 10000, /* the payload says why */
    CALL_CLIENT_LEFT,
};

/* It lasts until the next use of its call. A NUL follows the payload. */
struct call_event {
    enum shell_type type;
    uint32_t detail;
    uint64_t value;
    const char *bytes;
    size_t size;
};

enum call_role {
    CALL_LISTENS,
    CALL_ONLY_SENDS, /* it gets SHELL_END and nothing else */
};

/*
 * `client` is a socket, or -1: when its peer hangs up, the call ends with CALL_CLIENT_LEFT. A
 * request with a note starts a job.
 */
struct call *call_open(struct vm *vm, const struct shell_request *request, int client,
                       struct failure *failure);
struct call *call_join(struct vm *vm, uint32_t channel, enum call_role role, int client,
                       struct failure *failure);
/* Ends the channel too, unless it is a job's. Takes NULL, and suits CLEANUP. */
void call_close(struct call **reference);

/* False if the time, in milliseconds, runs out. After SHELL_END it gives that again. */
bool call_next(struct call *call, struct call_event *event, int timeout);
/* The same, with no bound on the time. */
struct call_event call_await(struct call *call);
/* Turns a SHELL_END into a failure, and returns whether it was a success instead. */
bool call_ended_well(const struct call_event *end, struct failure *failure);
/* Passes over all events up to the end. */
bool call_finish(struct call *call, struct failure *failure);
/* Waits for SHELL_OPENED, and gives its value. */
bool call_await_open(struct call *call, uint64_t *value, struct failure *failure);

/* Waits for room. False if the call ends first. */
bool call_write(struct call *call, const void *bytes, size_t size);
/* Writes what there is room for now, and returns how much. */
size_t call_write_some(struct call *call, const void *bytes, size_t size);
void call_end_input(struct call *call);
void call_signal(struct call *call, int signal);
void call_resize(struct call *call, uint16_t rows, uint16_t columns);

/* An eventfd, which is raised when call_next or call_write_some may get further. */
int call_fd(const struct call *call);
/* For a call that is handed on, and no longer ends with its client. */
void call_forget_client(struct call *call);

/* A new list of {"channel", "pid", "input": whether stdin is open, "note": an object}. */
json_t *vm_list_jobs(struct vm *vm);

/* For the vm's thread, with the lock held. */

void calls_deliver(struct vm *vm, const struct shell_event *event);
void calls_wake(struct vm *vm);
void calls_end(struct vm *vm);
