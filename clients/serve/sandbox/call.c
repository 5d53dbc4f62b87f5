#include "clients/serve/sandbox/call.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "clients/serve/sandbox/jobs.h"

#define CALLS_MAX  256 /* in one sandbox at once */
#define FOREVER    (-1)
#define QUEUE_FULL (256 * KIB)

/* A queue is a run of these, each followed by its payload and a NUL. */
struct queued {
    enum shell_type type;
    uint32_t detail;
    uint64_t value;
    size_t size;
};

struct call {
    struct vm *vm;
    uint32_t channel;
    enum call_role role;
    bool is_for_job;
    int ready; /* an eventfd */

    /* Under the vm's lock */
    struct buffer arrived;
    bool has_opened, has_output_ended, has_ended;
    struct call *next;

    /* The caller's alone */
    int client;
    struct buffer in_hand;
    size_t cursor;
};

static void enqueue(struct call *call, struct queued head, const void *payload)
{
    if (call->has_ended)
        return;
    call->has_ended = head.type == SHELL_END;

    if (call->arrived.size == 0)
        eventfd_write(call->ready, 1);
    buffer_append(&call->arrived, &head, sizeof head);
    buffer_append(&call->arrived, payload, head.size);
    buffer_append(&call->arrived, "", 1);
}

static void end_call(struct call *call, uint32_t reason, const char *text)
{
    enqueue(call, (struct queued){SHELL_END, reason, 0, strlen(text)}, text);
}

/* The slowest listener sets the pace. */
static void set_pace(struct vm *vm, uint32_t channel)
{
    bool is_full = false;
    for (const struct call *call = vm->calls; call; call = call->next)
        if (call->channel == channel && call->arrived.size >= QUEUE_FULL)
            is_full = true;
    shell_pause(&vm->link, channel, is_full);
}

/* Only events that cost the shell credit may repeat, so a queue is bounded. */
static void deliver(struct call *call, const struct shell_event *event)
{
    if (event->type == SHELL_TAKEN) {
        eventfd_write(call->ready, 1);
        return;
    }
    if (call->role == CALL_ONLY_SENDS && event->type != SHELL_END)
        return;
    if (event->type == SHELL_OPENED && call->has_opened)
        return;
    if (event->type == SHELL_EOF && call->has_output_ended)
        return;

    call->has_opened |= event->type == SHELL_OPENED;
    call->has_output_ended |= event->type == SHELL_EOF;
    bool has_payload = event->type != SHELL_OPENED && event->type != SHELL_EOF;
    struct queued head = {event->type, event->detail, event->value, has_payload ? event->size : 0};
    enqueue(call, head, event->bytes);
}

static void track_job(struct vm *vm, const struct shell_event *event)
{
    if (event->type == SHELL_LISTED) {
        const char *note = shell_listed_field(event, SHELL_NOTE, NULL);
        if (note && jobs_have_room(vm->jobs, note))
            jobs_add(&vm->jobs, event->channel, note);
    } else if (event->type == SHELL_OPENED) {
        struct job *job = jobs_find(vm->jobs, event->channel);
        if (job)
            job->pid = (uint32_t)event->value;
    } else if (event->type == SHELL_END) {
        jobs_remove(&vm->jobs, event->channel);
    }
}

void calls_deliver(struct vm *vm, const struct shell_event *event)
{
    track_job(vm, event);
    for (struct call *call = vm->calls; call; call = call->next)
        if (call->channel == event->channel)
            deliver(call, event);
    set_pace(vm, event->channel);
}

void calls_wake(struct vm *vm)
{
    for (const struct call *call = vm->calls; call; call = call->next)
        eventfd_write(call->ready, 1);
}

void calls_end(struct vm *vm)
{
    for (struct call *call = vm->calls; call; call = call->next)
        end_call(call, CALL_SANDBOX_ENDED, vm->ending.text);
    while (vm->jobs)
        jobs_remove(&vm->jobs, vm->jobs->channel);
}

json_t *vm_list_jobs(struct vm *vm)
{
    HOLD(&vm->lock);
    return jobs_describe(vm->jobs);
}

