/*
 * libcordon runs tasks in microVMs, as a client of the cordon program. See libcordon(3).
 *
 * Errors     A function that can fail returns a negated errno value.
 * Time-outs  Are in milliseconds. 0 does not wait, CORDON_FOREVER has no bound, and running out
 *            gives -ETIMEDOUT and loses nothing. A signal handler does not cut a wait short.
 * Threads    Any thread may use any task. Each of a task's streams, and cordon_receive, serves one
 *            thread at a time. cordon_free must be the last call.
 * Signals    No handler, disposition or mask is changed, and no call raises SIGPIPE. A task is a
 *            child process, so its end sends SIGCHLD, which the program may ignore or reap.
 * Lifetime   A task outlives the thread that started it, and is killed when the program ends or
 *            calls exec. In a child of fork, only cordon_free may be called on it.
 */
#ifndef CORDON_H
#define CORDON_H

#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CORDON_FOREVER (-1)

/* Values of cordon_options.streams, beside a descriptor of your own. */
#define CORDON_PIPE (-1) /* for cordon_write, cordon_read and cordon_communicate */
#define CORDON_NULL (-2) /* /dev/null */

enum cordon_mode {
    CORDON_RUN,            /* `cordon run` */
    CORDON_RUN_CONTROLLED, /* the same, with the control protocol */
    CORDON_STEPS,          /* `cordon steps`: the protocol takes the place of stdin and stdout */
    CORDON_LIVE,           /* `cordon live`: stdin, stdout and the protocol */
};

enum cordon_channel {
    CORDON_STDIN,
    CORDON_STDOUT,
    CORDON_STDERR,
    CORDON_CONTROL, /* readable when more of the protocol has come */
    CORDON_END,     /* readable once the task has ended */
};

/*
 * Start from CORDON_OPTIONS_INIT. Later versions add members at the end, for which zero means the
 * present behaviour. Lists end with NULL, and may be NULL. Nothing is used after cordon_start.
 */
struct cordon_options {
    size_t size;                    /* of this structure, as the caller was compiled */
    const char *spec;               /* a spec or an image; if NULL, args[0] is a host program */
    const char *const *args;        /* what follows -- */
    const char *const *options;     /* of `cordon run`, but not --result: {"--limit", "time=5s"} */
    const char *const *environment; /* of cordon, never of the guest; if NULL, the caller's */
    const char *directory;          /* where relative paths start; if NULL, the caller's */
    const char *program;            /* cordon itself; if NULL, $CORDON_PROGRAM or else on PATH */
    int streams[3];                 /* stdin, stdout and stderr. Descriptors stay the caller's. */
    int mode;                       /* an enum cordon_mode */
};

#define CORDON_OPTIONS_INIT                                                                        \
    {                                                                                              \
        sizeof(struct cordon_options), NULL, NULL, NULL, NULL, NULL, NULL,                         \
            {CORDON_PIPE, CORDON_PIPE, CORDON_PIPE}, CORDON_RUN                                    \
    }

struct cordon_task;

/*
 * Starts cordon, and returns 0. What cordon refuses, such as a bad spec, is no error here: that
 * task ends by "refused". With CORDON_RUN_CONTROLLED it waits until the image is built and the
 * protocol is connected, or the task has ended.
 *
 * -ENOENT: there is no cordon program, or no such directory. -EINVAL, -EBADF: a bad member.
 * -E2BIG: a member that this version does not know is set.
 */
int cordon_start(const struct cordon_options *options, struct cordon_task **task);

/* Writes some of the bytes to stdin, and returns how many. -EPIPE: the task takes no more. */
ssize_t cordon_write(struct cordon_task *task, const void *bytes, size_t size, int timeout);

/* Ends stdin. With CORDON_STEPS or CORDON_LIVE it ends the requests, and lets the program finish.
 */
int cordon_close_input(struct cordon_task *task);

/* Reads from CORDON_STDOUT or CORDON_STDERR. Returns how many bytes, and 0 at the end. */
ssize_t cordon_read(struct cordon_task *task, enum cordon_channel stream, void *bytes, size_t size,
                    int timeout);

/* Takes a piece of output, and returns 0 to go on, or a negative value to stop. */
typedef int cordon_sink(void *context, enum cordon_channel stream, const void *bytes, size_t size);

/*
 * Feeds stdin and ends it, while handing all output to the sink, which may be NULL. Then returns as
 * cordon_wait does, or with the sink's negative value. Bound it with --limit, or with cordon_kill.
 */
int cordon_communicate(struct cordon_task *task, const void *input, size_t size, cordon_sink *sink,
                       void *context);

/*
 * Sends one request of the control protocol: a JSON object, with no newline. It waits for room, and
 * threads may call it at once. -EPIPE: the task has ended.
 */
int cordon_send(struct cordon_task *task, const char *request);

/*
 * Gets the next reply or event, as a string that the caller frees. Returns its length, and 0, with
 * NULL, at the end. Lines are buffered: before polling CORDON_CONTROL, call it until -ETIMEDOUT.
 */
ssize_t cordon_receive(struct cordon_task *task, char **line, int timeout);

/* A non-blocking descriptor to poll, which stays the task's. -EBADF: it has no such channel. */
int cordon_fd(const struct cordon_task *task, enum cordon_channel channel);

/* The process id of cordon, for logs and cgroups. */
pid_t cordon_pid(const struct cordon_task *task);

/*
 * Sends cordon a signal. SIGTERM ends the task at once, with its log and result complete. SIGKILL
 * leaves no result. A task that has ended is no error, and no other process can be hit.
 */
int cordon_kill(struct cordon_task *task, int signal_number);

/* Returns cordon's exit status, or 128+N after signal N. Unread output can hold a task up. */
int cordon_wait(struct cordon_task *task, int timeout);

/*
 * Once the task has ended: "exit", "limit", "refused" or another `ended_by` of the result, or
 * "killed" if cordon left none. NULL before. It lasts until cordon_free.
 */
const char *cordon_ended_by(const struct cordon_task *task);

/* Once the task has ended: the result, as JSON, or NULL if there is none. It lasts as long. */
const char *cordon_result(const struct cordon_task *task);

/* Ends the task if it still runs, waits for that, and releases everything. Takes NULL too. */
void cordon_free(struct cordon_task *task);

#ifdef __cplusplus
}
#endif

#endif
