#include "clients/mcp/shell/box.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "clients/c/cordon.h"

#define READ_SIZE      (256 * KIB)
#define START_MS       (600 * 1000) /* it may have to pack large inputs */
#define ANSWER_SECONDS 20

/* Of each of a command's streams. Past it, the start and the last half are kept. */
#define OUTPUT_KEPT_MAX  (8 * MIB)
#define OUTPUT_HEAD_SIZE (16 * KIB)

#define MEND_ADVICE "A rollback mends that; checkpoint 0 is the start"

/* What the shell says. */

static struct exchange *new_exchange(struct box *box, enum shell_type type)
{
    for (size_t i = 0; i < BOX_EXCHANGES_MAX; i++) {
        struct exchange *exchange = &box->exchanges[i];
        if (exchange->state == EXCHANGE_FREE) {
            *exchange = (struct exchange){.state = EXCHANGE_ASKED, .type = type};
            return exchange;
        }
    }
    return NULL;
}

static void drop_middle(struct exchange *exchange, struct buffer *stream)
{
    size_t tail = OUTPUT_KEPT_MAX / 2;
    size_t dropped = stream->size - OUTPUT_HEAD_SIZE - tail;
    memmove(stream->data + OUTPUT_HEAD_SIZE, stream->data + stream->size - tail, tail + 1);
    stream->size -= dropped;
    exchange->dropped += dropped;
}

static void append_entry(struct buffer *out, const struct shell_event *event)
{
    text_escape(out, event->name, strlen(event->name));
    if (S_ISDIR(event->entry.mode)) {
        buffer_append_text(out, "/");
    } else if (S_ISLNK(event->entry.mode)) {
        buffer_append_text(out, " -> ");
        text_escape(out, event->target, strlen(event->target));
    } else {
        buffer_printf(out, "\t%" PRIu64, event->entry.size);
    }
    buffer_append_text(out, "\n");
}

static void take_output(struct box *box, struct exchange *exchange, const struct shell_event *event)
{
    bool is_errors = event->type == SHELL_DATA && event->detail == SHELL_STDERR;
    struct buffer *stream = is_errors ? &exchange->err : &exchange->out;
    if (event->type == SHELL_ENTRY)
        append_entry(stream, event);
    else
        buffer_append(stream, event->bytes, event->size);
    exchange->received += event->size;

    /* cordon does not count what comes through the shell as output, so each command is held here.
     */
    bool has_too_much = stream->size > BOX_KEPT_MAX;
    if (exchange->type == SHELL_RUN) {
        has_too_much = exchange->received > box->sandbox.profile->table.limits.output;
        if (stream->size > OUTPUT_KEPT_MAX)
            drop_middle(exchange, stream);
    }
    if (has_too_much) {
        shell_close(&box->link, exchange->channel);
        exchange->state = EXCHANGE_CUT_OFF;
    }
}

/* A command that was running at a checkpoint is a job again after a rollback. */
static void adopt_command(struct box *box, uint32_t channel)
{
    struct exchange *exchange = new_exchange(box, SHELL_RUN);
    if (!exchange) {
        shell_close(&box->link, channel);
        return;
    }
    exchange->channel = channel;
    shell_set_context(&box->link, channel, exchange);
}

static void take_event(struct box *box, const struct shell_event *event)
{
    struct exchange *exchange = event->context;
    if (event->type == SHELL_LISTED)
        adopt_command(box, event->channel);
    if (event->type == SHELL_FREEZE && !box->stays_frozen)
        shell_greet(&box->link, false); /* the call that asked for it has given up */
    if (!exchange)
        return;

    if (event->type == SHELL_OPENED) {
        exchange->state = EXCHANGE_OPEN;
    } else if (event->type == SHELL_DATA || event->type == SHELL_ENTRY) {
        take_output(box, exchange, event);
    } else if (event->type == SHELL_END) {
        exchange->state = EXCHANGE_ENDED;
        exchange->error = (int)event->detail;
        exchange->status = (int)event->value;
    }
}

/* Moving the bytes. */

static void pass_input_on(struct box *box, struct exchange *exchange)
{
    struct buffer *input = &exchange->input;
    buffer_consume(input, shell_write(&box->link, exchange->channel, input->data, input->size));
    if (input->size == 0 && exchange->ends_input) {
        shell_end_input(&box->link, exchange->channel);
        exchange->ends_input = false;
    }
}

static void send_to_shell(struct box *box)
{
    for (size_t i = 0; i < BOX_EXCHANGES_MAX; i++) {
        struct exchange *exchange = &box->exchanges[i];
        if (exchange->state == EXCHANGE_ASKED || exchange->state == EXCHANGE_OPEN)
            pass_input_on(box, exchange);
    }

    struct buffer *out = &box->link.out;
    if (out->size == 0)
        return;
    ssize_t written = cordon_write(box->sandbox.task, out->data, out->size, 0);
    if (written > 0)
        buffer_consume(out, (size_t)written);
    else if (written != -ETIMEDOUT)
        buffer_free(out); /* the task is ending, as its control socket will show */
}

