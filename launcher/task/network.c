#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/task/task.h"
#include "net/launcher_protocol.h"
#include "policy/host.h"
#include "policy/keys.h"

#define SEND_SECONDS 5
#define START_NS     (60 * NS_PER_SECOND)
#define DRAIN_NS     NS_PER_SECOND

struct network_call {
    struct network_call *next;
    json_int_t number;
    void (*done)(void *context, json_t *reply); /* NULL once its caller has hung up */
    void *context;
};

/* It is reaped only in network_stop, so that its CPU time can still be read. */
static void kill_helper(struct network_helper *helper)
{
    if (helper->process.pid)
        kill(helper->process.pid, SIGKILL);
    helper->channel.events = 0;
}

static bool lose_helper(struct network_helper *helper, const char *what)
{
    kill_helper(helper);
    error_set(&helper->task->error, false, "%s %s", helper->name, what);
    return task_fail(helper->task);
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
    struct network_call *call = xcalloc(1, sizeof *call);
    *call = (struct network_call){task->network.calls, ++task->network.last_call, done, context};
    task->network.calls = call;
    json_set_integer(message, "req", (uint64_t)call->number);
    network_tell(task, message);
}

void network_hang_up(struct task *task, const void *context)
{
    for (struct network_call *call = task->network.calls; call; call = call->next)
        if (call->context == context)
            call->done = NULL;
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
    if (call->done)
        call->done(call->context, reply);
    free(call);
    return true;
}

static void keep_reply(void *context, json_t *reply)
{
    *(json_t **)context = json_incref(reply);
}

json_t *network_status(struct task *task, const struct watch *patience)
{
    struct network *network = &task->network;
    json_t *reply = NULL;
    if (network->broker.channel.events)
        network_call(task, json_pack("{ss}", "type", "status"), keep_reply, &reply);
    while (!reply && network->broker.channel.events && (!task->ending.by || network->stopping) &&
           (!patience || patience->deadline))
        loop_turn(&task->loop);
    network_hang_up(task, &reply);
    return reply;
}

/* The broker sends nothing upstream until it hears that the record is in the log. */
static bool take_record(struct task *task, json_t *message)
{
    const char *event = json_get_text(message, "event");
    json_t *record = json_object_get(message, "record"), *id = json_object_get(message, "id");
    if (!event || !id || !json_is_object(record) || !strcmp(event, "start") ||
        !strcmp(event, "end"))
        return false;
    bool sync = json_is_true(json_object_get(message, "sync"));
    if (!log_record(task, event, json_incref(record), sync)) {
        kill_helper(&task->network.broker);
        return true;
    }
    if (json_get_text(message, "notice"))
        log_notice(task, json_get_text(message, "notice"));
    if (json_get_text(record, "limit"))
        log_limit(task, json_get_text(record, "limit"));
    if (task->network.observe)
        task->network.observe(task, event, record);
    network_tell(task, json_pack("{ss sO}", "type", "logged", "id", id));
    return true;
}

static bool take_from_broker(struct task *task, json_t *message, int *fd)
{
    CLEANUP(free_text) char *type = xstrdup(json_get_text(message, "type") ?: "");
    json_object_del(message, "type");
    if (strcmp(type, "log") == 0)
        return take_record(task, message);
    if (strcmp(type, "reply") == 0)
        return finish_call(&task->network, json_get_integer(message, "req"), message);
    if (strcmp(type, "approval") == 0)
        return approvals_add(task, message, fd);
    if (strcmp(type, "cancel") == 0) {
        approvals_forget(approvals_find(task, json_get_integer(message, "id")));
        return true;
    }
    return task->network.broker.ready = strcmp(type, "ready") == 0;
}

/* The gateway says one thing, before it has read a byte of the guest's. */
static bool take_from_gateway(struct network *network, const json_t *message)
{
    const char *ca = json_get_text(message, "ca");
    if (network->gateway.ready || !json_text_is(message, "type", "ready") || !ca)
        return false;
    network->ca = xstrdup(ca);
    return network->gateway.ready = true;
}

static void hear_helper(void *context)
{
    struct network_helper *helper = context;
    struct network *network = &helper->task->network;
    if (!helper->channel.happened) {
        if (!helper->ready)
            lose_helper(helper, "did not start");
        return;
    }
    CLEANUP(close_fd) int fd = -1;
    bool is_broker = helper == &network->broker;
    json_auto_t *message = json_receive(helper->channel.fd, is_broker ? &fd : NULL);
    if (!message && errno == EPIPE)
        lose_helper(helper, "has ended");
    else if (is_broker ? !take_from_broker(helper->task, message, &fd)
                       : !take_from_gateway(network, message))
        lose_helper(helper, "broke its protocol");
}

