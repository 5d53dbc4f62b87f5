/* A step feeds the guest, lets it run until it is done, and takes its checkpoint. */
#include "launcher/steps/steps.h"

#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "launcher/steps/streams.h"
#include "launcher/steps/timeline.h"
#include "policy/apps.h"

#define TIMEOUT_DEFAULT_MS 60000
#define TIMEOUT_MAX_MS     (1ULL << 40)
#define MARKER_MAX         4096
#define LINGER_NS          (10 * NS_PER_MS)

enum step_end {
    STEP_GOES_ON,
    STEP_PROGRAM_ENDED, /* or the task has */
    STEP_IDLE,
    STEP_MARKER_SEEN,
    STEP_FULL,
    STEP_TIMED_OUT,
};

/* A reply's `ended_by`. */
static const char *const end_names[] = {
    [STEP_IDLE] = "idle",
    [STEP_MARKER_SEEN] = "until",
    [STEP_FULL] = "full",
    [STEP_TIMED_OUT] = "timeout",
};

struct stepper {
    struct task *task;
    struct timeline *timeline;

    struct streams streams;
    struct watch timeout; /* of the step that runs */
    struct watch linger;  /* the guest runs on until then, for a reply that is on its way */
    uint64_t net_bytes;   /* when the guest was last idle, or UINT64_MAX if a helper was not */
};

/* For output that belongs to no step. */
static void announce_output(struct stepper *stepper)
{
    json_auto_t *event = json_pack("{ss}", "event", "output");
    if (streams_take(&stepper->streams, event))
        control_announce(&stepper->task->control, NULL, json_incref(event));
}

/*
 * The broker does not know of a request that is still in the gateway, nor of the end of a response.
 * So the gateway must sleep both before and after the broker's answer.
 */
static bool helpers_are_busy(struct stepper *stepper)
{
    struct network *network = &stepper->task->network;
    if (!stepper->task->loaded.networked)
        return false;

    bool was_awake = helper_is_awake(&network->gateway);
    json_auto_t *status = broker_status(&network->broker, &stepper->timeout);
    if (!status || was_awake || helper_is_awake(&network->gateway))
        return true;

    /* A tunnel may stay open for good, so it does not hold a step up. */
    return json_get_integer(status, "in_flight") > json_get_integer(status, "tunnels");
}

/*
 * Frames may still wait for the guest. So the helpers must also have been idle when the guest last
 * was, and the link must have been silent since.
 */
static bool network_is_quiet(struct stepper *stepper)
{
    if (helpers_are_busy(stepper)) {
        stepper->net_bytes = UINT64_MAX;
        return false;
    }

    const struct outcome *outcome = &stepper->task->monitor.answer.outcome;
    uint64_t before = stepper->net_bytes;
    stepper->net_bytes = outcome->net_sent_bytes + outcome->net_received_bytes;
    return stepper->net_bytes == before;
}

/* `allowed` is the task's time at which the step times out. It sets the watch for that. */
static enum step_end look_for_end(struct stepper *stepper, uint64_t allowed)
{
    if (program_has_ended(stepper->task))
        return STEP_PROGRAM_ENDED;
    if (stepper->streams.marker_seen)
        return stepper->streams.awaits_cell ? STEP_IDLE : STEP_MARKER_SEEN;
    if (streams_are_full(&stepper->streams))
        return STEP_FULL;

    uint64_t used = limits_time_used(&stepper->task->clock);
    if (used >= allowed)
        return STEP_TIMED_OUT;
    stepper->timeout.deadline = loop_now() + MAX(allowed - used, NS_PER_MS);
    return STEP_GOES_ON;
}

/* The guest cannot be done while it has input to take, a marker to print or a reply to come. */
static enum monitor_question choose_how_to_run(const struct stepper *stepper)
{
    const struct streams *streams = &stepper->streams;
    if (!streams_are_fed(streams) || streams->marker.size > 0 || stepper->linger.deadline)
        return MONITOR_RUN;
    return MONITOR_RUN_UNTIL_IDLE;
}

