#include "cli/task/network.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/task/task.h"
#include "net/launcher_protocol.h"
#include "policy/host.h"
#include "policy/keys.h"

#define SEND_SECONDS 5
#define START_NS     (60 * NS_PER_SECOND)
#define DRAIN_NS     NS_PER_SECOND

struct network_call {
    struct network_call *next;
    json_int_t number;
    void (*done)(void *context, json_t *reply);
    void *context;
};

static void stop_helper(struct network_helper *helper)
{
    if (helper->process.pid)
        helper->task->network.cpu_ns += cpu_used_by(helper->process.pid);
    process_kill(&helper->process);
    helper->channel.events = 0;
}

static bool lose_helper(struct network_helper *helper, const char *what)
{
    error_set(&helper->task->error, false, "%s %s", helper->name, what);
    task_fail(helper->task);
    stop_helper(helper);
    return false;
}

static bool tell(struct network_helper *helper, json_t *message, int fd)
{
    return json_send(helper->channel.fd, message, fd) ||
           lose_helper(helper, errno == EPIPE ? "has ended" : "does not take a message");
}

bool network_tell(struct task *task, json_t *message)
{
    return tell(&task->network.broker, message, -1);
}

void network_call(struct task *task, json_t *message, void (*done)(void *context, json_t *reply),
                  void *context)
{
    struct network *network = &task->network;
    struct network_call *call = xcalloc(1, sizeof *call);
    *call = (struct network_call){network->calls, ++network->last_call, done, context};
    network->calls = call;
    json_object_set_new(message, "req", json_integer(call->number));
    network_tell(task, message);
}

static bool finish_call(struct network *network, json_int_t number, json_t *reply)
{
    struct network_call **link = &network->calls;
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    struct network_call *call = *link;
    if (!call)
        return false;
    *link = call->next;
    json_object_del(reply, "req");
    call->done(call->context, reply);
    free(call);
    return true;
}

/* The broker sends nothing upstream until it hears that the record is in the log. */
static bool take_record(struct task *task, json_t *message)
{
    const char *event = json_get_text(message, "event");
    const char *notice = json_get_text(message, "notice");
    json_t *record = json_object_get(message, "record");
    json_t *id = json_object_get(message, "id");
    if (!event || !id || !json_is_object(record) || !strcmp(event, "start") ||
        !strcmp(event, "end"))
        return false;
    if (!log_record(task, event, json_incref(record),
                    json_is_true(json_object_get(message, "sync")))) {
        stop_helper(&task->network.broker);
        return true;
    }
    if (notice)
        log_notice(task, notice);
    if (task->network.observe)
        task->network.observe(task, event, record);
    network_tell(task, json_pack("{ss sO}", "type", "logged", "id", id));
    return true;
}

static bool take_from_broker(struct task *task, const char *type, json_t *message, int fd)
{
    json_int_t id = json_integer_value(json_object_get(message, "id"));
    json_int_t call = json_integer_value(json_object_get(message, "req"));
    if (strcmp(type, "log") == 0)
        return take_record(task, message);
    if (strcmp(type, "reply") == 0)
        return finish_call(&task->network, call, message);
    if (strcmp(type, "approval") == 0)
        return approvals_add(task, message, fd);
    if (strcmp(type, "cancel") == 0)
        approvals_cancel(task, id);
    else if (strcmp(type, "ready") == 0)
        task->network.broker.ready = true;
    else
        return false;
    return true;
}

/* The gateway says one thing, before it has read a byte of the guest's. */
static bool take_from_gateway(struct network *network, const char *type, const json_t *message)
{
    const char *ca = json_get_text(message, "ca");
    if (network->gateway.ready || strcmp(type, "ready") != 0 || !ca)
        return false;
    network->ca = xstrdup(ca);
    network->gateway.ready = true;
    return true;
}

static void hear_helper(void *context, int events)
{
    struct network_helper *helper = context;
    struct task *task = helper->task;
    if (!events) {
        if (!helper->ready)
            lose_helper(helper, "did not start");
        return;
    }
    int fd = -1;
    bool is_broker = helper == &task->network.broker;
    json_t *message = json_receive(helper->channel.fd, is_broker ? &fd : NULL);
    const char *type = json_get_text(message, "type");
    if (!message && errno == EPIPE)
        lose_helper(helper, "has ended");
    else if (!type || !(is_broker ? take_from_broker(task, type, message, fd)
                                  : take_from_gateway(&task->network, type, message)))
        lose_helper(helper, "broke its protocol");
    if (fd >= 0)
        close(fd);
    json_decref(message);
}

/* Closes the helper's ends of its links, and `frames` is -1 for the broker. */
static bool start_helper(struct task *task, struct network_helper *helper, const char *name,
                         int exchanges, int frames)
{
    int ends[2];
    if (!channel_pair(ends) ||
        setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){SEND_SECONDS, 0},
                   sizeof(struct timeval)) != 0)
        return fail_errno(&task->error, "cannot make a socket for %s", name);
    char *path = process_find_helper(name, &task->error);
    int fds[] = {-1,
                 -1,
                 STDERR_FILENO,
                 [NET_FD_LAUNCHER] = ends[1],
                 [NET_FD_EXCHANGES] = exchanges,
                 [NET_FD_FRAMES] = frames};
    struct spawn spawn = {path, (const char *[]){name, NULL}, fds, ARRAY_COUNT(fds) - (frames < 0),
                          NULL};
    bool started = path && process_spawn(&helper->process, &spawn, &task->error);
    free(path);
    for (size_t i = NET_FD_LAUNCHER; i < spawn.fd_count; i++)
        close(fds[i]);
    if (!started)
        return false;
    helper->task = task;
    helper->name = name;
    helper->channel = (struct watch){ends[0], POLLIN, loop_now() + START_NS, hear_helper, helper};
    loop_add(&task->loop, &helper->channel);
    return true;
}