static void receive_from_shell(struct box *box)
{
    static char bytes[READ_SIZE];
    ssize_t size = cordon_read(box->sandbox.task, CORDON_STDOUT, bytes, sizeof bytes, 0);
    if (size <= 0)
        return;

    struct shell_event event;
    shell_receive(&box->link, bytes, (size_t)size);
    while (shell_next(&box->link, &event))
        take_event(box, &event);
}

static size_t watch_task(void *context, struct pollfd *watches)
{
    struct box *box = context;
    const struct cordon_task *task = box->sandbox.task;
    if (!task)
        return 0;

    send_to_shell(box);
    watches[0] = (struct pollfd){.fd = cordon_fd(task, CORDON_CONTROL), .events = POLLIN};
    watches[1] = (struct pollfd){.fd = cordon_fd(task, CORDON_STDOUT), .events = POLLIN};
    watches[2] = (struct pollfd){.fd = cordon_fd(task, CORDON_STDIN), .events = POLLOUT};
    return box->link.out.size > 0 ? 3 : 2;
}

/* The control socket comes second, so that a command's denials are known when its end is. */
static void serve_task(void *context)
{
    struct box *box = context;
    if (!box->sandbox.task)
        return;
    receive_from_shell(box);
    sandbox_take_lines(&box->sandbox);
}

void box_open(struct box *box, const struct profile *profile, struct server *server)
{
    *box = (struct box){.checkpoints = json_pack("[n]")};
    sandbox_open(&box->sandbox, profile, server);
    server->side = (struct server_side){watch_task, serve_task, box};
}

/* Waiting. */

static bool check_shell(const struct box *box, struct error *error)
{
    const struct sandbox *sandbox = &box->sandbox;
    if (!sandbox->task && sandbox->is_final)
        return fail(error, "The sandbox has ended: %s. Only the operator can start another",
                    sandbox->ending.text);
    if (!sandbox->task)
        return fail(error,
                    "The sandbox has ended: %s. Its jobs and checkpoints are lost, and the next "
                    "call starts afresh",
                    sandbox->ending.text);
    if (sandbox->is_halted)
        return fail(error, "The sandbox has halted: %s. " MEND_ADVICE, sandbox->ending.text);
    if (box->link.state == SHELL_STATE_BROKEN)
        return fail(error, "The sandbox's shell is broken: %s. " MEND_ADVICE, box->link.fault);
    return true;
}

/* Waits once, and takes the time off *left_ns. */
static enum waited wait_a_little(struct box *box, uint64_t *left_ns, struct error *error)
{
    struct server *server = box->sandbox.server;
    if (!check_shell(box, error))
        return WAITED_IN_VAIN;
    if ((server->cancelled || server->stopped) && !box->ignores_cancel) {
        sandbox_deny_held(&box->sandbox);
        error_set(error, false, "The call was cancelled");
        return WAITED_IN_VAIN;
    }
    if (*left_ns == 0)
        return WAITED_TOO_LONG;

    bool counts = box->sandbox.held_count == 0;
    uint64_t before = clock_ns(CLOCK_MONOTONIC);
    server_wait_briefly(server, counts ? *left_ns : UINT64_MAX);
    if (counts)
        *left_ns -= MIN(clock_ns(CLOCK_MONOTONIC) - before, *left_ns);
    return WAITED_ENOUGH;
}

enum waited box_await(struct box *box, const struct exchange *exchange, enum exchange_state state,
                      double seconds, struct error *error)
{
    uint64_t left_ns = (uint64_t)(seconds * NS_PER_SECOND);
    enum waited waited = WAITED_ENOUGH;
    while (exchange->state < state && waited == WAITED_ENOUGH)
        waited = wait_a_little(box, &left_ns, error);
    return waited;
}

static bool is_answer(enum waited waited, struct error *error)
{
    if (waited == WAITED_TOO_LONG)
        return fail(error,
                    "The sandbox's shell has not answered for %d s. Something in the sandbox may "
                    "have stopped or starved it. " MEND_ADVICE,
                    ANSWER_SECONDS);
    return waited == WAITED_ENOUGH;
}

bool box_await_soon(struct box *box, const struct exchange *exchange, enum exchange_state state,
                    struct error *error)
{
    return is_answer(box_await(box, exchange, state, ANSWER_SECONDS, error), error);
}

static bool await_link(struct box *box, enum shell_state state, struct error *error)
{
    uint64_t left_ns = ANSWER_SECONDS * NS_PER_SECOND;
    enum waited waited = WAITED_ENOUGH;
    while (box->link.state != state && waited == WAITED_ENOUGH)
        waited = wait_a_little(box, &left_ns, error);
    return is_answer(waited, error);
}

/* Exchanges. */

struct exchange *box_ask(struct box *box, struct shell_request request, struct error *error)
{
    struct exchange *exchange = new_exchange(box, request.type);
    if (!exchange) {
        error_set(error, false, "There are too many jobs. Read or end some with `job`");
        return NULL;
    }