static bool check_room(const struct vm *vm, struct failure *failure)
{
    if (vm->state != VM_ALIVE)
        return refuse(failure, FAILURE_NOT_RUNNING, "the sandbox has ended: %s", vm->ending.text);
    if (vm->link.out.size >= 2 * VM_UNSENT_MAX)
        return refuse(failure, FAILURE_FULL, "the sandbox is not reading its requests");

    unsigned count = 0;
    for (const struct call *call = vm->calls; call; call = call->next)
        count++;
    if (count >= CALLS_MAX)
        return refuse(failure, FAILURE_FULL, "a sandbox serves at most %d requests at once",
                      CALLS_MAX);
    return true;
}

static struct call *add_call(struct vm *vm, int client, struct failure *failure)
{
    if (!check_room(vm, failure))
        return NULL;

    int ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ready < 0)
        return refuse_null_errno(failure, "cannot serve another request");

    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){.vm = vm_hold(vm), .ready = ready, .client = client, .next = vm->calls};
    vm->calls = call;
    return call;
}

static bool open_channel(struct call *call, const struct shell_request *request,
                         struct failure *failure)
{
    struct vm *vm = call->vm;
    if (request->note && !jobs_have_room(vm->jobs, request->note))
        return refuse(failure, FAILURE_FULL, "the running commands are too long in all");

    call->channel = shell_open(&vm->link, request);
    if (!call->channel)
        return refuse(failure, FAILURE_TOO_LARGE,
                      "the request is too long, or the sandbox runs too many commands");

    call->is_for_job = request->note != NULL;
    if (call->is_for_job)
        jobs_add(&vm->jobs, call->channel, request->note);
    vm_flush(vm);
    return true;
}

struct call *call_open(struct vm *vm, const struct shell_request *request, int client,
                       struct failure *failure)
{
    pthread_mutex_lock(&vm->lock);
    struct call *call = add_call(vm, client, failure);
    bool is_open = call && open_channel(call, request, failure);
    pthread_mutex_unlock(&vm->lock);

    if (!is_open)
        call_close(&call);
    return call;
}

struct call *call_join(struct vm *vm, uint32_t channel, enum call_role role, int client,
                       struct failure *failure)
{
    HOLD(&vm->lock);
    if (vm->state == VM_ALIVE && !jobs_find(vm->jobs, channel))
        return refuse_null(failure, FAILURE_NOT_FOUND, "the command has ended");

    struct call *call = add_call(vm, client, failure);
    if (call) {
        call->channel = channel;
        call->role = role;
        call->is_for_job = true;
    }
    return call;
}

static void remove_call(struct vm *vm, const struct call *call)
{
    HOLD(&vm->lock);
    struct call **place = &vm->calls;
    while (*place != call)
        place = &(*place)->next;
    *place = call->next;

    if (call->is_for_job)
        set_pace(vm, call->channel);
    else
        shell_close(&vm->link, call->channel);
    vm_flush(vm);
}

void call_close(struct call **reference)
{
    struct call *call = *reference;
    *reference = NULL;
    if (!call)
        return;

    remove_call(call->vm, call);
    vm_release(&call->vm);
    close_fd(&call->ready);
    buffer_free(&call->arrived);
    buffer_free(&call->in_hand);
    free(call);
}

/* False if the time runs out. */
static bool await(struct call *call, int timeout)
{
    struct pollfd watched[] = {{call->ready, POLLIN, 0}, {call->client, POLLRDHUP, 0}};
    if (poll(watched, ARRAY_COUNT(watched), timeout) == 0)
        return false;

    eventfd_read(call->ready, &(eventfd_t){0});
    if (watched[1].revents) {
        HOLD(&call->vm->lock);
        end_call(call, CALL_CLIENT_LEFT, "the client has left");
    }
    return true;
}

static void take_arrivals(struct call *call)
{
    HOLD(&call->vm->lock);
    struct buffer used = call->in_hand;
    call->in_hand = call->arrived;
    call->cursor = 0;
    call->arrived = used;
    call->arrived.size = 0;

    set_pace(call->vm, call->channel);
    vm_flush(call->vm);
}

