/* Netlink sockets. A request is answered at once, and nothing is ever announced unasked. */
#pragma once

#include "guest/lib/format.h"
#include "guest/net/socket.h"

/* The answer to one request: any number of messages. */
struct answer {
    struct socket *socket;
    struct text text; /* those that are not in the socket's queue yet */
    struct nlmsghdr header;
    size_t start; /* of the last message */
};

void answer_add_message(struct answer *answer, u16 type, const void *body, size_t size);
/* Adds to the last message. */
void answer_add_attribute(struct answer *answer, u16 type, const void *value, size_t size);

/* As much of a request as the kernel looks at, followed by zeros. */
struct request {
    struct nlmsghdr header;
    u8 body[128];
};

static inline bool request_is_dump(const struct request *request)
{
    return request->header.nlmsg_flags & NLM_F_DUMP;
}

/* Each gives 0 or the error to send. NETLINK_ROUTE is in interfaces.c, and SOCK_DIAG in census.c.
 */
int netlink_answer_route(struct answer *answer, const struct request *request);
int netlink_answer_diag(struct answer *answer, const struct request *request);
