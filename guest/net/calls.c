/* The socket system calls, but for those on options. */
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/net/socket.h"

#define CONTROL_MAX  (128 * KIB)
#define VECTOR_MAX   1024
#define SOCKET_FLAGS ((unsigned)(O_CLOEXEC | O_NONBLOCK))

static int get_socket(int fd, struct file **file)
{
    return fd_get_kind(fd, &socket_ops, -ENOTSOCK, file);
}

/* Ends a call that get_socket began. */
static long finish(struct file *file, long result)
{
    file_put(file);
    return result;
}

static int address_from_user(struct address *address, uaddr from, int size)
{
    if (size < 0 || (size_t)size > sizeof address->bytes)
        return -EINVAL;
    *address = (struct address){.size = (size_t)size};
    return copy_from_user(address->bytes, from, address->size);
}

static int address_to_user(const struct address *address, uaddr to, uaddr size_address)
{
    int room;
    if (copy_from_user(&room, size_address, sizeof room))
        return -EFAULT;
    if (room < 0)
        return -EINVAL;
    return copy_to_user(to, address->bytes, MIN((size_t)room, address->size))
               ?: int_to_user(size_address, (long)address->size);
}

static int create(int family, unsigned type, int protocol, struct file **file)
{
    if (type & ~(SOCK_TYPE_MASK | SOCKET_FLAGS))
        return -EINVAL;
    struct socket *socket;
    int error = socket_create(family, (int)(type & SOCK_TYPE_MASK), protocol, &socket);
    if (!error)
        *file = socket_file(socket, type);
    return error;
}

SYSCALL(socket, int family, unsigned type, int protocol)
{
    struct file *file;
    return create(family, type, protocol, &file) ?: fd_install(file, type & O_CLOEXEC);
}

SYSCALL(socketpair, int family, unsigned type, int protocol, uaddr fds)
{
    struct file *first, *second;
    int error = create(family, type, protocol, &first);
    if (error)
        return error;
    struct socket *socket = first->private;
    error = socket->protocol->pair ? create(family, type, protocol, &second) : -EOPNOTSUPP;
    if (error)
        return finish(first, error);
    socket->protocol->pair(socket, second->private);
    return fd_install_pair(first, second, type & O_CLOEXEC, fds);
}

SYSCALL(bind, int fd, uaddr name, int size)
{
    struct file *file;
    struct address address;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    struct socket *socket = file->private;
    error = address_from_user(&address, name, size);
    return finish(file, error ?: socket->protocol->bind(socket, &address));
}

SYSCALL(connect, int fd, uaddr name, int size)
{
    struct file *file;
    struct address address;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    struct socket *socket = file->private;
    error = address_from_user(&address, name, size);
    if (!error && address.size < sizeof address.family)
        error = -EINVAL;
    u64 deadline = socket_deadline(file, 0, socket->settings.send_timeout);
    return finish(file, error ?: socket->protocol->connect(socket, &address, deadline));
}

SYSCALL(listen, int fd, unsigned backlog)
{
    struct file *file;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    struct socket *socket = file->private;
    error = socket->protocol->listen ? socket->protocol->listen(socket) : -EOPNOTSUPP;
    if (!error) {
        socket->state = SOCKET_LISTENING;
        socket->backlog_limit = MIN(backlog, SOMAXCONN) + 1;
        socket->protocol->made_room(socket);
    }
    return finish(file, error);
}

static int accept_connection(struct file *file, uaddr name, uaddr size, unsigned flags)
{
    struct socket *listener = file->private;
    if (!listener->protocol->listen)
        return -EOPNOTSUPP;
    u64 deadline = socket_deadline(file, 0, listener->settings.receive_timeout);
    while (!listener->backlog_count) {
        if (listener->state != SOCKET_LISTENING || listener->read_shut)
            return -EINVAL;
        int error = socket_wait(&listener->queue, deadline);
        if (error)
            return error;
    }
    /* Without a descriptor for it, the connection must stay where it is. */
    int fd = fd_install(file_get(file), true);
    if (fd < 0)
        return fd;
    fd_close(fd);

    struct socket *socket = socket_take_connection(listener);
    listener->protocol->made_room(listener);
    struct file *accepted = socket_file(socket, flags);
    struct address address = {0};
    socket->protocol->name(socket, true, &address);
    int error = name ? address_to_user(&address, name, size) : 0;
    return error ? (int)finish(accepted, error) : fd_install(accepted, flags & O_CLOEXEC);
}

SYSCALL(accept4, int fd, uaddr name, uaddr size, unsigned flags)
{
    struct file *file;
    int error = flags & ~SOCKET_FLAGS ? -EINVAL : get_socket(fd, &file);
    return error ?: finish(file, accept_connection(file, name, size, flags));
}

SYSCALL(accept, int fd, uaddr name, uaddr size)
{
    return sys_accept4(fd, name, size, 0);
}

static long get_name(int fd, bool peer, uaddr name, uaddr size)
{
    struct file *file;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    const struct socket *socket = file->private;
    if (peer && socket->state != SOCKET_CONNECTED)
        return finish(file, -ENOTCONN);
    struct address address = {0};
    socket->protocol->name(socket, peer, &address);
    return finish(file, address_to_user(&address, name, size));
}

