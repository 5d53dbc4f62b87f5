#include "launcher/apply/courier.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/json.h"

static bool refuse_reply(struct error *error)
{
    return fail(error, COURIER_NAME " broke its protocol");
}

/* Takes the reference to the order. */
static bool give_order(const struct courier *courier, json_t *order, int file, struct error *error)
{
    if (!json_send(courier->channel, order, file))
        return fail(error, COURIER_NAME " has ended");
    return true;
}

/* Returns a new object, or NULL. */
static json_t *take_reply(const struct courier *courier, struct error *error)
{
    json_auto_t *reply = json_receive(courier->channel, NULL);
    if (!reply)
        return fail_null(error, COURIER_NAME " has ended");

    CLEANUP(buffer_free) struct buffer problem = {0};
    if (json_get_bytes(reply, "error", &problem))
        return fail_null(error, "%s", problem.data ?: "");
    return json_incref(reply);
}

static json_t *ask(const struct courier *courier, json_t *order, int file, struct error *error)
{
    if (!give_order(courier, order, file, error))
        return NULL;
    return take_reply(courier, error);
}

static json_t *order_for(const char *type, size_t index)
{
    return json_pack("{ss sI}", "type", type, "index", (json_int_t)index);
}

static bool spawn(struct courier *courier, struct error *error)
{
    int ends[2];
    if (!channel_pair(ends))
        return fail_errno(error, "cannot make a socket for " COURIER_NAME);
    CLEANUP(close_fd) int far_end = ends[1];
    courier->channel = ends[0];

    const char *argv[] = {COURIER_NAME, NULL};
    const int fds[] = {-1, STDOUT_FILENO, STDERR_FILENO, [COURIER_FD_LAUNCHER] = far_end};
    const struct spawn spawn = {.argv = argv, .fds = fds, .fd_count = ARRAY_COUNT(fds)};
    return process_spawn(&courier->process, &spawn, error);
}

/* The courier gets a copy, so the bytes that it reads are the bytes that have this digest. */
static int copy_plan(const char *path, struct digest *digest)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_path(path, &text, PLAN_SIZE_MAX))
        return -1;

    *digest = sha256_of(text.data, text.size);
    return memory_file("plan", text.data, text.size);
}

static bool read_header(struct courier *courier, const char *path, struct error *error)
{
    CLEANUP(close_fd) int copy = copy_plan(path, &courier->digest);
    if (copy < 0)
        return fail_errno(error, "cannot read it");

    json_t *order = json_pack("{ss si}", "type", "read", "version", COURIER_VERSION);
    json_auto_t *reply = ask(courier, order, copy, error);
    if (!reply)
        return false;

    const char *task = json_get_text(reply, "task");
    json_int_t count = json_get_integer(reply, "count");
    if (!plan_is_task_id(task) || count < 0 || count > PLAN_WRITES_MAX)
        return refuse_reply(error);
    if (!digest_parse(json_get_text(reply, "image") ?: "", &courier->image))
        return refuse_reply(error);

    memcpy(courier->task, task, sizeof courier->task);
    courier->exit = json_get_integer(reply, "exit");
    courier->write_count = (size_t)count;
    return true;
}

static bool read_write(struct courier *courier, size_t index, struct error *error)
{
    json_auto_t *reply = ask(courier, order_for("name", index), -1, error);
    if (!reply)
        return false;

    json_int_t id = json_get_integer(reply, "id");
    unsigned previous = index > 0 ? courier->writes[index - 1].id : 0;
    const char *grant = json_get_text(reply, "grant");
    const char *digest = json_get_text(reply, "digest");
    if (id <= previous || id > PLAN_WRITES_MAX || !grant || !digest)
        return refuse_reply(error);

    /* These two are only compared with what the broker reports. */
    struct planned_write *write = &courier->writes[index];
    snprintf(write->grant, sizeof write->grant, "%s", grant);
    snprintf(write->digest.text, sizeof write->digest.text, "%s", digest);
    write->index = index;
    write->id = (unsigned)id;
    return true;
}

bool courier_start(struct courier *courier, const char *plan_path, struct error *error)
{
    if (!spawn(courier, error))
        return false;
    if (!read_header(courier, plan_path, error))
        return fail(error, "the plan %s: %s", plan_path, error->text);

    courier->writes = xcalloc(courier->write_count + 1, sizeof *courier->writes);
    for (size_t i = 0; i < courier->write_count; i++) {
        if (!read_write(courier, i, error))
            return false;
    }
    return true;
}

void courier_stop(struct courier *courier)
{
    if (courier->process.pid)
        close(courier->channel);
    process_kill(&courier->process);
    free(courier->writes);
    *courier = (struct courier){0};
}

bool courier_show(const struct courier *courier, const struct planned_write *write,
                  struct error *error)
{
    json_auto_t *reply = ask(courier, order_for("show", write->index), -1, error);

    return reply != NULL;
}

/* The broker needs the loop for its log and its approvals, so this wait must not block. */
static bool await_reply(const struct courier *courier, struct life *life)
{
    struct watch watch;

    loop_watch(&life->loop, &watch, courier->channel, POLLIN, NULL, NULL);
    while (!watch.happened) {
        if (!life_turn(life))
            break;
    }
    loop_remove(&life->loop, &watch);
    return watch.happened != 0;
}

static bool read_mark(const json_t *reply, struct mark *mark, struct error *error)
{
    json_int_t outcome = json_get_integer(reply, "outcome");
    json_int_t status = json_get_integer(reply, "status");

    if (outcome == WRITE_UNSENT || outcome == WRITE_UNKNOWN)
        *mark = (struct mark){.outcome = (enum write_outcome)outcome};
    else if (outcome == WRITE_APPLIED && status >= 200 && status <= 299)
        *mark = (struct mark){WRITE_APPLIED, (unsigned)status};
    else if (outcome == WRITE_FAILED && status >= 100 && status <= 999)
        *mark = (struct mark){WRITE_FAILED, (unsigned)status};
    else
        return refuse_reply(error);
    return true;
}

struct mark courier_send(const struct courier *courier, const struct planned_write *write,
                         const struct grant *grant, int exchanges, struct life *life,
                         struct buffer *reason)
{
    struct mark mark = {.outcome = WRITE_UNKNOWN};
    struct error error;

    json_t *order = order_for("send", write->index);
    if (grant && grant->graphql)
        json_set_text(order, "graphql", grant->graphql);
    if (!give_order(courier, order, exchanges, &error)) {
        life_fail(life, &error);
        return mark;
    }
    if (!await_reply(courier, life))
        return mark;

    json_auto_t *reply = take_reply(courier, &error);
    if (!reply || !read_mark(reply, &mark, &error))
        life_fail(life, &error);
    json_get_bytes(reply, "text", reason);
    return mark;
}
