#include "launcher/task/helper.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "net/launcher_protocol.h"

#define SEND_SECONDS 5
#define START_NS     (60 * NS_PER_SECOND)

void helper_kill(struct network_helper *helper)
{
    if (helper->process.pid)
        kill(helper->process.pid, SIGKILL);
    helper->channel.events = 0;
}

static void give_up_on(struct network_helper *helper, const char *fault)
{
    struct error error;
    error_set(&error, false, "%s %s", helper->name, fault);
    helper_kill(helper);
    life_fail(helper->life, &error);
}

bool helper_tell(struct network_helper *helper, json_t *message, int fd)
{
    if (json_send(helper->channel.fd, message, fd))
        return true;

    give_up_on(helper, errno == EPIPE ? "has ended" : "does not take a message");
    return false;
}

/* For a message, and for the deadline of its start. */
static void hear_channel(void *context)
{
    struct network_helper *helper = context;
    if (!helper->channel.happened) {
        if (!helper->ready)
            give_up_on(helper, "did not start");
        return;
    }

    CLEANUP(close_fd) int fd = -1;
    json_auto_t *message = json_receive(helper->channel.fd, &fd);
    if (!message && errno == EPIPE)
        give_up_on(helper, "has ended");
    else if (!helper->hear(helper->context, message, &fd))
        give_up_on(helper, "broke its protocol");
}

bool helper_start(struct network_helper *helper, const int *links, size_t link_count,
                  struct error *error)
{
    int ends[2];
    if (!channel_pair(ends))
        return fail_errno(error, "cannot make a socket for %s", helper->name);

    /* A helper that stops reading must not block the launcher for long. */
    struct timeval patience = {.tv_sec = SEND_SECONDS};
    if (setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
        return fail_errno(error, "cannot set up the socket for %s", helper->name);

    int fds[NET_FD_FRAMES + 1] = {-1, -1, STDERR_FILENO, [NET_FD_LAUNCHER] = ends[1]};
    size_t count = NET_FD_EXCHANGES + link_count;
    assert(count <= ARRAY_COUNT(fds));
    memcpy(&fds[NET_FD_EXCHANGES], links, link_count * sizeof *links);

    const char *argv[] = {helper->name, NULL};
    struct spawn spawn = {.argv = argv, .fds = fds, .fd_count = count};
    if (!process_spawn(&helper->process, &spawn, error))
        return false;
    for (size_t i = NET_FD_LAUNCHER; i < count; i++)
        close(fds[i]);

    loop_watch(&helper->life->loop, &helper->channel, ends[0], POLLIN, hear_channel, helper);
    helper->channel.deadline = loop_now() + START_NS;
    return true;
}

bool helper_is_awake(const struct network_helper *helper)
{
    if (!helper->process.pid)
        return false;

    CLEANUP(free_text) char *path = xasprintf("/proc/%d/stat", helper->process.pid);
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[64] = "";
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return false;

    /* The state follows the name, which is in brackets: proc_pid_stat(5). */
    return strstr(text, ") S ") == NULL;
}

/* Calls to the broker. */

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