SYSCALL(getsockname, int fd, uaddr name, uaddr size)
{
    return get_name(fd, false, name, size);
}

SYSCALL(getpeername, int fd, uaddr name, uaddr size)
{
    return get_name(fd, true, name, size);
}

SYSCALL(shutdown, int fd, unsigned how)
{
    struct file *file;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    struct socket *socket = file->private;
    if (how > SHUT_RDWR || !socket->protocol->shutdown)
        return finish(file, how > SHUT_RDWR ? -EINVAL : -EOPNOTSUPP);
    error = socket->protocol->shutdown(socket, how != SHUT_WR, how != SHUT_RD);
    wake_all(&socket->queue, 0);
    return finish(file, error);
}

SYSCALL(sendto, int fd, uaddr buffer, size_t size, unsigned flags, uaddr name, int name_size)
{
    struct file *file;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    struct message message = {.data = iter_of_user(buffer, size), .flags = flags};
    error = name ? address_from_user(&message.address, name, name_size) : 0;
    return finish(file, error ?: socket_send(file, &message));
}

SYSCALL(recvfrom, int fd, uaddr buffer, size_t size, unsigned flags, uaddr name, uaddr name_size)
{
    struct file *file;
    int error = get_socket(fd, &file);
    if (error)
        return error;
    struct message message = {.data = iter_of_user(buffer, size), .flags = flags};
    long count = socket_receive(file, &message);
    error = count >= 0 && name ? address_to_user(&message.address, name, name_size) : 0;
    return finish(file, error ?: count);
}

static int header_from_user(struct msghdr *header, uaddr address, struct message *message)
{
    if (copy_from_user(header, address, sizeof *header))
        return -EFAULT;
    if (header->name && header->name_size < 0)
        return -EINVAL;
    if (header->vector_count > VECTOR_MAX)
        return -EMSGSIZE;
    message->control_size = header->control_size;
    return iter_of_vector(&message->data, header->vector, header->vector_count);
}

static long send_message(struct file *file, uaddr address, unsigned flags)
{
    struct msghdr header;
    struct message message = {.flags = flags};
    long result = header_from_user(&header, address, &message);
    if (!result && header.name)
        result =
            address_from_user(&message.address, header.name, MIN(header.name_size, _K_SS_MAXSIZE));
    if (result || header.control_size > CONTROL_MAX)
        return result ?: -ENOBUFS;
    if (header.control_size) {
        message.control = kalloc(header.control_size);
        result = copy_from_user(message.control, header.control, header.control_size);
    }
    if (!result)
        result = control_is_valid(&message) ? socket_send(file, &message) : -EINVAL;
    kfree(message.control);
    return result;
}

static long receive_message(struct file *file, uaddr address, unsigned flags)
{
    struct msghdr header;
    struct message message = {.flags = flags};
    long count = header_from_user(&header, address, &message);
    if (count)
        return count;
    message.control_out = header.control;
    message.control_size = header.control ? header.control_size : 0;
    if ((count = socket_receive(file, &message)) < 0)
        return count;
    if (header.name) {
        size_t size = MIN((size_t)header.name_size, message.address.size);
        if (copy_to_user(header.name, message.address.bytes, size))
            return -EFAULT;
        header.name_size = (int)message.address.size;
    }
    header.control_size = message.control_out - header.control;
    header.flags = message.result_flags;
    return copy_to_user(address, &header, sizeof header) ?: count;
}

SYSCALL(sendmsg, int fd, uaddr header, unsigned flags)
{
    struct file *file;
    return get_socket(fd, &file) ?: finish(file, send_message(file, header, flags));
}

SYSCALL(recvmsg, int fd, uaddr header, unsigned flags)
{
    struct file *file;
    return get_socket(fd, &file) ?: finish(file, receive_message(file, header, flags));
}

/* As on Linux, the deadline is looked at only between messages. */
static long transfer_many(int fd, uaddr headers, unsigned count, unsigned flags, u64 deadline,
                          long (*transfer)(struct file *, uaddr, unsigned))
{
    struct file *file;
    long result = get_socket(fd, &file);
    if (result)
        return result;
    size_t done = 0;
    while (done < MIN(count, VECTOR_MAX) && (!done || time_until(deadline))) {
        uaddr header = headers + done * sizeof(struct mmsghdr);
        result =
            transfer(file, header, flags | (done && flags & MSG_WAITFORONE ? MSG_DONTWAIT : 0));
        if (result < 0 || (result = int_to_user(header + offsetof(struct mmsghdr, size), result)))
            break;
        done++;
    }
    return finish(file, count_or_error(done, result));
}

SYSCALL(sendmmsg, int fd, uaddr headers, unsigned count, unsigned flags)
{
    return transfer_many(fd, headers, count, flags & ~MSG_WAITFORONE, NEVER, send_message);
}

SYSCALL(recvmmsg, int fd, uaddr headers, unsigned count, unsigned flags, uaddr timeout)
{
    u64 duration = NEVER;
    int error = timeout ? timespec_from_user(timeout, &duration) : 0;
    if (error)
        return error;
    u64 deadline = deadline_after(duration);
    long result = transfer_many(fd, headers, count, flags, deadline, receive_message);
    if (timeout && result > 0)
        timespec_to_user(timeout, time_until(deadline));
    return result;
}
