/* One step: feeding the guest, seeing when it is done, and its checkpoint. */
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "cli/steps/steps.h"
#include "policy/quantity.h"

#define TIMEOUT_DEFAULT_MS 60000
#define TIMEOUT_MAX_MS     (1ULL << 40)
#define MARKER_MAX         4096
#define LINGER_NS          (10 * NS_PER_MS)

static void enter(struct steps *steps, enum step_phase phase)
{
    steps->phase = phase;
    monitor_ask(&steps->task.monitor,
                phase == STEP_LAST         ? MONITOR_FINISH
                : phase == STEP_WINDS_DOWN ? MONITOR_RUN_UNTIL_IDLE
                                           : MONITOR_RUN,
                0, -1);
}

static bool is_running(const struct steps *steps)
{
    return steps->phase != STEP_NONE && steps->phase < STEP_ENDS;
}

static bool may_end_idle(const struct streams *streams)
{
    return streams_are_fed(streams) && !streams->marker.size;
}

static void announce_output(struct steps *steps)
{
    json_t *event = json_pack("{ss}", "event", "output");
    if (streams_take(&steps->streams, event))
        control_announce(&steps->task, NULL, json_incref(event));
    json_decref(event);
}

static void announce_ready(struct steps *steps)
{
    json_t *event = json_pack("{ss si}", "event", "ready", "step", 0), *output = json_object();
    if (streams_take(&steps->streams, output))
        json_object_update(event, output);
    json_decref(output);
    control_announce(&steps->task, NULL, event);
    steps->number++;
    steps_go_on(steps);
}

/* `ending` is NULL while the program lives. */
static void reply(struct steps *steps, const struct ending *ending)
{
    json_t *fields = json_pack("{sI}", "step", steps->number++);
    streams_take(&steps->streams, fields);
    if (ending) {
        json_object_update_new(fields, result_describe_ending(ending));
    } else {
        json_set_text(fields, "ended_by", steps->ended_by);
        steps_add_cost(steps, fields);
    }
    steps_reply(steps, fields);
}

static void after_checkpoint(struct steps *steps)
{
    struct task *task = &steps->task;
    bool lives = task->monitor.answer.done;
    struct ending ending = result_of_monitor(task);
    steps->phase = STEP_NONE;
    task_pause_clock(task);
    if (steps->number > 0)
        reply(steps, lives ? NULL : &ending);
    else if (lives)
        announce_ready(steps);
    else
        step_run_last(steps);
}

static void end_step(struct steps *steps, const char *ended_by)
{
    steps->phase = STEP_ENDS;
    steps->ended_by = ended_by;
    steps->deadline.deadline = steps->linger.deadline = 0;
    steps_ask(steps, MONITOR_CHECKPOINT, steps->number, -1, after_checkpoint);
}

static void notice_streams(void *context)
{
    struct steps *steps = context;
    const struct streams *streams = &steps->streams;
    if ((steps->phase == STEP_LAST || steps->number == 0) && streams_are_full(streams))
        announce_output(steps);
    else if (is_running(steps) && (streams->marker_seen || streams_are_full(streams)))
        end_step(steps, streams->marker_seen ? "until" : "full");
    else if (steps->phase == STEP_RUNS && may_end_idle(streams))
        enter(steps, STEP_WINDS_DOWN);
}

/*
 * The broker does not know of a request that is still in the gateway, nor of the end of a response.
 * So the link must also have been silent since the guest was last idle, a little while ago.
 */
static void hear_broker(void *context, json_t *status)
{
    struct steps *steps = context;
    const struct outcome *outcome = &steps->task.monitor.outcome;
    if (steps->phase != STEP_ASKS_BROKER)
        return;
    uint64_t net_bytes = outcome->net_sent_bytes + outcome->net_received_bytes;
    if (net_bytes == steps->net_bytes &&
        json_integer_value(json_object_get(status, "in_flight")) <=
            json_integer_value(json_object_get(status, "tunnels"))) {
        end_step(steps, "idle");
        return;
    }
    steps->net_bytes = net_bytes;
    steps->linger.deadline = loop_now() + LINGER_NS;
    enter(steps, STEP_LINGERS);
}

static void stop_lingering(void *context, int events)
{
    (void)events;
    enter(context, STEP_WINDS_DOWN);
}