bool call_next(struct call *call, struct call_event *event, int timeout)
{
    if (call->cursor == call->in_hand.size)
        take_arrivals(call);
    while (call->cursor == call->in_hand.size) {
        if (!await(call, timeout))
            return false;
        take_arrivals(call);
    }

    struct queued head;
    const char *start = call->in_hand.data + call->cursor;
    memcpy(&head, start, sizeof head);
    *event =
        (struct call_event){head.type, head.detail, head.value, start + sizeof head, head.size};
    if (head.type != SHELL_END)
        call->cursor += sizeof head + head.size + 1;
    return true;
}

struct call_event call_await(struct call *call)
{
    struct call_event event = {SHELL_END, .bytes = ""};
    call_next(call, &event, FOREVER);
    return event;
}

static unsigned status_of_errno(uint32_t number)
{
    switch (number) {
    case ENOENT:
        return FAILURE_NOT_FOUND;
    case EEXIST:
        return FAILURE_CONFLICT;
    case EACCES:
    case EPERM:
    case EROFS:
        return FAILURE_FORBIDDEN;
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
    case ENAMETOOLONG:
    case ELOOP:
        return FAILURE_BAD_REQUEST;
    case ENOSPC:
    case EDQUOT:
        return FAILURE_NO_SPACE;
    case ETIMEDOUT:
        return FAILURE_TIMEOUT;
    default:
        return FAILURE_INTERNAL;
    }
}

bool call_ended_well(const struct call_event *end, struct failure *failure)
{
    if (end->detail == 0)
        return true;
    if (end->detail == CALL_SANDBOX_ENDED)
        return refuse(failure, FAILURE_NOT_RUNNING, "the sandbox has ended: %s", end->bytes);
    if (end->detail == CALL_CLIENT_LEFT)
        return refuse(failure, FAILURE_BAD_REQUEST, "%s", end->bytes);

    const char *cause = strerrordesc_np((int)end->detail);
    return refuse(failure, status_of_errno(end->detail), "%s%s%s", end->bytes,
                  end->size > 0 ? ": " : "", cause ? cause : "an unknown error");
}

bool call_finish(struct call *call, struct failure *failure)
{
    struct call_event event;
    do
        event = call_await(call);
    while (event.type != SHELL_END);
    return call_ended_well(&event, failure);
}

bool call_await_open(struct call *call, uint64_t *value, struct failure *failure)
{
    struct call_event event = call_await(call);
    if (event.type == SHELL_END && !call_ended_well(&event, failure))
        return false;
    if (event.type != SHELL_OPENED)
        return refuse(failure, FAILURE_INTERNAL, "the sandbox's shell answered out of turn");

    *value = event.value;
    return true;
}

/* A shell could claim to have taken data that it never read, so the window alone is no bound. */
size_t call_write_some(struct call *call, const void *bytes, size_t size)
{
    struct vm *vm = call->vm;
    HOLD(&vm->lock);
    if (vm->link.out.size >= VM_UNSENT_MAX)
        return 0;

    size_t written = shell_write(&vm->link, call->channel, bytes, size);
    vm_flush(vm);
    return written;
}

static bool has_ended(struct call *call)
{
    HOLD(&call->vm->lock);
    return call->has_ended;
}

bool call_write(struct call *call, const void *bytes, size_t size)
{
    for (size_t done = 0; !has_ended(call); await(call, FOREVER)) {
        done += call_write_some(call, (const char *)bytes + done, size - done);
        if (done == size)
            return true;
    }
    return false;
}

void call_end_input(struct call *call)
{
    HOLD(&call->vm->lock);
    struct job *job = jobs_find(call->vm->jobs, call->channel);
    if (job)
        job->takes_input = false;
    shell_end_input(&call->vm->link, call->channel);
    vm_flush(call->vm);
}

void call_signal(struct call *call, int signal)
{
    HOLD(&call->vm->lock);
    shell_signal(&call->vm->link, call->channel, signal);
    vm_flush(call->vm);
}

void call_resize(struct call *call, uint16_t rows, uint16_t columns)
{
    HOLD(&call->vm->lock);
    shell_resize(&call->vm->link, call->channel, rows, columns);
    vm_flush(call->vm);
}

int call_fd(const struct call *call)
{
    return call->ready;
}

void call_forget_client(struct call *call)
{
    call->client = -1;
}
