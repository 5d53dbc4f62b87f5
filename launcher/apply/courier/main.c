/* cordon-courier: reads a plan and servers' answers for `cordon apply` (launcher/apply/protocol.h).
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/jail.h"
#include "base/json.h"
#include "launcher/apply/courier/plan.h"
#include "launcher/apply/courier/send.h"
#include "launcher/approvals/prompt_text.h"

#define COLUMNS    100
#define REASON_MAX KIB

/* A plan of the largest size needs far less. JSON made to be costly may not, and is refused. */
#define ADDRESS_SPACE_MAX (4 * GIB)

static const struct jail_rule rules[] = {
    JAIL_ALLOW(read),                       /* the plan */
    JAIL_ALLOW_IF(write, 0, STDOUT_FILENO), /* showing it */
    JAIL_ALLOW(sendmsg),                    /* channels, whose peers are fixed */
    JAIL_ALLOW(recvmsg),                    /* the same */
    JAIL_ALLOW(shutdown),                   /* the same */
    JAIL_ALLOW(ppoll),                      /* the same */
    JAIL_ALLOW(poll),                       /* write_all, on a stdout that does not block */
    /* Channels. A pair for datagrams could be aimed at any socket of the host's. */
    JAIL_ALLOW_IF(socketpair, 1, SOCK_SEQPACKET | SOCK_NONBLOCK),
};

/* Each of these returns the reply to an order, or NULL with an error. */

static json_t *read_plan(struct plan *plan, const json_t *order, int file, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (json_get_integer(order, "version") != COURIER_VERSION)
        return fail_null(error, COURIER_NAME " is of another version than cordon");
    if (!read_to_end(file, &text, PLAN_SIZE_MAX))
        return fail_null_errno(error, "cannot read it");
    if (!plan_parse(text.data, text.size, plan, error))
        return NULL;

    return json_pack("{ss ss sI sI}", "image", digest_format(&plan->image).text, "task", plan->task,
                     "exit", plan->exit, "count", (json_int_t)json_array_size(plan->writes));
}

static json_t *name_write(const json_t *write)
{
    return json_pack("{sI ss ss}", "id", plan_write_id(write), "grant",
                     json_get_text(write, "grant"), "digest", json_get_text(write, "digest"));
}

static json_t *show_write(const json_t *write, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    prompt_text_write(&text, write, COLUMNS, true);
    if (!write_all(STDOUT_FILENO, text.data, text.size))
        return fail_null_errno(error, "cannot show the plan");
    return json_object();
}

static json_t *deliver_write(const json_t *write, const json_t *order, int exchanges)
{
    struct send_result result = send_write(exchanges, write, json_get_text(order, "graphql"));
    json_t *reply = json_pack("{si si}", "outcome", result.outcome, "status", result.status);

    if (result.reason.size)
        json_set_bytes(reply, "text", result.reason.data, MIN(result.reason.size, REASON_MAX));
    buffer_free(&result.reason);
    return reply;
}

static json_t *obey(struct plan *plan, const json_t *order, int file, struct error *error)
{
    if (json_text_is(order, "type", "read"))
        return read_plan(plan, order, file, error);

    const json_t *write = json_array_get(plan->writes, (size_t)json_get_integer(order, "index"));
    if (write && json_text_is(order, "type", "name"))
        return name_write(write);
    if (write && json_text_is(order, "type", "show"))
        return show_write(write, error);
    if (write && json_text_is(order, "type", "send"))
        return deliver_write(write, order, file);

    return fail_null(error, COURIER_NAME " was given an order that it does not know");
}

/* False once the launcher has gone. */
static bool serve_order(struct plan *plan)
{
    CLEANUP(close_fd) int file = -1;
    json_auto_t *order = json_receive(COURIER_FD_LAUNCHER, &file);
    if (!order)
        return false;

    struct error error;
    json_t *reply = obey(plan, order, file, &error);
    if (!reply) {
        reply = json_object();
        json_set_text(reply, "error", error.text);
    }
    return json_send(COURIER_FD_LAUNCHER, reply, -1);
}

int main(void)
{
    const struct rlimit address_space = {ADDRESS_SPACE_MAX, ADDRESS_SPACE_MAX};
    setrlimit(RLIMIT_AS, &address_space);
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* which opens a file */

    /* Ctrl-C is the launcher's to act on, and it must still hear how a write has ended. */
    signal(SIGINT, SIG_IGN);

    /* No byte of the plan has been read before this. */
    struct error error;
    if (!jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }

    struct plan plan = {0};
    while (serve_order(&plan))
        continue;
    return EXIT_SUCCESS;
}
