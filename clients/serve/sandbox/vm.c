#include "clients/serve/sandbox/vm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "clients/serve/sandbox/pump.h"

#define START_SECONDS   120
#define FREEZE_SECONDS  10
#define REQUEST_SECONDS 600 /* a save writes all of the guest's memory */

static struct timespec deadline_in(unsigned seconds)
{
    return timespec_from_ns(clock_ns(CLOCK_MONOTONIC) + seconds * NS_PER_SECOND);
}

/* With `lock` held. False if the task has ended, or the time is up. */
static bool await_change(struct vm *vm, const struct timespec *deadline, struct failure *failure)
{
    if (vm->state != VM_ALIVE)
        return refuse(failure, FAILURE_NOT_RUNNING, "%s", vm->ending.text);
    if (pthread_cond_clockwait(&vm->changed, &vm->lock, CLOCK_MONOTONIC, deadline) == ETIMEDOUT)
        return refuse(failure, FAILURE_TIMEOUT, "the sandbox does not answer");
    return true;
}

/* With `lock` held. */
static bool await_shell(struct vm *vm, enum shell_state state, unsigned seconds,
                        struct failure *failure)
{
    struct timespec deadline = deadline_in(seconds);
    while (vm->state != VM_ALIVE || vm->link.state != state)
        if (!await_change(vm, &deadline, failure))
            return false;
    return true;
}

static bool await_start(struct vm *vm, struct failure *failure)
{
    HOLD(&vm->lock);
    return await_shell(vm, SHELL_STATE_RUNNING, START_SECONDS, failure);
}

struct vm *vm_start(const struct vm_command *command, struct failure *failure)
{
    struct vm *vm = xcalloc(1, sizeof *vm);
    pthread_mutex_init(&vm->turn, NULL);
    pthread_mutex_init(&vm->request_turn, NULL);
    pthread_mutex_init(&vm->lock, NULL);
    pthread_cond_init(&vm->changed, NULL);
    vm->references = 1;
    vm->input = vm->control = -1;
    shell_greet(&vm->link, true);

    vm->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (vm->wake < 0 || !pump_start(vm, command)) {
        (void)refuse_errno(failure, "cannot start a sandbox");
        vm_release(&vm);
        return NULL;
    }

    if (!await_start(vm, failure)) {
        (void)refuse(failure, FAILURE_INTERNAL, "the sandbox did not start: %s",
                     failure->error.text);
        vm_stop(vm, "it did not start");
        vm_release(&vm);
    }
    return vm;
}

struct vm *vm_hold(struct vm *vm)
{
    __atomic_add_fetch(&vm->references, 1, __ATOMIC_RELAXED);
    return vm;
}

void vm_release(struct vm **reference)
{
    struct vm *vm = *reference;
    *reference = NULL;
    if (!vm || __atomic_sub_fetch(&vm->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;

    shell_link_free(&vm->link);
    json_decref(vm->reply);
    close_fd(&vm->wake);
    free(vm);
}

bool vm_is_alive(struct vm *vm, struct error *why)
{
    HOLD(&vm->lock);
    if (vm->state != VM_ALIVE)
        *why = vm->ending;
    return vm->state == VM_ALIVE;
}

void vm_stop(struct vm *vm, const char *why)
{
    HOLD(&vm->lock);
    pump_end(vm, why);
    while (vm->state != VM_GONE)
        pthread_cond_wait(&vm->changed, &vm->lock);
}

void vm_flush(struct vm *vm)
{
    pump_send(vm);
    if (vm->link.out.size > 0)
        eventfd_write(vm->wake, 1);
}

static json_t *exchange_lines(struct vm *vm, json_t *request, struct failure *failure)
{
    HOLD(&vm->lock);
    json_decref(vm->reply);
    vm->reply = NULL;
    json_object_set_new(request, "req", json_integer(++vm->last_request));

    /* If cordon has gone, the thread is about to learn why. */
    if (vm->state == VM_ALIVE)
        json_write_line(vm->control, request);

    struct timespec deadline = deadline_in(REQUEST_SECONDS);
    while (!vm->reply)
        if (!await_change(vm, &deadline, failure))
            return NULL;
    return json_incref(vm->reply);
}

json_t *vm_request(struct vm *vm, json_t *request, struct failure *failure)
{
    HOLD(&vm->request_turn);
    json_auto_t *reply = exchange_lines(vm, request, failure);
    json_decref(request);
    if (!reply)
        return NULL;

    if (!json_is_true(json_object_get(reply, "ok"))) {
        const char *message = json_get_text(json_object_get(reply, "error"), "message");
        return refuse_null(failure, FAILURE_INTERNAL, "%s", message ? message : "cordon refused");
    }
    return json_incref(reply);
}

/* A frozen shell is between two frames both ways, so a new link can take it over. */
static bool freeze(struct vm *vm, struct failure *failure)
{
    HOLD(&vm->lock);
    if (!await_shell(vm, SHELL_STATE_RUNNING, FREEZE_SECONDS, failure))
        return false;

    vm->wants_frozen = true;
    shell_freeze(&vm->link);
    vm_flush(vm);
    return await_shell(vm, SHELL_STATE_FROZEN, FREEZE_SECONDS, failure);
}

/* A shell that has yet to freeze is thawed by the thread, when it does. */
static void thaw(struct vm *vm)
{
    HOLD(&vm->lock);
    vm->wants_frozen = false;
    if (vm->link.state == SHELL_STATE_FROZEN) {
        shell_greet(&vm->link, false);
        vm_flush(vm);
    }
}

bool vm_save(struct vm *vm, const char *path, struct failure *failure)
{
    json_auto_t *reply = NULL;
    if (freeze(vm, failure)) {
        json_t *request = json_pack("{ss sb}", "op", "save", "carry", true);
        json_set_text(request, "path", path);
        reply = vm_request(vm, request, failure);
    }
    thaw(vm);
    return reply != NULL;
}
