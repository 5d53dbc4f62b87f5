/* One step: feeding the guest, gathering its output, seeing when it is done, and its checkpoint. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/steps/steps.h"
#include "policy/quantity.h"

#define TIMEOUT_DEFAULT_MS 60000
#define TIMEOUT_MAX_MS     (1ULL << 40)
#define MARKER_MAX         4096
#define OUTPUT_MAX         (16 * MIB) /* once this much is gathered, the pipes are left unread */
#define LINGER_NS          (10 * NS_PER_MS)

static bool is_fed(const struct streams *streams)
{
    return streams->fed == streams->bytes[STDIN_FILENO].size;
}

static bool is_full(const struct streams *streams)
{
    return streams->bytes[STDOUT_FILENO].size + streams->bytes[STDERR_FILENO].size >= OUTPUT_MAX;
}

/* Appends what a pipe holds now, and returns its size. */
static size_t empty_pipe(int fd, struct buffer *out)
{
    int held = 0;
    ioctl(fd, FIONREAD, &held);
    char *room = buffer_reserve(out, (size_t)held);
    ssize_t size = held ? read(fd, room, (size_t)held) : 0;
    buffer_commit(out, (size_t)MAX(size, 0));
    return (size_t)MAX(size, 0);
}

static void feed(void *context)
{
    struct streams *streams = context;
    const struct buffer *input = &streams->bytes[STDIN_FILENO];
    struct watch *pipe = &streams->pipes[STDIN_FILENO];
    ssize_t size = write(pipe->fd, input->data + streams->fed, input->size - streams->fed);
    streams->fed += (size_t)MAX(size, 0);
    pipe->events = is_fed(streams) ? 0 : POLLOUT;
}

static void gather(void *context)
{
    struct streams *streams = context;
    const struct buffer *marker = &streams->marker;
    for (size_t i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        struct buffer *output = &streams->bytes[i];
        size_t fresh = empty_pipe(streams->pipes[i].fd, output);
        size_t tail = MIN(output->size, fresh + marker->size);
        streams->marker_seen |= marker->size && memmem(output->data + output->size - tail, tail,
                                                       marker->data, marker->size);
        streams->pipes[i].events = is_full(streams) ? 0 : POLLIN;
    }
}

/*
 * Moves all output to `stdout` and `stderr` in the object, and drops the marker and whatever input
 * the guest has not read, whose size becomes `unread`. Returns whether there was any output.
 */
static bool take_streams(struct streams *streams, json_t *object)
{
    struct buffer *input = &streams->bytes[STDIN_FILENO];
    empty_pipe(streams->guest_ends[STDIN_FILENO], input);
    if (!is_fed(streams))
        json_set_integer(object, "unread", input->size - streams->fed);
    gather(streams);
    bool any = false;
    for (size_t i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        struct buffer *output = &streams->bytes[i];
        json_set_bytes(object, i == STDOUT_FILENO ? "stdout" : "stderr", output->data,
                       output->size);
        any |= output->size > 0;
        buffer_free(output);
        streams->pipes[i].events = POLLIN;
    }
    buffer_free(input);
    buffer_free(&streams->marker);
    streams->fed = 0;
    streams->pipes[STDIN_FILENO].events = 0;
    streams->marker_seen = false;
    return any;
}

/* The launcher keeps the guest's ends open too, so no pipe ever hangs up. */
bool step_prepare(struct steps *steps)
{
    struct streams *streams = &steps->streams;
    struct loop *loop = &steps->task.loop;
    for (size_t i = 0; i < ARRAY_COUNT(streams->pipes); i++) {
        int ends[2];
        bool is_output = i != STDIN_FILENO;
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
            return fail_errno(&steps->task.error, "cannot make the task's streams");
        streams->guest_ends[i] = ends[is_output];
        loop_watch(loop, &streams->pipes[i], ends[!is_output], is_output ? POLLIN : 0,
                   is_output ? gather : feed, streams);
    }
    loop_watch(loop, &steps->timeout, -1, 0, NULL, NULL);
    loop_watch(loop, &steps->linger, -1, 0, NULL, NULL);
    return true;
}

/* For output that belongs to no step. */
static void announce_output(struct steps *steps)
{
    json_auto_t *event = json_pack("{ss}", "event", "output");
    if (take_streams(&steps->streams, event))
        control_announce(&steps->task, NULL, json_incref(event));
}

/* Any work wakes it, even if it gets no CPU. False too if there is none, or /proc does not say. */
static bool is_awake(const struct network_helper *helper)
{
    char text[64] = "";
    CLEANUP(free_text) char *path = xasprintf("/proc/%d/stat", helper->process.pid);
    CLEANUP(close_fd) int fd = helper->process.pid ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && read(fd, text, sizeof text - 1) > 0 && !strstr(text, ") S ");
}

/*
 * The broker does not know of a request that is still in the gateway, nor of the end of a response.
 * So the gateway must sleep before and after the broker's answer. Frames may still wait for the
 * guest, so all that must also have held when it was last idle, and the link been silent since.
 */
static bool is_network_quiet(struct steps *steps)
{
    const struct outcome *outcome = &steps->task.monitor.answer.outcome;
    bool busy = is_awake(&steps->task.network.gateway);
    json_auto_t *status = network_status(&steps->task, &steps->timeout);
    busy = busy || is_awake(&steps->task.network.gateway) || (steps->task.networked && !status) ||
           json_get_integer(status, "in_flight") > json_get_integer(status, "tunnels");
    uint64_t before = steps->net_bytes;
    steps->net_bytes = busy ? UINT64_MAX : outcome->net_sent_bytes + outcome->net_received_bytes;
    return !busy && steps->net_bytes == before;
}

