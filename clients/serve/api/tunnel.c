#include "clients/serve/api/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/alloc.h"

#define READ_SIZE (64 * KIB)

/* Neither direction ever waits for the other. */
struct tunnel {
    struct MHD_UpgradeResponseHandle *handle;
    int client;
    struct call *call;
    struct buffer to_guest, to_client;
    bool guest_has_ended;
};

/* It stops at the first data, so that a client who reads nothing is sent nothing more. */
static void hear_guest(struct tunnel *tunnel)
{
    struct call_event event;
    while (tunnel->to_client.size == 0 && !tunnel->guest_has_ended) {
        if (!call_next(tunnel->call, &event, 0))
            return;
        if (event.type == SHELL_DATA)
            buffer_append(&tunnel->to_client, event.bytes, event.size);
        tunnel->guest_has_ended = event.type == SHELL_EOF || event.type == SHELL_END;
    }
}

static bool hear_client(struct tunnel *tunnel)
{
    char *room = buffer_reserve(&tunnel->to_guest, READ_SIZE);
    ssize_t size = recv(tunnel->client, room, READ_SIZE, MSG_DONTWAIT);
    if (size < 0)
        return errno == EAGAIN;

    buffer_commit(&tunnel->to_guest, (size_t)size);
    return size > 0;
}

static bool tell_client(struct tunnel *tunnel)
{
    struct buffer *bytes = &tunnel->to_client;
    ssize_t size = send(tunnel->client, bytes->data, bytes->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0)
        return errno == EAGAIN;

    buffer_consume(bytes, (size_t)size);
    return true;
}

/* False once the tunnel is over. */
static bool turn(struct tunnel *tunnel)
{
    struct buffer *to_guest = &tunnel->to_guest;
    eventfd_read(call_fd(tunnel->call), &(eventfd_t){0});
    hear_guest(tunnel);
    if (to_guest->size > 0)
        buffer_consume(to_guest, call_write_some(tunnel->call, to_guest->data, to_guest->size));

    bool has_output = tunnel->to_client.size > 0;
    if (tunnel->guest_has_ended && !has_output)
        return false;

    short events = (short)((to_guest->size == 0 ? POLLIN : 0) | (has_output ? POLLOUT : 0));
    struct pollfd watched[] = {{tunnel->client, events, 0}, {call_fd(tunnel->call), POLLIN, 0}};
    int patience = has_output ? (int)EXCHANGE_IDLE_SECONDS * 1000 : -1;
    if (poll(watched, ARRAY_COUNT(watched), patience) == 0)
        return false;

    if (watched[0].revents & POLLOUT && !tell_client(tunnel))
        return false;
    if (watched[0].revents & POLLIN)
        return hear_client(tunnel);
    return !(watched[0].revents & (POLLHUP | POLLERR));
}

static void close_tunnel(struct tunnel *tunnel)
{
    MHD_upgrade_action(tunnel->handle, MHD_UPGRADE_ACTION_CLOSE);
    call_close(&tunnel->call);
    buffer_free(&tunnel->to_guest);
    buffer_free(&tunnel->to_client);
    free(tunnel);
}

static void *run(void *tunnel)
{
    while (turn(tunnel))
        continue;
    close_tunnel(tunnel);
    return NULL;
}

/* Under TLS the connection's own thread has to go on encrypting, so the tunnel gets another. */
static void take_over(void *unused, struct MHD_Connection *connection, void *context,
                      const char *early, size_t early_size, MHD_socket client,
                      struct MHD_UpgradeResponseHandle *handle)
{
    (void)unused, (void)connection;
    struct exchange *exchange = context;
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    *tunnel = (struct tunnel){handle, client, exchange->call, .to_client = exchange->unsent};
    exchange->call = NULL;
    exchange->unsent = (struct buffer){0};

    call_forget_client(tunnel->call);
    if (early_size > 0)
        buffer_append(&tunnel->to_guest, early, early_size);
    if (!thread_start(run, tunnel))
        close_tunnel(tunnel);
}

void reply_tunnel(struct exchange *exchange)
{
    exchange->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    exchange->response = MHD_create_response_for_upgrade(take_over, NULL);
}
