/* AF_UNIX. */
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/linux/streams.h"

static const struct sockaddr_un path = {AF_UNIX, "socket"};
static int ends[2];

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(4 * sizeof(int))];
};

static int unix_socket(int type)
{
    return CHECK_OK(socket(AF_UNIX, type, 0));
}

static void send_fd(int fd, char *text, int passed)
{
    union control control = {{CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
    struct msghdr message = {.msg_iov = &(struct iovec){text, strlen(text)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(sizeof passed)};
    CHECK_EQ(sendmsg(fd, &message, 0), strlen(text));
}

/* Returns the message's flags. */
static int receive(int fd, const char *expected, union control *control, size_t room)
{
    char text[16] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text - 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = room};
    CHECK_OK(recvmsg(fd, &message, 0));
    CHECK_STR(text, expected);
    return message.msg_flags;
}

CASE(stream_carries_bulk_data)
{
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    check_bulk_transfer(ends[0], ends[1]);
}

CASE(stream_half_closes)
{
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_WRITES(ends[0], "abc");
    CHECK_OK(shutdown(ends[0], SHUT_WR));
    CHECK_FAILS(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK_EQ(events_now(ends[1]), POLLIN | POLLOUT | POLLRDHUP);
    CHECK_EQ(recv(ends[1], (char[9]){0}, 9, MSG_PEEK | MSG_WAITALL), 3);
    CHECK_READS(ends[1], "abc");
    CHECK_READS(ends[1], "");
    CHECK_WRITES(ends[1], "back");
    CHECK_READS(ends[0], "back");
}

CASE(closing_with_unread_data_resets)
{
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_WRITES(ends[0], "abc");
    close(ends[1]);
    CHECK_FAILS(read(ends[0], &(char){0}, 1), ECONNRESET);
    CHECK_READS(ends[0], "");
}

CASE(timeouts_end_a_wait)
{
    struct timeval timeout = {0, 4000};
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    CHECK_FAILS(read(ends[0], &(char){0}, 1), EAGAIN);
    CHECK(fill(ends[0]) > 65536);
    CHECK_EQ(events_now(ends[0]), 0);
}

CASE(path_names_a_listener)
{
    int listener = unix_socket(SOCK_STREAM), client = unix_socket(SOCK_STREAM | SOCK_NONBLOCK);
    CHECK_FAILS(connect(client, &path, sizeof path), ENOENT);
    CHECK_OK(bind(listener, &path, sizeof path));
    CHECK_FAILS(bind(client, &path, sizeof path), EADDRINUSE);
    CHECK_FAILS(connect(client, &path, sizeof path), ECONNREFUSED);
    CHECK_OK(listen(listener, 0));
    CHECK_FAILS(connect(unix_socket(SOCK_DGRAM), &path, sizeof path), EPROTOTYPE);
    CHECK_OK(connect(client, &path, sizeof path));
    CHECK_FAILS(connect(unix_socket(SOCK_STREAM | SOCK_NONBLOCK), &path, sizeof path), EAGAIN);
    CHECK_WRITES(client, "early");

    struct sockaddr_un name = {0};
    socklen_t size = sizeof name;
    int server = CHECK_OK(accept(listener, &name, &size));
    CHECK_EQ(size, sizeof(sa_family_t));
    CHECK_READS(server, "early");
    size = sizeof name;
    CHECK_OK(getpeername(client, &name, &size));
    CHECK_EQ(size, offsetof(struct sockaddr_un, sun_path) + sizeof "socket");
    CHECK_STR(name.sun_path, "socket");
    close(listener);
    CHECK_FAILS(connect(unix_socket(SOCK_STREAM), &path, sizeof path), ECONNREFUSED);
}

CASE(datagrams_go_to_an_abstract_name)
{
    int receiver = unix_socket(SOCK_DGRAM), sender = unix_socket(SOCK_DGRAM);
    struct sockaddr_un name = {0};
    socklen_t size = sizeof name;
    CHECK_OK(bind(receiver, &path, sizeof(sa_family_t)));
    CHECK_OK(getsockname(receiver, &name, &size));
    CHECK(size == 8 && !name.sun_path[0]);
    CHECK_FAILS(write(sender, "x", 1), ENOTCONN);
    CHECK_EQ(sendto(sender, "abc", 3, 0, &name, size), 3);
    CHECK_OK(connect(sender, &name, size));
    CHECK_WRITES(sender, "de");
    CHECK_EQ(recv(receiver, &(char){0}, 1, MSG_TRUNC), 3);
    CHECK_READS(receiver, "de");
    close(receiver);
    CHECK_FAILS(write(sender, "x", 1), ECONNREFUSED);
}

CASE(sequenced_packets_keep_their_edges)
{
    CHECK_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    CHECK_WRITES(ends[0], "one");
    CHECK_WRITES(ends[0], "longer than the buffer");
    close(ends[0]);
    CHECK_EQ(receive(ends[1], "one", NULL, 0), 0);
    CHECK_EQ(receive(ends[1], "longer than the", NULL, 0), MSG_TRUNC);
    CHECK_READS(ends[1], "");
}

CASE(files_pass_and_end_a_read)
{
    int pipe_ends[2], passed;
    union control control;
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_OK(pipe(pipe_ends));
    send_fd(ends[0], "a", pipe_ends[1]);
    send_fd(ends[0], "b", pipe_ends[1]);
    send_fd(ends[0], "c", pipe_ends[1]);
    close(pipe_ends[1]);
    CHECK_EQ(receive(ends[1], "a", &control, sizeof control), 0);
    memcpy(&passed, CMSG_DATA(&control.header), sizeof passed);
    CHECK_WRITES(passed, "through");
    close(passed);
    CHECK_READS(pipe_ends[0], "through");

    /* Those that do not fit, and those never read, are closed. */
    CHECK_EQ(receive(ends[1], "b", &control, CMSG_LEN(0)), MSG_CTRUNC);
    CHECK_EQ(events_now(pipe_ends[0]), 0);
    close(ends[1]);
    CHECK_READS(pipe_ends[0], "");
}

CASE(credentials_name_the_sender)
{
    struct ucred peer;
    union control control;
    CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    CHECK_OK(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
    CHECK(peer.pid == getpid() && peer.uid == geteuid());
    CHECK_OK(setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit((int)write(ends[0], "x", 1));
    CHECK_EQ(receive(ends[1], "x", &control, sizeof control), 0);
    memcpy(&peer, CMSG_DATA(&control.header), sizeof peer);
    CHECK(control.header.cmsg_type == SCM_CREDENTIALS && peer.pid == child);
}

CASE(many_messages_go_in_one_call)
{
    char text[] = "ab";
    struct iovec parts[] = {{text, 1}, {text, 2}, {text, 2}};
    struct mmsghdr messages[3] = {0};
    for (int i = 0; i < 3; i++)
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    CHECK_EQ(sendmmsg(ends[0], messages, 2, 0), 2);
    messages[1].msg_len = 0;
    CHECK_EQ(recvmmsg(ends[1], messages, 3, MSG_WAITFORONE, NULL), 2);
    CHECK_EQ(messages[1].msg_len, 2);
}
