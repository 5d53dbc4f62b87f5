#include "net/gateway/transport.h"

#include "net/service.h"

/* The result of a read or a write that will never move anything again. */
static int broken(void)
{
    errno = ECONNRESET;
    return -1;
}

static int transport_read(BIO *transport, char *bytes, int size)
{
    struct link_connection *connection = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);

    size_t count = tcp_read(connection, bytes, (size_t)size);
    if (count || tcp_is_at_end(connection))
        return (int)count;
    if (connection->reset || connection->link->ended)
        return broken();

    BIO_set_retry_read(transport);
    return -1;
}

static int transport_write(BIO *transport, const char *bytes, int size)
{
    struct link_connection *connection = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);

    size_t count = tcp_write(connection, (struct piece){bytes, (size_t)size});
    if (count)
        return (int)count;
    if (connection->reset || connection->shut || connection->link->ended)
        return broken();

    BIO_set_retry_write(transport);
    return -1;
}

static long transport_control(BIO *transport, int command, long number, void *pointer)
{
    (void)number;
    (void)pointer;

    if (command == BIO_CTRL_EOF)
        return tcp_is_at_end(BIO_get_data(transport));

    /* Nothing is ever waiting to be sent, so a flush has succeeded. Nothing else is supported. */
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *transport_make_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link");
    if (!method)
        service_fail("out of memory");

    BIO_meth_set_read(method, transport_read);
    BIO_meth_set_write(method, transport_write);
    BIO_meth_set_ctrl(method, transport_control);
    return method;
}

BIO *transport_open(struct link_connection *connection)
{
    BIO *transport = BIO_new(connection->link->transport);
    if (!transport)
        service_fail("out of memory");

    BIO_set_data(transport, connection);
    return transport;
}