    request.context = exchange;
    exchange->channel = shell_open(&box->link, &request);
    if (!exchange->channel) {
        exchange->state = EXCHANGE_FREE;
        error_set(error, false, "A command or a path may have 1 MiB");
        return NULL;
    }
    return exchange;
}

void box_forget(struct box *box, struct exchange *exchange)
{
    shell_close(&box->link, exchange->channel);
    buffer_free(&exchange->input);
    buffer_free(&exchange->out);
    buffer_free(&exchange->err);
    *exchange = (struct exchange){0};
}

/* Checkpoints. */

/* Takes the reference to the request, and returns the reply if it is a success. */
static json_t *ask_cordon(struct box *box, json_t *request, struct error *error)
{
    bool is_rollback = json_text_is(request, "op", "rollback");
    json_auto_t *reply = sandbox_ask(&box->sandbox, request);
    bool is_done = json_is_true(json_object_get(reply, "ok"));
    if (is_done && is_rollback)
        box->sandbox.is_halted = false;

    /* Lines that came behind the reply are in libcordon's buffer, where poll cannot see them. */
    sandbox_take_lines(&box->sandbox);
    if (is_done)
        return json_incref(reply);

    const char *message = json_get_text(json_object_get(reply, "error"), "message");
    if (check_shell(box, error))
        error_set(error, false, "That was refused: %s", message ?: "no reason was given");
    return NULL;
}

/* The shell must be frozen, so that it comes back between two frames. Returns cordon's number. */
static json_t *take_checkpoint(struct box *box, struct error *error)
{
    json_auto_t *reply = ask_cordon(box, json_pack("{ss}", "op", "checkpoint"), error);
    return json_incref(json_object_get(reply, "checkpoint"));
}

static void forget_all(struct box *box)
{
    for (size_t i = 0; i < BOX_EXCHANGES_MAX; i++)
        box_forget(box, &box->exchanges[i]);
}

bool box_start(struct box *box, struct error *error)
{
    if (box->sandbox.task && !json_is_null(json_array_get(box->checkpoints, 0)))
        return true;

    forget_all(box);
    buffer_free(&box->link.out);
    for (size_t i = 0; i < json_array_size(box->checkpoints); i++)
        json_array_set_new(box->checkpoints, i, json_null());
    if (!sandbox_start(&box->sandbox, START_MS, error))
        return false;

    /* A new shell is frozen. If there is no memory for this checkpoint, the rest still works. */
    box->link.state = SHELL_STATE_FROZEN;
    json_t *start = take_checkpoint(box, error);
    json_array_set_new(box->checkpoints, 0, start ?: json_false());
    shell_greet(&box->link, true);
    return true;
}

bool box_prepare(struct box *box, struct error *error)
{
    if (!box_start(box, error))
        return false;
    if (!await_link(box, SHELL_STATE_RUNNING, error))
        return false;
    return check_shell(box, error);
}

bool box_checkpoint(struct box *box, size_t *number, struct error *error)
{
    box->stays_frozen = true;
    shell_freeze(&box->link);
    json_t *taken = NULL;
    if (await_link(box, SHELL_STATE_FROZEN, error))
        taken = take_checkpoint(box, error);

    box->stays_frozen = false;
    if (box->link.state == SHELL_STATE_FROZEN)
        shell_greet(&box->link, false);
    if (!taken)
        return false;

    *number = json_array_size(box->checkpoints);
    json_array_append_new(box->checkpoints, taken);
    return true;
}

static json_t *make_request(const struct box *box, const char *op, size_t number,
                            struct error *error)
{
    json_t *checkpoint = json_array_get(box->checkpoints, number);
    if (json_is_integer(checkpoint))
        return json_pack("{ss sO}", "op", op, "checkpoint", checkpoint);

    error_set(error, false, "There is no checkpoint %zu", number);
    return NULL;
}

bool box_release(struct box *box, size_t number, struct error *error)
{
    json_t *request = make_request(box, "release", number, error);
    if (!request)
        return false;

    json_auto_t *reply = ask_cordon(box, request, error);
    if (!reply)
        return false;
    json_array_set_new(box->checkpoints, number, json_null());
    return true;
}

json_t *box_roll_back(struct box *box, size_t number, struct error *error)
{
    json_t *request = make_request(box, "rollback", number, error);
    if (!request)
        return NULL;

    /* Nothing may be written to the task while it is rolled back. A broken link sends nothing. */
    box->link.state = SHELL_STATE_BROKEN;
    box->link.fault = "a rollback has failed";
    buffer_free(&box->link.out);
    json_auto_t *reply = ask_cordon(box, request, error);
    if (!reply)
        return NULL;

    forget_all(box);
    shell_greet(&box->link, true);
    if (!await_link(box, SHELL_STATE_RUNNING, error))
        return NULL;
    return json_incref(json_object_get(reply, "committed"));
}