void step_notice_pause(struct steps *steps)
{
    if (is_running(steps) && steps->task.monitor.outcome.kind != OUTCOME_RUNNING) {
        end_step(steps, NULL);
    } else if (steps->phase == STEP_WINDS_DOWN) {
        steps->phase = STEP_ASKS_BROKER;
        steps_ask_broker(steps, hear_broker);
    }
}

/* The task's clock stands still while a write waits for approval, and so does the step's. */
static void check_deadline(void *context, int events)
{
    (void)events;
    struct steps *steps = context;
    uint64_t used = task_time_used(&steps->task);
    if (used >= steps->time_allowed)
        end_step(steps, "timeout");
    else
        steps->deadline.deadline = loop_now() + MAX(steps->time_allowed - used, NS_PER_MS);
}

void step_prepare(struct steps *steps)
{
    steps->streams.moved = notice_streams;
    steps->streams.context = steps;
    steps->deadline = (struct watch){.ready = check_deadline, .context = steps};
    steps->linger = (struct watch){.ready = stop_lingering, .context = steps};
    loop_add(&steps->task.loop, &steps->deadline);
    loop_add(&steps->task.loop, &steps->linger);
}

/* A number is seconds, and a string is a duration as in a spec. */
static bool read_timeout(const json_t *request, uint64_t *ms)
{
    struct error error;
    const json_t *value = json_object_get(request, "timeout");
    double number = json_number_value(value) * 1000;
    *ms = value ? (uint64_t)MIN(MAX(number, 0), TIMEOUT_MAX_MS) : TIMEOUT_DEFAULT_MS;
    if (json_is_string(value) &&
        !duration_parse(json_get_text(request, "timeout") ?: "", ms, &error))
        return false;
    *ms = MIN(*ms, TIMEOUT_MAX_MS);
    return *ms > 0;
}

/* Returns what is wrong, or NULL. */
static const char *read_request(const json_t *request, struct streams *streams,
                                uint64_t *timeout_ms)
{
    if (!json_get_bytes(request, "input", &streams->input))
        return "step needs \"input\", a string, or \"input_base64\"";
    if ((json_object_get(request, "until") || json_object_get(request, "until_base64")) &&
        (!json_get_bytes(request, "until", &streams->marker) || streams->marker.size == 0 ||
         streams->marker.size > MARKER_MAX))
        return "\"until\" must be a string of 1 to 4096 bytes";
    if (!read_timeout(request, timeout_ms))
        return "\"timeout\" must be 1 ms or more, as a number of seconds or a string like "
               "\"500ms\"";
    return NULL;
}

void step_serve(struct steps *steps)
{
    struct streams *streams = &steps->streams;
    if (steps->task.monitor.outcome.kind != OUTCOME_RUNNING) {
        steps_refuse(steps, "ended", "the program has ended; roll back to an earlier step");
        return;
    }
    uint64_t timeout_ms;
    const char *fault = read_request(steps->queue->request->json, streams, &timeout_ms);
    if (fault) {
        buffer_free(&streams->input);
        buffer_free(&streams->marker);
        steps_refuse(steps, "bad_request", fault);
        return;
    }
    task_resume_clock(&steps->task);
    steps->time_allowed = task_time_used(&steps->task) + timeout_ms * NS_PER_MS;
    steps->deadline.deadline = loop_now() + timeout_ms * NS_PER_MS;
    streams_feed(streams);
    enter(steps, may_end_idle(streams) ? STEP_WINDS_DOWN : STEP_RUNS);
}

void step_run_first(struct steps *steps)
{
    if (steps->task.checkpoints.start == MONITOR_RESUMES)
        end_step(steps, NULL);
    else
        enter(steps, STEP_WINDS_DOWN);
}

void step_run_last(struct steps *steps)
{
    task_resume_clock(&steps->task);
    close(steps->streams.feed.fd);
    enter(steps, STEP_LAST);
}

void step_finish(struct steps *steps)
{
    if (steps->number > 0 && steps->phase != STEP_NONE && steps->phase != STEP_LAST)
        reply(steps, &steps->task.ending);
    else
        announce_output(steps);
    steps->phase = STEP_NONE;
    steps->deadline.deadline = steps->linger.deadline = 0;
}
