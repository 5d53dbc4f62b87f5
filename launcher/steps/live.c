#include "launcher/steps/live.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "launcher/steps/timeline.h"

#define GRACE_NS NS_PER_SECOND /* for the program to exit, once its client has left */

struct live {
    struct task task;
    struct timeline timeline;
    struct control_client *client; /* the one that started the task */
    int sink;                      /* /dev/null */
    uint64_t dropped;              /* bytes of stdin that rollbacks have thrown away */

    /* What the clients were last told. */
    bool is_halted;
    size_t held_count;

    struct watch grace;
};

static void let_run(struct live *live)
{
    if (!life_has_ended(&live->task.life) && !program_has_ended(&live->task))
        monitor_ask(&live->task.monitor, MONITOR_RUN, 0, -1);
}

/* Adds where the three streams stood when the guest last stopped, by the monitor's word. */
static void add_positions(json_t *object, const struct live *live)
{
    const uint64_t *moved = live->task.monitor.answer.stream_bytes;
    json_t *at = json_object();
    json_set_integer(at, "stdin", MIN(moved[STDIN_FILENO], QUANTITY_MAX) + live->dropped);
    json_set_integer(at, "stdout", MIN(moved[STDOUT_FILENO], QUANTITY_MAX));
    json_set_integer(at, "stderr", MIN(moved[STDERR_FILENO], QUANTITY_MAX));
    json_object_set_new(object, "at", at);
}

/* Events. */

static void announce_ready(struct live *live)
{
    const struct loaded_task *loaded = &live->task.loaded;
    json_t *limits = json_object();
    json_set_integer(limits, "cpus", loaded->limits.cpus);
    json_set_integer(limits, "memory", loaded->limits.memory);
    json_set_integer(limits, "time_ms", loaded->limits.time_ms);
    json_set_integer(limits, "output", loaded->limits.output);

    json_t *event = json_pack("{ss ss so}", "event", "ready", "image",
                              digest_format(&loaded->image.digest).text, "limits", limits);
    control_announce(&live->task.control, NULL, event);
}

static void announce_halt(struct live *live)
{
    bool was_halted = live->is_halted;
    live->is_halted = program_has_ended(&live->task);
    if (!live->is_halted || was_halted || life_has_ended(&live->task.life))
        return;

    struct ending ending = task_guest_ending(&live->task);
    json_t *event = json_pack("{ss}", "event", "halted");
    json_object_update_new(event, ending_describe(&ending));
    add_positions(event, live);
    control_announce(&live->task.control, NULL, event);
}

static void announce_held_writes(struct live *live)
{
    size_t count = 0;
    for (const struct held_write *write = live->task.approvals.writes; write; write = write->next)
        count++;
    if (count == live->held_count)
        return;

    live->held_count = count;
    json_t *event = json_pack("{ss sI}", "event", "held", "writes", (json_int_t)count);
    control_announce(&live->task.control, NULL, event);
}

/* The broker refuses only after this returns, so the client hears of it before the guest does. */
static bool see_record(void *context, const char *event, const json_t *record, const char *advice)
{
    struct live *live = context;
    timeline_see_record(&live->timeline, event, record, advice);
    if (!json_text_is(record, "decision", "denied"))
        return true;

    json_t *denial = json_pack("{ss ss ss*}", "event", "denial", "of", event, "advice", advice);
    json_object_update_missing_new(denial, json_deep_copy(record));
    json_object_del(denial, "decision");
    control_announce_at_once(&live->task.control, denial);
    return true;
}

/* Requests. Each leaves the guest paused, and serve lets it run again. */

static bool is_success(const json_t *reply)
{
    return reply && !json_object_get(reply, "error");
}

static json_t *refuse_as_ended(void)
{
    return control_refusal("ended", "the program has ended; roll back to a checkpoint");
}

static json_t *op_checkpoint(struct control_request *request)
{
    struct live *live = request->context;
    const struct monitor_answer *answer = &live->task.monitor.answer;

    /* The number is used up first, so a write that is approved meanwhile counts as later. */
    json_int_t number = live->timeline.next++;
    json_auto_t *cost = timeline_ask(&live->timeline, MONITOR_CHECKPOINT, number, -1);
    if (!cost)
        return NULL;
    if (program_has_ended(&live->task))
        return refuse_as_ended();
    if (!answer->done)
        return control_refusal("refused", "%s", answer->reason);

    json_t *reply = json_pack("{sI sO}", "checkpoint", number, "cost", cost);
    add_positions(reply, live);
    return reply;
}

static json_t *op_release(struct control_request *request)
{
    struct live *live = request->context;
    if (!json_is_integer(json_object_get(request->json, "checkpoint")))
        return control_refusal("bad_request", "release needs \"checkpoint\", an integer");

    json_int_t number = json_get_integer(request->json, "checkpoint");
    json_auto_t *cost = timeline_ask(&live->timeline, MONITOR_RELEASE, number, -1);
    if (!cost)
        return NULL;
    if (!live->task.monitor.answer.done)
        return control_refusal("not_found", "%s", live->task.monitor.answer.reason);
    return json_object();
}

/*
 * stdin's flags are shared with the client, and a monitor that has been taken over could take the
 * bytes first. So each read has a flag of its own that keeps it from waiting.
 */