/* The time is the task's, which stands still while a write waits for approval. */
static enum step_end run_guest(struct stepper *stepper, uint64_t timeout_ms)
{
    struct task *task = stepper->task;
    uint64_t allowed = limits_time_used(&task->clock) + timeout_ms * NS_PER_MS;
    enum monitor_question asked = MONITOR_CHECKPOINT; /* which has left the guest paused */

    do {
        /* No reply is due before the first step, so there is no reason to end that one early. */
        if (stepper->timeline->next == 0 && streams_are_full(&stepper->streams))
            announce_output(stepper);

        enum step_end end = look_for_end(stepper, allowed);
        if (end != STEP_GOES_ON)
            return end;

        bool is_idle = asked == MONITOR_RUN_UNTIL_IDLE && task->monitor.heard[MESSAGE_PAUSED];
        if (is_idle && network_is_quiet(stepper))
            return STEP_IDLE;
        if (is_idle)
            stepper->linger.deadline = loop_now() + LINGER_NS;

        enum monitor_question wanted = choose_how_to_run(stepper);
        if (wanted != asked)
            monitor_ask(&task->monitor, wanted, 0, -1);
        asked = wanted;
    } while (life_turn(&task->life));

    return STEP_PROGRAM_ENDED;
}

/* Returns the checkpoint's cost, or NULL if the program or the task has ended. */
static json_t *end_step(struct stepper *stepper)
{
    stepper->timeout.deadline = 0;
    stepper->linger.deadline = 0;

    json_int_t number = stepper->timeline->next++;
    json_auto_t *cost = timeline_ask(stepper->timeline, MONITOR_CHECKPOINT, number, -1);
    limits_pause(&stepper->task->clock, PAUSE_FOR_CLIENT, true);

    if (!stepper->task->monitor.answer.done)
        return NULL;
    return json_incref(cost);
}

/* Runs the program to its first wait for input, and announces it. False if it got no further. */
static bool step_run_first(struct stepper *stepper)
{
    /* A resumed guest is where it was saved: at the end of a step. */
    if (stepper->task->start.for_monitor.start != MONITOR_RESUMES)
        run_guest(stepper, TIMEOUT_MAX_MS);

    json_auto_t *cost = end_step(stepper);
    if (!cost)
        return false;

    json_t *event = json_pack("{ss si}", "event", "ready", "step", 0);
    json_auto_t *output = json_object();
    if (streams_take(&stepper->streams, output))
        json_object_update(event, output);
    control_announce(&stepper->task->control, NULL, event);
    return true;
}

/* A number is seconds, and a string is a duration as in a spec. Returns 0 for a bad one. */
static uint64_t read_timeout_ms(const json_t *request)
{
    const json_t *value = json_object_get(request, "timeout");
    if (!value)
        return TIMEOUT_DEFAULT_MS;

    const char *text = json_get_text(request, "timeout");
    if (!text) {
        double ms = MAX(json_number_value(value) * 1000, 0);
        return (uint64_t)MIN(ms, TIMEOUT_MAX_MS);
    }

    uint64_t ms;
    struct error unused;
    if (!quantity_parse(&in_ms, text, &ms, &unused))
        return 0;
    return MIN(ms, TIMEOUT_MAX_MS);
}

static bool read_marker(const json_t *request, struct buffer *marker)
{
    if (!json_object_get(request, "until") && !json_object_get(request, "until_base64"))
        return true;
    if (!json_get_bytes(request, "until", marker))
        return false;
    return marker->size > 0 && marker->size <= MARKER_MAX;
}

static bool read_request(const json_t *request, struct streams *streams, uint64_t *timeout_ms,
                         struct error *error)
{
    if (!json_get_bytes(request, "input", &streams->input))
        return fail(error, "step needs \"input\", a string, or \"input_base64\"");
    if (!read_marker(request, &streams->marker))
        return fail(error, "\"until\" must be a string of 1 to %d bytes", MARKER_MAX);