static void set_key(json_t *message, const char *name, const uint8_t bytes[32])
{
    char hex[2 * 32 + 1];
    text_hex(hex, bytes, 32);
    json_set_text(message, name, hex);
}

static bool start_gateway(struct task *task)
{
    struct network *network = &task->network;
    int frames[2];
    if (!network->has_seed && getrandom(network->seed, sizeof network->seed, 0) < 0)
        return fail_errno(&task->error, "cannot get random bytes");
    if (!channel_pair(frames))
        return fail_errno(&task->error, "cannot make the guest's link");
    network->has_seed = true;
    network->frames = frames[0];
    if (!start_helper(task, &network->gateway, NET_GATEWAY_NAME, network->exchanges, frames[1]))
        return false;

    json_t *hosts = json_array();
    for (size_t i = 0; i < task->table.grant_count; i++) {
        const struct grant *grant = &task->table.grants[i];
        struct endpoint endpoint;
        if (task_has_network_grant(task, grant) &&
            endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &endpoint, &task->error))
            json_array_append_new(hosts, json_string(endpoint.host));
    }
    json_t *message =
        json_pack("{ss si so}", "type", "start", "version", NET_PROTOCOL_VERSION, "hosts", hosts);
    set_key(message, "seed", network->seed);
    return tell(&network->gateway, message, -1);
}

static bool add_identity_key(struct task *task, json_t *message)
{
    bool needed = false;
    for (size_t i = 0; i < task->table.grant_count; i++) {
        const struct grant *grant = &task->table.grants[i];
        needed |=
            task_has_network_grant(task, grant) && grant->credential.kind == CREDENTIAL_IDENTITY;
    }
    struct key key;
    if (!needed || !key_load(KEY_IDENTITY, &key, &task->error))
        return !needed;
    set_key(message, "identity_key", key.bytes);
    return true;
}

static bool start_broker(struct task *task, int exchanges)
{
    struct network *network = &task->network;
    const struct words *without = &task->options->given[OPTION_WITHOUT];
    const char *proxy = option_value(task->options, OPTION_PROXY);
    if (proxy && !text_is_utf8(proxy, strlen(proxy)))
        return fail(&task->error, "--proxy takes a URL");
    json_t *message =
        json_pack("{ss si ss ss ss* ss* sO*}", "type", "start", "version", NET_PROTOCOL_VERSION,
                  "task", task->log.task_id, "image", digest_format(&task->image.digest).text,
                  "proxy", proxy, "checkpoint", task->checkpoint, "state", network->state);
    json_set_texts(message, "without", without->items, without->count);

    int table = task_table_file(task);
    bool started = table >= 0 && add_identity_key(task, message) &&
                   start_helper(task, &network->broker, NET_BROKER_NAME, exchanges, -1) &&
                   tell(&network->broker, json_incref(message), table);
    close(table);
    json_decref(message);
    return started;
}

static bool is_ready(const struct task *task)
{
    const struct network *network = &task->network;
    /* The broker may finish starting while the guest does, unless it has a proxy to refuse. */
    return (network->without_gateway || network->gateway.ready) && secrets_all_sent(task) &&
           (network->broker.ready || !option_value(task->options, OPTION_PROXY));
}

bool network_start(struct task *task)
{
    int exchanges[2];
    if (!task_has_network(task))
        return true;
    if (!channel_pair(exchanges))
        return fail_errno(&task->error, "cannot make a socket for the broker");
    task->network.exchanges = exchanges[0];
    if ((!task->network.without_gateway && !start_gateway(task)) ||
        !start_broker(task, exchanges[1]) || !secrets_start(task))
        return false;
    while (!task_has_ended(task) && !is_ready(task))
        loop_turn(&task->loop);
    return !task_has_ended(task);
}

static void keep_status(void *context, json_t *reply)
{
    struct network *network = context;
    network->in_flight = json_integer_value(json_object_get(reply, "in_flight"));
    if (json_object_get(reply, "state")) {
        json_decref(network->state);
        network->state = json_incref(json_object_get(reply, "state"));
    }
}

static void drain(struct task *task)
{
    struct network *network = &task->network;
    network->in_flight = 1;
    network->broker.channel.deadline = loop_now() + DRAIN_NS;
    while (network_is_up(network) && network->in_flight && network->broker.channel.deadline) {
        if (!network->calls)
            network_call(task, json_pack("{ss}", "type", "status"), keep_status, network);
        if (network_is_up(network))
            loop_turn(&task->loop);
    }
}

void network_stop(struct task *task)
{
    struct network *network = &task->network;
    secrets_stop(task);
    if (network_is_up(network))
        drain(task);
    stop_helper(&network->gateway);
    stop_helper(&network->broker);
    while (network->calls) {
        json_t *reply = json_pack("{ss}", "error", "the task has ended");
        finish_call(network, network->calls->number, reply);
        json_decref(reply);
    }
}
