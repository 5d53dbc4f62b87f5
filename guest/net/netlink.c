#include "guest/net/netlink.h"

#include "guest/mm/heap.h"
#include "guest/net/net.h"
#include "guest/proc/process.h"

/* A long answer comes in several datagrams, since many readers offer only a page. */
#define DATAGRAM_ENOUGH (PAGE_SIZE - 512)

struct netlink_socket {
    struct socket socket;
    u32 port;
};

static struct netlink_socket *netlink_of(const struct socket *socket)
{
    return container_of(socket, struct netlink_socket, socket);
}

static void netlink_name(const struct socket *socket, bool peer, struct address *address)
{
    *address = (struct address){.size = sizeof address->netlink, .family = AF_NETLINK};
    address->netlink.nl_pid = peer ? 0 : netlink_of(socket)->port;
}

static void post(struct socket *socket, const void *bytes, size_t size)
{
    struct packet *packet = packet_create();
    netlink_name(socket, true, &packet->source);
    bytes_append(&packet->data, bytes, size);
    socket_deliver(socket, packet);
}

void netlink_post(struct file *file, const void *bytes, size_t size)
{
    post(file->private, bytes, size);
}

static void flush(struct answer *answer)
{
    if (answer->text.size)
        post(answer->socket, answer->text.data, answer->text.size);
    answer->text.size = 0;
}

static void append(struct answer *answer, const void *bytes, size_t size)
{
    text_append(&answer->text, bytes, size);
    text_append(&answer->text, "\0\0\0", NLMSG_ALIGN(size) - size);

    struct nlmsghdr *last = (struct nlmsghdr *)(answer->text.data + answer->start);
    last->nlmsg_len = (u32)(answer->text.size - answer->start);
}

void answer_add_message(struct answer *answer, u16 type, const void *body, size_t size)
{
    if (answer->text.size >= DATAGRAM_ENOUGH)
        flush(answer);

    answer->start = answer->text.size;
    answer->header.nlmsg_type = type;
    append(answer, &answer->header, sizeof answer->header);
    append(answer, body, size);
}

void answer_add_attribute(struct answer *answer, u16 type, const void *value, size_t size)
{
    const struct nlattr attribute = {(u16)(sizeof attribute + size), type};
    append(answer, &attribute, sizeof attribute);
    append(answer, value, size);
}

static void respond(struct socket *socket, const struct request *request)
{
    struct answer answer = {
        .socket = socket,
        .header.nlmsg_flags = request_is_dump(request) ? NLM_F_MULTI : 0,
        .header.nlmsg_seq = request->header.nlmsg_seq,
        .header.nlmsg_pid = netlink_of(socket)->port,
    };

    int error;
    if (socket->protocol_number == NETLINK_SOCK_DIAG)
        error = netlink_answer_diag(&answer, request);
    else
        error = netlink_answer_route(&answer, request);

    if (!error && request_is_dump(request)) {
        answer_add_message(&answer, NLMSG_DONE, &error, sizeof error);
    } else if (error || request->header.nlmsg_flags & NLM_F_ACK) {
        const struct nlmsgerr verdict = {error, request->header};
        flush(&answer);
        answer.header.nlmsg_flags = 0;
        answer_add_message(&answer, NLMSG_ERROR, &verdict, sizeof verdict);
    }
    flush(&answer);
    kfree(answer.text.data);
}

static long netlink_send(struct socket *socket, struct message *message)
{
    struct request request = {0};
    size_t size = message->data.left;
    if (size < sizeof request.header)
        return -EINVAL;
    if (iter_take(&message->data, &request, sizeof request) < sizeof request.header)
        return -EFAULT;
    if (socket->queued >= SOCKET_BUFFER_DEFAULT)
        return -ENOBUFS;

    struct netlink_socket *self = netlink_of(socket);
    if (!self->port)
        self->port = (u32)current->process->pid;
    respond(socket, &request);
    return (long)size;
}

/* No message goes from one of these sockets to another, so ports need not differ. */
static int netlink_bind(struct socket *socket, const struct address *address)
{
    if (address->size < sizeof address->netlink || address->family != AF_NETLINK)
        return -EINVAL;
    netlink_of(socket)->port = address->netlink.nl_pid ?: (u32)current->process->pid;
    return 0;
}

static int netlink_connect(struct socket *socket, const struct address *address, u64 deadline)
{
    (void)deadline;
    if (address->family != AF_NETLINK || address->netlink.nl_pid)
        return -EINVAL;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

static unsigned netlink_poll(struct socket *socket)
{
    (void)socket;
    return POLL_WRITABLE;
}

const struct protocol netlink_protocol = {
    .size = sizeof(struct netlink_socket),
    .bind = netlink_bind,
    .connect = netlink_connect,
    .name = netlink_name,
    .send = netlink_send,
    .receive = datagram_receive,
    .poll = netlink_poll,
    .close = socket_free,
};
