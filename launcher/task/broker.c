#include "launcher/task/broker.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"

struct broker_call {
    struct broker_call *next;
    json_int_t number;
    broker_reply_handler *done; /* NULL once its caller has hung up */
    void *context;
};

bool broker_tell(struct broker_link *broker, json_t *message)
{
    return helper_tell(&broker->helper, message, -1);
}

void broker_call(struct broker_link *broker, json_t *message, broker_reply_handler *done,
                 void *context)
{
    struct broker_call *call = xcalloc(1, sizeof *call);
    call->number = ++broker->last_call;
    call->done = done;
    call->context = context;
    call->next = broker->calls;
    broker->calls = call;

    json_set_integer(message, "req", (uint64_t)call->number);
    broker_tell(broker, message);
}

void broker_hang_up(struct broker_link *broker, const void *context)
{
    for (struct broker_call *call = broker->calls; call; call = call->next)
        if (call->context == context)
            call->done = NULL;
}

/* The call leaves the list first, because its handler may make another. */
static void finish_call(struct broker_call **link, json_t *reply)
{
    struct broker_call *call = *link;
    *link = call->next;
    if (call->done)
        call->done(call->context, reply);
    free(call);
}

bool broker_take_reply(struct broker_link *broker, json_t *reply)
{
    json_int_t number = json_get_integer(reply, "req");
    struct broker_call **link = &broker->calls;
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    if (!*link)
        return false;

    json_object_del(reply, "req");
    finish_call(link, reply);
    return true;
}

void broker_fail_calls(struct broker_link *broker)
{
    while (broker->calls) {
        json_auto_t *reply = json_pack("{ss}", "error", "the task has ended");
        finish_call(&broker->calls, reply);
    }
}

static void keep_reply(void *context, json_t *reply)
{
    json_t **kept = context;
    *kept = json_incref(reply);
}

static json_t *await_status(struct broker_link *broker, const struct watch *patience,
                            bool outlasts_task)
{
    struct life *life = broker->helper.life;
    if (!helper_is_up(&broker->helper))
        return NULL;

    json_t *reply = NULL;
    broker_call(broker, json_pack("{ss}", "type", "status"), keep_reply, &reply);
    while (!reply && helper_is_up(&broker->helper)) {
        if (life_has_ended(life) && !outlasts_task)
            break;
        if (patience && !patience->deadline)
            break;
        loop_turn(&life->loop);
    }

    broker_hang_up(broker, &reply);
    return reply;
}

json_t *broker_status(struct broker_link *broker, const struct watch *patience)
{
    return await_status(broker, patience, false);
}

json_t *broker_last_status(struct broker_link *broker, const struct watch *patience)
{
    return await_status(broker, patience, true);
}
