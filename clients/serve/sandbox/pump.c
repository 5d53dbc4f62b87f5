/*
 * The thread starts cordon itself, because the kernel kills a child when the thread that made it
 * ends. That is also why no sandbox outlives a `kill -9` of the server.
 */
#include "clients/serve/sandbox/pump.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "clients/serve/sandbox/call.h"

#define READ_SIZE     (256 * KIB)
#define NOTICES_MAX   20
#define EXIT_PATIENCE 60000 /* milliseconds, for outputs and volumes to come back */

enum {
    POLL_WAKE,
    POLL_INPUT,
    POLL_OUTPUT,
    POLL_CONTROL,
    POLL_COUNT
};

struct pump {
    struct vm *vm;
    struct vm_command command;
    struct process process;
    int output;
    struct buffer lines; /* from the control socket */
    unsigned notices;
};

void pump_send(struct vm *vm)
{
    struct buffer *out = &vm->link.out;
    if (out->size == 0 || vm->input < 0)
        return;

    bool was_full = out->size >= VM_UNSENT_MAX;
    ssize_t size = send(vm->input, out->data, out->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size >= 0)
        buffer_consume(out, (size_t)size);
    else if (errno != EAGAIN)
        buffer_free(out); /* the task has ended, and the control socket will say why */

    if (was_full && out->size < VM_UNSENT_MAX)
        calls_wake(vm);
}

void pump_end(struct vm *vm, const char *why)
{
    if (vm->state != VM_ALIVE)
        return;

    vm->state = VM_ENDING;
    error_set(&vm->ending, false, "%s", why);
    calls_end(vm);
    eventfd_write(vm->wake, 1);
    pthread_cond_broadcast(&vm->changed);
}

