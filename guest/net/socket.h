/* What all sockets share, and what each protocol supplies. */
#pragma once

#include <asm/socket.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/netlink.h>
#include <linux/un.h>

#include "guest/ipc/bytes.h"
#include "guest/ipc/stream.h"
#include "guest/net/linux.h"

#define SOCKET_BUFFER_DEFAULT 212992
#define PACKET_OVERHEAD       768 /* what a datagram is charged beyond its bytes */

struct address {
    size_t size; /* 0 for none */
    union {
        u16 family;
        struct sockaddr_un un;
        struct sockaddr_in in;
        struct sockaddr_in6 in6;
        struct sockaddr_nl netlink;
        u8 bytes[_K_SS_MAXSIZE];
    };
};

/* One send or receive. */
struct message {
    struct iter data;
    struct address address;
    unsigned flags, result_flags; /* MSG_* */
    u64 deadline;                 /* see socket_wait */
    void *control;                /* to send, in kernel memory */
    uaddr control_out;            /* to receive; advances */
    size_t control_size;          /* of either; what is left, when receiving */
};

/* A datagram, or a run of a stream's bytes that share their ancillary data. */
struct packet {
    struct link link;
    struct bytes data;
    struct address source;
    struct ucred credentials;
    struct file **files;
    size_t file_count;
    struct in6_addr destination;
    int hop_limit, traffic_class;
    u64 time;
};

enum socket_state {
    SOCKET_IDLE,
    SOCKET_CONNECTING,
    SOCKET_CONNECTED,
    SOCKET_LISTENING,
};

/* The options that the kernel acts on. options.c keeps the others after them. */
enum option {
    OPTION_SEND_BUFFER,
    OPTION_RECEIVE_BUFFER,
    OPTION_LOW_WATER,
    OPTION_REUSE_ADDRESS,
    OPTION_REUSE_PORT,
    OPTION_BROADCAST,
    OPTION_URGENT_INLINE,
    OPTION_PASS_CREDENTIALS,
    OPTION_TIMESTAMP,
    OPTION_V6_ONLY,
    OPTION_RECEIVE_ERRORS,
    OPTION_RECEIVE_ERRORS6,
    OPTION_TTL,
    OPTION_TOS,
    OPTION_HOP_LIMIT,
    OPTION_TRAFFIC_CLASS,
    OPTION_RECEIVE_INFO,
    OPTION_RECEIVE_TTL,
    OPTION_RECEIVE_TOS,
    OPTION_RECEIVE_INFO6,
    OPTION_RECEIVE_HOP_LIMIT,
    OPTION_RECEIVE_TRAFFIC_CLASS,
    OPTION_NAMED_COUNT,
    OPTION_COUNT = 56,
};

struct socket_settings {
    int values[OPTION_COUNT];
    u64 send_timeout, receive_timeout; /* 0 for none */
    struct linger linger;
};

struct socket {
    struct link in_all;
    struct file *file; /* NULL until it is accepted, and once it is closed */
    const struct protocol *protocol;
    int family, type, protocol_number;
    enum socket_state state;
    int error; /* negative; reported once */
    bool read_shut, write_shut;
    bool peer_finished; /* the end of the stream has arrived, and comes before any error */
    struct socket_settings settings;
    struct ucred peer_credentials;
    struct wait_queue queue;

    struct list packets;
    size_t queued; /* their bytes, and for datagrams PACKET_OVERHEAD each */

    struct list backlog; /* connections that wait to be accepted */
    size_t backlog_count, backlog_limit;
    struct link in_backlog;
};

/* Operations that are NULL give EOPNOTSUPP, or do nothing if they return nothing. */
struct protocol {
    size_t size; /* of the protocol's own struct, which starts with a struct socket */
    void (*init)(struct socket *socket);
    int (*bind)(struct socket *socket, const struct address *address);
    int (*connect)(struct socket *socket, const struct address *address, u64 deadline);
    void (*pair)(struct socket *first, struct socket *second);
    int (*listen)(struct socket *socket);
    /* The socket's own address, or its peer's, connected or not. */
    void (*name)(const struct socket *socket, bool peer, struct address *address);
    long (*send)(struct socket *socket, struct message *message);
    long (*receive)(struct socket *socket, struct message *message);
    /* Adds the ancillary data of a packet that is being received. */
    void (*annotate)(struct socket *socket, struct packet *packet, struct message *message);
    /* Packets have been read, or a connection accepted. */
    void (*made_room)(struct socket *socket);
    int (*shutdown)(struct socket *socket, bool reading, bool writing);
    /* What socket_poll cannot tell: at least whether it is writable. */
    unsigned (*poll)(struct socket *socket);
    /* Its file has gone. Calls socket_free, now or later. */
    void (*close)(struct socket *socket);
};

extern const struct protocol unix_stream_protocol, unix_datagram_protocol;
extern const struct protocol tcp_protocol, udp_protocol, netlink_protocol;
extern const struct file_ops socket_ops;
extern struct list all_sockets;

/* As socket() does, without the file. */
int socket_create(int family, int type, int protocol_number, struct socket **socket);
/* Makes a connected socket like `listener`, and puts it in its backlog. */
struct socket *socket_spawn(struct socket *listener);
/* The next connection in the backlog, or NULL. */
struct socket *socket_take_connection(struct socket *listener);
void socket_free(struct socket *socket);
struct file *socket_file(struct socket *socket, unsigned flags);

static inline int socket_option(const struct socket *socket, enum option option)
{
    return socket->settings.values[option];
}

/* Returns the pending error, or 0, and clears it. */
int socket_take_error(struct socket *socket);
/* 0 if the call must not block, and else the time at which a socket's timeout ends it. */
u64 socket_deadline(const struct file *file, unsigned flags, u64 timeout);
/* 0 when woken; -EAGAIN at the deadline; or the error for a signal. */
int socket_wait(struct wait_queue *queue, u64 deadline);

long socket_send(struct file *file, struct message *message);
long socket_receive(struct file *file, struct message *message);

/* queue.c: what a socket has received. */

struct packet *packet_create(void);
void packet_free(struct packet *packet);
/* Takes exactly `size` bytes from `in`: 0 or -EFAULT. */
int packet_fill(struct packet *packet, struct iter *in, size_t size);
/* Queues a packet, which the socket then owns, and wakes its readers. */
void socket_deliver(struct socket *socket, struct packet *packet);
/* Adds up to `most` bytes to a stream, from a sender with those credentials. Gives the count. */
size_t socket_deliver_bytes(struct socket *socket, struct iter *in, size_t most,
                            struct ucred credentials);
void socket_discard_packets(struct socket *socket);
long stream_receive(struct socket *socket, struct message *message);
long datagram_receive(struct socket *socket, struct message *message);

/* control.c: ancillary data. */

/* Whether every header of what is being sent lies within it. */
bool control_is_valid(const struct message *message);
/* The header after `previous`, or the first if that is NULL; or NULL. */
const struct cmsghdr *control_next(const struct message *message, const struct cmsghdr *previous);
void control_put(struct message *message, int level, int type, const void *data, size_t size);
struct ucred credentials_of_sender(bool effective);
/* Gives a packet the files and credentials that a message sends. */
int control_to_packet(const struct message *message, struct packet *packet);
/* Installs a packet's files in the receiver. */
void control_put_files(struct message *message, const struct packet *packet);

/* options.c */
void options_init(struct socket *socket);

/* interfaces.c */
long interface_ioctl(unsigned request, uaddr argument);