    const json_t *uncounted = json_object_get(request, "uncounted");
    if (uncounted && (!json_is_integer(uncounted) || json_integer_value(uncounted) < 0))
        return fail(error, "\"uncounted\" must be a number of bytes");

    *timeout_ms = read_timeout_ms(request);
    if (*timeout_ms == 0)
        return fail(error, "\"timeout\" must be 1 ms or more, as a number of seconds or a string "
                           "like \"500ms\"");
    return true;
}

/* Whether the task's program is an interpreter that runs one of the notebooks. */
static bool cells_are_run_by(const struct table *table)
{
    if (strcmp(table->program, APP_SHELL_PATH) == 0)
        return false;

    for (size_t i = 0; i < table->args.count; i++) {
        const char *argument = table->args.items[i];
        if (!strcmp(argument, APP_PYTHON_CELLS_PATH) || !strcmp(argument, APP_NODE_CELLS_PATH))
            return true;
    }
    return false;
}

/* For a step that has no checkpoint. */
static json_t *describe_last_step(struct task *task)
{
    if (!life_has_ended(&task->life)) {
        struct ending ending = task_guest_ending(task);
        return ending_describe(&ending);
    }

    task_stop_guest(task); /* so that the reply has all of its output */
    return ending_describe(&task->life.ending);
}

/* Serves a `step` request, and returns what control_reply takes. */
static json_t *step_serve(struct stepper *stepper, const json_t *request)
{
    struct task *task = stepper->task;
    if (program_has_ended(task))
        return control_refusal("ended", "the program has ended; roll back to an earlier step");

    uint64_t timeout_ms;
    struct error error;
    if (!read_request(request, &stepper->streams, &timeout_ms, &error)) {
        buffer_free(&stepper->streams.input);
        buffer_free(&stepper->streams.marker);
        return control_refusal("bad_request", "%s", error.text);
    }

    if (cells_are_run_by(&task->loaded.table))
        streams_frame_cell(&stepper->streams);

    json_t *reply = json_pack("{sI}", "step", stepper->timeline->next);
    limits_pause(&task->clock, PAUSE_FOR_CLIENT, false);

    /* A client that fetches a file through stdout keeps it from the `output` limit. */
    uint64_t uncounted = (uint64_t)json_get_integer(request, "uncounted");
    if (uncounted > 0)
        monitor_ask(&task->monitor, MONITOR_LEAVE_UNCOUNTED, uncounted, -1);

    streams_feed(&stepper->streams);
    enum step_end end = run_guest(stepper, timeout_ms);
    json_t *cost = end_step(stepper);
    if (uncounted > 0 && !life_has_ended(&task->life))
        monitor_ask(&task->monitor, MONITOR_LEAVE_UNCOUNTED, 0, -1);

    json_t *how = cost ? json_pack("{ss? so}", "ended_by", end_names[end], "cost", cost)
                       : describe_last_step(task);
    streams_take(&stepper->streams, reply);
    json_object_update_new(reply, how);
    return reply;
}

/* Closes the program's stdin, and lets it run to the task's end, if that has not come. */
static void step_run_last(struct stepper *stepper)
{
    struct task *task = stepper->task;
    limits_pause(&task->clock, PAUSE_FOR_CLIENT, false);
    if (!life_has_ended(&task->life)) {
        streams_close_input(&stepper->streams);
        monitor_ask(&task->monitor, MONITOR_FINISH, 0, -1);
    }

    while (life_turn(&task->life))
        if (streams_are_full(&stepper->streams))
            announce_output(stepper);

    task_stop_guest(task);
    announce_output(stepper);
}

/*
 * What a finished step has written is never lost, and half a step's work is never kept in its
 * place. A client whose calls take several steps marks them as provisional: one of those that is
 * only paused has not finished.
 */