/* Closes the helper's ends of its links, and `frames` is -1 for the broker. */
static bool start_helper(struct task *task, struct network_helper *helper, const char *name,
                         int exchanges, int frames)
{
    int ends[2];
    struct timeval patience = {SEND_SECONDS, 0};
    if (!channel_pair(ends) ||
        setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
        return fail_errno(&task->error, "cannot make a socket for %s", name);
    int fds[] = {-1, -1, STDERR_FILENO, ends[1], exchanges, frames}; /* NET_FD_* */
    size_t count = frames < 0 ? NET_FD_FRAMES : NET_FD_FRAMES + 1;
    struct spawn spawn = {NULL, (const char *[]){name, NULL}, fds, count, NULL};
    *helper = (struct network_helper){task, .name = name};
    if (!process_spawn(&helper->process, &spawn, &task->error))
        return false;
    for (size_t i = NET_FD_LAUNCHER; i < count; i++)
        close(fds[i]);
    loop_watch(&task->loop, &helper->channel, ends[0], POLLIN, hear_helper, helper);
    helper->channel.deadline = loop_now() + START_NS;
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
    if (!channel_pair(frames))
        return fail_errno(&task->error, "cannot make the guest's link");
    network->frames = frames[0];
    if (!start_helper(task, &network->gateway, NET_GATEWAY_NAME, network->exchanges, frames[1]))
        return false;

    json_t *hosts = json_array();
    json_t *message =
        json_pack("{ss si so}", "type", "start", "version", NET_PROTOCOL_VERSION, "hosts", hosts);
    for (size_t i = 0; i < task->table.grant_count; i++) {
        const struct grant *grant = &task->table.grants[i];
        struct endpoint endpoint;
        if (task->networked >> i & 1 &&
            endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &endpoint, &task->error))
            json_array_append_new(hosts, json_string(endpoint.host));
    }
    uint8_t random[32];
    random_fill(random, sizeof random);
    set_key(message, "seed", network->seed ?: random);
    return tell(&network->gateway, message, -1);
}

static bool start_broker(struct task *task, int exchanges)
{
    struct network *network = &task->network;
    const struct words *without = &task->options->given[OPTION_WITHOUT];
    const char *proxy = option_value(task->options, OPTION_PROXY);
    if (proxy && !text_is_utf8(proxy, strlen(proxy)))
        return fail(&task->error, "--proxy takes a URL");
    json_auto_t *message =
        json_pack("{ss si ss ss ss* ss* sO*}", "type", "start", "version", NET_PROTOCOL_VERSION,
                  "task", task->log.id, "image", digest_format(&task->image.digest).text, "proxy",
                  proxy, "checkpoint", task->checkpoint, "state", network->state);
    json_set_texts(message, "without", without->items, without->count);
    for (size_t i = 0; i < task->table.grant_count; i++) {
        struct key key;
        if (!(task->networked >> i & 1) ||
            task->table.grants[i].credential.kind != CREDENTIAL_IDENTITY)
            continue;
        if (!key_load(KEY_IDENTITY, &key, &task->error))
            return false;
        set_key(message, "identity_key", key.bytes);
    }
    CLEANUP(close_fd) int table = memory_file("table", task->encoded.data, task->encoded.size);
    return (table >= 0 || fail_errno(&task->error, "cannot pass the table on")) &&
           start_helper(task, &network->broker, NET_BROKER_NAME, exchanges, -1) &&
           tell(&network->broker, json_incref(message), table);
}

bool network_start(struct task *task)
{
    struct network *network = &task->network;
    int exchanges[2];
    if (!task->networked)
        return true;
    if (!channel_pair(exchanges))
        return fail_errno(&task->error, "cannot make a socket for the broker");
    network->exchanges = exchanges[0];
    /* The broker may finish starting while the guest does, unless it has a proxy to refuse. */
    return (network->without_gateway || start_gateway(task)) && start_broker(task, exchanges[1]) &&
           secrets_start(task) &&
           (network->without_gateway || task_await(task, &network->gateway.ready)) &&
           (!option_value(task->options, OPTION_PROXY) || task_await(task, &network->broker.ready));
}

void network_stop(struct task *task)
{
    struct network *network = &task->network;
    secrets_stop(task);
    network->stopping = true;
    network->broker.channel.deadline = loop_now() + DRAIN_NS;
    for (bool in_flight = true; in_flight;) {
        json_auto_t *status = network_status(task, &network->broker.channel);
        in_flight = json_get_integer(status, "in_flight") != 0;
        if (json_object_get(status, "state")) {
            json_decref(network->state);
            network->state = json_incref(json_object_get(status, "state"));
        }
    }
    kill_helper(&network->broker); /* so that the two die side by side */
    process_kill(&network->gateway.process);
    process_kill(&network->broker.process);
    while (network->calls) {
        json_auto_t *reply = json_pack("{ss}", "error", "the task has ended");
        finish_call(network, network->calls->number, reply);
    }
}