/*
 * Lets the guest run until the step is over, and returns why; or NULL if the program or the task
 * has ended. The time is the task's, which stands still while a write waits for approval.
 */
static const char *run_guest(struct steps *steps, uint64_t timeout_ns)
{
    struct task *task = &steps->task;
    const struct streams *streams = &steps->streams;
    uint64_t allowed = limits_time_used(task) + timeout_ns;
    enum monitor_question asked = MONITOR_CHECKPOINT;
    do {
        uint64_t used = limits_time_used(task);
        if (steps->number == 0 && is_full(streams))
            announce_output(steps);
        if (task->monitor.answer.outcome.kind != OUTCOME_RUNNING)
            return NULL;
        if (streams->marker_seen || is_full(streams) || used >= allowed)
            return streams->marker_seen ? "until" : is_full(streams) ? "full" : "timeout";
        steps->timeout.deadline = loop_now() + MAX(allowed - used, NS_PER_MS);
        if (asked == MONITOR_RUN_UNTIL_IDLE && task->monitor.heard[MESSAGE_PAUSED]) {
            if (is_network_quiet(steps))
                return "idle";
            steps->linger.deadline = loop_now() + LINGER_NS;
        }
        /* It cannot be done while it has input to take, a marker to print or a reply to come. */
        bool may_idle = is_fed(streams) && !streams->marker.size && !steps->linger.deadline;
        enum monitor_question wanted = may_idle ? MONITOR_RUN_UNTIL_IDLE : MONITOR_RUN;
        if (wanted != asked)
            monitor_ask(&task->monitor, asked = wanted, 0, -1);
    } while (task_turn(task));
    return NULL;
}

/* Returns the checkpoint's cost, or NULL if the program or the task has ended. */
static json_t *end_step(struct steps *steps)
{
    steps->timeout.deadline = steps->linger.deadline = 0;
    json_auto_t *cost = steps_ask(steps, MONITOR_CHECKPOINT, steps->number++, -1);
    limits_pause(&steps->task, PAUSE_BETWEEN_STEPS, true);
    return steps->task.monitor.answer.done ? json_incref(cost) : NULL;
}

bool step_run_first(struct steps *steps)
{
    if (steps->task.checkpoints.start != MONITOR_RESUMES)
        run_guest(steps, TIMEOUT_MAX_MS * NS_PER_MS);
    json_auto_t *cost = end_step(steps), *output = json_object();
    if (!cost)
        return false;
    json_t *event = json_pack("{ss si}", "event", "ready", "step", 0);
    if (take_streams(&steps->streams, output))
        json_object_update(event, output);
    control_announce(&steps->task, NULL, event);
    return true;
}

/* A number is seconds, and a string is a duration as in a spec. Returns 0 for a bad one. */
static uint64_t read_timeout_ms(const json_t *request)
{
    const json_t *value = json_object_get(request, "timeout");
    const char *text = json_get_text(request, "timeout");
    double number = json_number_value(value) * 1000;
    uint64_t ms = value ? (uint64_t)MIN(MAX(number, 0), TIMEOUT_MAX_MS) : TIMEOUT_DEFAULT_MS;
    return text && !quantity_parse(&in_ms, text, &ms, &(struct error){0}) ? 0
                                                                          : MIN(ms, TIMEOUT_MAX_MS);
}

/* Returns what is wrong, or NULL. */
static const char *read_request(const json_t *request, struct streams *streams)
{
    if (!json_get_bytes(request, "input", &streams->bytes[STDIN_FILENO]))
        return "step needs \"input\", a string, or \"input_base64\"";
    if ((json_object_get(request, "until") || json_object_get(request, "until_base64")) &&
        (!json_get_bytes(request, "until", &streams->marker) || streams->marker.size == 0 ||
         streams->marker.size > MARKER_MAX))
        return "\"until\" must be a string of 1 to 4096 bytes";
    if (!read_timeout_ms(request))
        return "\"timeout\" must be 1 ms or more, as a number of seconds or a string like "
               "\"500ms\"";
    return NULL;
}

json_t *step_serve(struct control_request *request)
{
    struct task *task = request->task;
    struct steps *steps = (struct steps *)task;
    if (task->monitor.answer.outcome.kind != OUTCOME_RUNNING)
        return control_refusal("ended", "the program has ended; roll back to an earlier step");
    const char *fault = read_request(request->json, &steps->streams);
    if (fault) {
        buffer_free(&steps->streams.bytes[STDIN_FILENO]);
        buffer_free(&steps->streams.marker);
        return control_refusal("bad_request", "%s", fault);
    }
    json_t *reply = json_pack("{sI}", "step", steps->number);
    limits_pause(task, PAUSE_BETWEEN_STEPS, false);
    feed(&steps->streams);
    const char *ended_by = run_guest(steps, read_timeout_ms(request->json) * NS_PER_MS);
    json_t *cost = end_step(steps);
    struct ending ending = task->ending.by ? task->ending : result_of_monitor(task);
    if (task->ending.by)
        task_stop_guest(task);
    take_streams(&steps->streams, reply);
    json_object_update_new(reply, cost ? json_pack("{ss? so}", "ended_by", ended_by, "cost", cost)
                                       : result_describe_ending(&ending));
    return reply;
}

void step_run_last(struct steps *steps)
{
    limits_pause(&steps->task, PAUSE_BETWEEN_STEPS, false);
    if (!steps->task.ending.by) {
        close(steps->streams.pipes[STDIN_FILENO].fd);
        monitor_ask(&steps->task.monitor, MONITOR_FINISH, 0, -1);
    }
    while (task_turn(&steps->task))
        if (is_full(&steps->streams))
            announce_output(steps);
    task_stop_guest(&steps->task);
    announce_output(steps);
}