static void note_step(struct task *task, const json_t *request, const json_t *reply)
{
    bool is_paused =
        json_text_is(reply, "ended_by", "timeout") || json_text_is(reply, "ended_by", "full");
    if (is_paused && json_is_true(json_object_get(request, "provisional")))
        return;

    if (!program_has_ended(task)) {
        handover_secure(&task->handover, (uint64_t)json_get_integer(reply, "step"));
    } else if (program_ended_by_itself(task)) {
        task->handover.source = HANDOVER_FROM_STEP_AFTER_CRASH;
        task->handover.keeps_volumes = true;
    }
}

static json_t *op_step(struct control_request *request)
{
    struct stepper *stepper = request->context;
    const json_t *provisional = json_object_get(request->json, "provisional");
    if (provisional && !json_is_boolean(provisional))
        return control_refusal("bad_request", "\"provisional\" must be true or false");

    json_t *reply = step_serve(stepper, request->json);
    if (json_object_get(reply, "step") && !life_has_ended(&stepper->task->life))
        note_step(stepper->task, request->json, reply);
    return reply;
}

static json_t *op_rollback(struct control_request *request)
{
    struct stepper *stepper = request->context;
    json_t *reply = timeline_roll_back(stepper->timeline, request->json, "step");
    if (json_object_get(reply, "step"))
        handover_secure(&stepper->task->handover, (uint64_t)json_get_integer(reply, "step"));
    return reply;
}

static json_t *op_save(struct control_request *request)
{
    struct stepper *stepper = request->context;
    return timeline_save(stepper->timeline, request->json);
}

static const struct control_op ops[] = {
    {"step",
     op_step,
     {"input", "input_base64", "until", "until_base64", "timeout", "provisional", "uncounted"}},
    {"rollback", op_rollback, {"step"}},
    {"save", op_save, {"path", "carry"}},
    {0},
};

/* The program is about to see the end of its input, and what it writes then is wanted too. */
static void prepare_last_run(struct task *task)
{
    if (!program_has_ended(task) || program_ended_by_itself(task))
        task->handover.source = HANDOVER_FROM_STEP_AFTER_CRASH;
    else
        life_end(&task->life, task_guest_ending(task));
}

/* Each reply has the loop look at its client again, so no turn sleeps while requests wait. */
static void serve(struct task *task, const struct control_client *client)
{
    /* A resumed guest holds the work of the steps that came before its save. */
    if (task->start.for_monitor.start == MONITOR_RESUMES)
        handover_secure(&task->handover, 0);

    while (life_turn(&task->life)) {
        if (!task->control.queue && client->input_state == INPUT_FINISHED) {
            prepare_last_run(task);
            return;
        }
        control_serve_queue(&task->control);
    }
}

static void run(struct stepper *stepper, struct error *error)
{
    struct task *task = stepper->task;
    control_add_service(&task->control,
                        (struct control_service){.ops = ops, .context = stepper, .queued = true});
    struct control_client *client = control_add_client(&task->control, STDIN_FILENO, STDOUT_FILENO);
    client->awaits_event = true; /* `ready` is the first line */

    loop_watch(&task->life.loop, &stepper->timeout, -1, 0, NULL, NULL);
    loop_watch(&task->life.loop, &stepper->linger, -1, 0, NULL, NULL);
    if (!streams_open(&stepper->streams, &task->life.loop, error))
        return;
    if (!task_start(task, stepper->streams.guest_ends, error))
        return;

    if (step_run_first(stepper))
        serve(task, client);
    step_run_last(stepper);
}

int steps_run(const struct task_description *description)
{
    struct task task;
    struct timeline timeline = {0};
    struct stepper stepper = {.task = &task, .timeline = &timeline};
    struct error error = {""};

    if (task_begin(&task, description, &error)) {
        timeline_begin(&timeline, &task);
        run(&stepper, &error);
    }
    return task_finish(&task, &error);
}