static ssize_t discard_without_waiting(int sink, size_t most)
{
    char bytes[64 * KIB];
    if (S_ISSOCK(file_status(STDIN_FILENO).st_mode))
        return recv(STDIN_FILENO, bytes, MIN(sizeof bytes, most), MSG_DONTWAIT);
    return splice(STDIN_FILENO, NULL, sink, NULL, most, SPLICE_F_NONBLOCK);
}

/* What stdin holds was meant for a guest that no longer exists. Returns its size. */
static uint64_t drop_input(struct live *live)
{
    int held = 0;
    ioctl(STDIN_FILENO, FIONREAD, &held);

    uint64_t dropped = 0;
    while (dropped < (uint64_t)held) {
        ssize_t size = discard_without_waiting(live->sink, (uint64_t)held - dropped);
        if (size <= 0)
            break;
        dropped += (uint64_t)size;
    }
    return dropped;
}

static json_t *op_rollback(struct control_request *request)
{
    struct live *live = request->context;
    json_t *reply = timeline_roll_back(&live->timeline, request->json, "checkpoint");
    if (!is_success(reply))
        return reply;

    uint64_t dropped = drop_input(live);
    live->dropped += dropped;
    live->is_halted = false;
    json_set_integer(reply, "dropped", dropped);
    add_positions(reply, live);
    return reply;
}

static json_t *op_save(struct control_request *request)
{
    struct live *live = request->context;
    if (program_has_ended(&live->task))
        return refuse_as_ended();

    json_t *reply = timeline_save(&live->timeline, request->json);
    if (is_success(reply))
        add_positions(reply, live);
    return reply;
}

static const struct control_op ops[] = {
    {"checkpoint", op_checkpoint, {0}},
    {"release", op_release, {"checkpoint"}},
    {"rollback", op_rollback, {"checkpoint"}},
    {"save", op_save, {"path", "carry"}},
    {0},
};

/* The task. */

/* Each reply has the loop look at its client again, so no turn sleeps while requests wait. */
static void serve(struct live *live)
{
    struct task *task = &live->task;
    let_run(live);
    announce_ready(live);

    while (life_turn(&task->life)) {
        announce_halt(live);
        if (task->control.queue) {
            control_serve_queue(&task->control);
            let_run(live);
        } else if (live->client->input_state == INPUT_FINISHED) {
            return;
        }
        announce_held_writes(live);
    }
}

/* A guest that has begun to send its files has exited, and that has a bound of its own. */
static void end_grace(void *context)
{
    struct live *live = context;
    if (!live->task.handover.has_begun)
        life_end(&live->task.life,
                 (struct ending){.by = ENDED_BY_STOP, .status = STATUS_SIGNAL_BASE + SIGTERM});
}

static void run_to_end(struct live *live)
{
    struct task *task = &live->task;
    bool has_exited = program_ended_by_itself(task);

    if (program_has_ended(task) && !has_exited)
        life_end(&task->life, task_guest_ending(task));
    if (life_has_ended(&task->life))
        return;

    /* With nobody to wait for, the wall clock counts again. */
    limits_pause(&task->clock, PAUSE_FOR_CLIENT, false);
    monitor_ask(&task->monitor, MONITOR_FINISH, 0, -1);
    if (!has_exited) {
        loop_watch(&task->life.loop, &live->grace, -1, 0, end_grace, live);
        live->grace.deadline = loop_now() + GRACE_NS;
    }
    while (life_turn(&task->life))
        continue;
}

/* No limit counts what the guest writes to stdout, so that must not be a file or a terminal. */
static bool check_streams(struct error *error)
{
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        mode_t mode = file_status(fd).st_mode;
        if (!S_ISFIFO(mode) && !S_ISSOCK(mode))
            return fail(error, "a live task's stdin and stdout must be pipes or sockets, with its "
                               "client at their other ends");
    }
    return true;
}

static bool connect_client(struct live *live, int control, struct error *error)
{
    int type = 0;
    socklen_t size = sizeof type;
    if (getsockopt(control, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_STREAM)
        return fail(error, "--control-fd %d is not an open stream socket", control);
    if (fcntl(control, F_SETFL, O_NONBLOCK) != 0)
        return fail_errno(error, "cannot use the control socket");

    struct control_service service = {.ops = ops, .context = live, .queued = true};
    control_add_service(&live->task.control, service);
    live->client = control_add_client(&live->task.control, control, control);
    live->client->awaits_event = true; /* `ready` is the first line */
    live->client->stays = true;
    return true;
}

static bool start(struct live *live, int control, struct error *error)
{
    struct task *task = &live->task;
    if (!connect_client(live, control, error))
        return false;
    if (!check_streams(error))
        return false;
    live->sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (live->sink < 0)
        return fail_errno(error, "cannot open /dev/null");

    timeline_begin(&live->timeline, task);
    live->timeline.next = 1;
    task->start.for_monitor.live = true;
    task->network.observer = (struct network_observer){see_record, live, .tells_denials = true};

    /* Any call may have finished, so whatever ends the task, what it has written is kept. */
    task->handover.keeps_volumes = true;

    /* Only what the guest computes counts as its time. */
    limits_pause(&task->clock, PAUSE_FOR_CLIENT, true);

    const int streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    return task_start(task, streams, error);
}

int live_run(const struct task_description *description, int control)
{
    struct live live = {0};
    struct error error = {""};
    if (!task_begin(&live.task, description, &error))
        return task_finish(&live.task, &error);

    if (start(&live, control, &error)) {
        serve(&live);
        run_to_end(&live);
    }
    return task_finish(&live.task, &error);
}
