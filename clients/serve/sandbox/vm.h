/*
 * One running `cordon live`, whose program is cordon:shell.
 *
 * Each has a thread of its own, which moves bytes to and from it and never waits for anything else.
 * So a sandbox that floods or hangs holds up only the requests that are meant for it. Those make
 * calls (call.h). What comes on the task's stdout is hostile, and only clients/c/shell/ parses it.
 * What comes on the control socket is from cordon, and is trusted.
 */
#pragma once

#include "base/json.h"
#include "base/process.h"
#include "clients/c/shell/link.h"
#include "clients/serve/failure.h"
#include "clients/serve/thread.h"

#define VM_CONTROL_FD "3"

/* Past this much that the shell has not read, nothing more is queued for it. */
#define VM_UNSENT_MAX (4 * MIB)

enum vm_state {
    VM_ALIVE,
    VM_ENDING, /* it serves nothing more */
    VM_GONE,   /* and its process has been reaped */
};

struct vm_command {
    const char *const *argv; /* from "cordon" on, with VM_CONTROL_FD as its control socket */
    bool shows_stderr;
    bool has_approver; /* without one, each write is denied */
};

/* Locks are taken in this order: `turn`, `request_turn`, `lock`. */
struct vm {
    pthread_mutex_t turn;         /* for callers, whose several steps must not interleave */
    pthread_mutex_t request_turn; /* one control request at a time */
    pthread_mutex_t lock;         /* for all that follows */
    pthread_cond_t changed;
    unsigned references;

    enum vm_state state;
    struct error ending;
    struct shell_link link;
    struct call *calls;
    struct job *jobs;
    bool wants_frozen;
    json_t *reply;
    json_int_t last_request;

    int input, control; /* -1 once it ends */
    int wake;           /* tells the thread that there is more to send, or that it is to end */
};

/* Returns once the shell is ready. The caller has one reference. */
struct vm *vm_start(const struct vm_command *command, struct failure *failure);

struct vm *vm_hold(struct vm *vm);
/* Takes NULL too, and suits CLEANUP. */
void vm_release(struct vm **reference);

/* If it has ended, `why` gets the reason. */
bool vm_is_alive(struct vm *vm, struct error *why);

/* Fails its calls for this reason, and returns once its processes are gone. */
void vm_stop(struct vm *vm, const char *why);

/* Takes a request of the control protocol. Returns its reply if that is "ok", or else NULL. */
json_t *vm_request(struct vm *vm, json_t *request, struct failure *failure);

/* Saves a checkpoint, with its commands and inputs, and runs on. Only one thread at a time may call
 * it. */
bool vm_save(struct vm *vm, const char *path, struct failure *failure);

/* With `lock` held: sends what the link has queued, now or as soon as there is room. */
void vm_flush(struct vm *vm);