static bool make_pair(int *ours, int *theirs, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot make a sandbox's streams");
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

static bool spawn_cordon(struct pump *pump, struct error *error)
{
    CLEANUP(close_fd) int input = -1;
    CLEANUP(close_fd) int output = -1;
    CLEANUP(close_fd) int control = -1;
    if (!make_pair(&pump->vm->input, &input, error))
        return false;
    if (!make_pair(&pump->output, &output, error))
        return false;
    if (!make_pair(&pump->vm->control, &control, error))
        return false;

    int fds[] = {input, output, pump->command.shows_stderr ? STDERR_FILENO : -1, control};
    struct spawn spawn = {
        .argv = pump->command.argv,
        .fds = fds,
        .fd_count = ARRAY_COUNT(fds),
        .environment = environ, /* for the sources of secrets */
    };
    return process_spawn(&pump->process, &spawn, error);
}

static void hear_shell(struct vm *vm, const char *bytes, size_t size)
{
    shell_receive(&vm->link, bytes, size);
    for (struct shell_event event; shell_next(&vm->link, &event);) {
        if (event.type == SHELL_FREEZE && !vm->wants_frozen)
            shell_greet(&vm->link, false);
        else if (event.type == SHELL_FREEZE || event.type == SHELL_READY)
            pthread_cond_broadcast(&vm->changed);
        else
            calls_deliver(vm, &event);
    }

    if (vm->link.state == SHELL_STATE_BROKEN) {
        CLEANUP(free_text) char *why = xasprintf("its shell is broken: %s", vm->link.fault);
        pump_end(vm, why);
    }
}

/* The API has no way to approve a write, so that whoever holds its key cannot. */
static void deny_write(struct vm *vm, const json_t *approval)
{
    json_auto_t *denial =
        json_pack("{ss sI ss}", "op", "deny", "id", json_get_integer(approval, "id"), "reason",
                  "cordon serve was started without --approver");
    json_write_line(vm->control, denial);
}

static void show_denial(struct pump *pump, const json_t *denial)
{
    const char *what = json_get_text(denial, "url") ?: json_get_text(denial, "endpoint");
    const char *reason = json_get_text(denial, "reason");
    if (pump->notices++ < NOTICES_MAX)
        say("a sandbox was denied %s: %s", what ? what : "a request", reason ? reason : "");
}

static void hear_ending(struct vm *vm, const json_t *event)
{
    const char *message = json_get_text(event, "message");
    CLEANUP(free_text)
    char *status = xasprintf("its shell ended with status %lld", json_get_integer(event, "exit"));
    pump_end(vm, message ? message : status);
}

static void hear_line(struct pump *pump, const char *line, size_t size)
{
    struct vm *vm = pump->vm;
    struct error error;
    json_auto_t *message = json_parse_object(line, size, &error);

    if (!message) {
        pump_end(vm, error.text);
    } else if (json_text_is(message, "event", "end") || json_text_is(message, "event", "halted")) {
        hear_ending(vm, message);
    } else if (json_text_is(message, "event", "approval") && !pump->command.has_approver) {
        deny_write(vm, message);
    } else if (json_text_is(message, "event", "denial")) {
        show_denial(pump, message);
    } else if (vm->last_request > 0 && json_get_integer(message, "req") == vm->last_request) {
        vm->reply = json_incref(message);
        pthread_cond_broadcast(&vm->changed);
    }
}

static void hear_cordon(struct pump *pump, const char *bytes, size_t size)
{
    struct buffer *lines = &pump->lines;
    buffer_append(lines, bytes, size);
    if (!memchr(bytes, '\n', size))
        return;

    size_t done = 0;
    for (char *end; (end = memchr(lines->data + done, '\n', lines->size - done));) {
        size_t length = (size_t)(end - lines->data) - done;
        hear_line(pump, lines->data + done, length);
        done += length + 1;
    }
    buffer_consume(lines, done);
}

/* Waits without the lock, so that other threads can queue and send meanwhile. */
static void turn(struct pump *pump, char *scratch)
{
    struct vm *vm = pump->vm;
    struct pollfd watched[POLL_COUNT] = {
        [POLL_WAKE] = {vm->wake, POLLIN, 0},
        [POLL_INPUT] = {vm->link.out.size > 0 ? vm->input : -1, POLLOUT, 0},
        [POLL_OUTPUT] = {pump->output, POLLIN, 0},
        [POLL_CONTROL] = {vm->control, POLLIN, 0},
    };

    pthread_mutex_unlock(&vm->lock);
    poll(watched, POLL_COUNT, -1);
    if (watched[POLL_WAKE].revents)
        eventfd_read(vm->wake, &(eventfd_t){0});
    ssize_t size = watched[POLL_OUTPUT].revents ? read(pump->output, scratch, READ_SIZE) : 0;
    pthread_mutex_lock(&vm->lock);

    if (size > 0 && vm->state == VM_ALIVE)
        hear_shell(vm, scratch, (size_t)size);
    else if (size <= 0 && watched[POLL_OUTPUT].revents)
        close_fd(&pump->output);

    if (watched[POLL_CONTROL].revents) {
        size = read(vm->control, scratch, READ_SIZE);
        if (size > 0)
            hear_cordon(pump, scratch, (size_t)size);
        else
            pump_end(vm, "cordon has ended without giving a reason");
    }
    pump_send(vm);
}

static void serve(struct pump *pump)
{
    struct vm *vm = pump->vm;
    CLEANUP(free_text) char *scratch = xreallocarray(NULL, 1, READ_SIZE);
    HOLD(&vm->lock);

    struct error error;
    if (!spawn_cordon(pump, &error))
        pump_end(vm, error.text);
    while (vm->state == VM_ALIVE)
        turn(pump, scratch);

    json_auto_t *stop = json_pack("{ss}", "op", "stop");
    if (vm->control >= 0)
        json_write_line(vm->control, stop);
    close_fd(&vm->input);
    close_fd(&vm->control);
}

static void *run(void *argument)
{
    struct pump *pump = argument;
    struct vm *vm = pump->vm;
    serve(pump);

    if (pump->process.pid)
        poll(&(struct pollfd){pump->process.fd, POLLIN, 0}, 1, EXIT_PATIENCE);
    process_kill(&pump->process);
    close_fd(&pump->output);
    buffer_free(&pump->lines);
    free(pump);

    pthread_mutex_lock(&vm->lock);
    vm->state = VM_GONE;
    pthread_cond_broadcast(&vm->changed);
    pthread_mutex_unlock(&vm->lock);
    vm_release(&vm);
    return NULL;
}

bool pump_start(struct vm *vm, const struct vm_command *command)
{
    struct pump *pump = xcalloc(1, sizeof *pump);
    pump->vm = vm_hold(vm);
    pump->command = *command;
    pump->output = -1;
    if (thread_start(run, pump))
        return true;

    vm_release(&pump->vm);
    free(pump);
    return false;
}
