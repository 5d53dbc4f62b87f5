/*
 * The host's side of `listen` grants. A spec names only the guest's port. Where the host listens is
 * the operator's word alone, so only the launcher binds. It accepts nothing: it hands each socket
 * to the broker, which judges and logs every connection.
 */
#pragma once

#include <sys/socket.h>

#include "launcher/files/files.h"
#include "launcher/log/log.h"
#include "launcher/task/helper.h"
#include "launcher/task/load.h"

struct listener {
    const struct grant *grant;
    const char *path;                /* of a Unix socket, or NULL */
    bool path_exists;                /* because we made it */
    struct sockaddr_storage address; /* otherwise */
};

/* {0} is none. */
struct listeners {
    struct listener *items;
    size_t count;
    json_t *addresses; /* where each listens, by the grant's name, once they do; or NULL */
};

/* Finds each grant's binding among the NAME=VALUE pairs, and checks its form. It opens nothing. */
bool listeners_choose(struct listeners *listeners, const struct loaded_task *loaded,
                      const struct words *bindings, const struct files *files, struct error *error);

/* Listens, logs where, and gives the sockets to the broker. */
bool listeners_start(struct listeners *listeners, struct broker_link *broker, struct task_log *log,
                     struct error *error);

/* Removes the names of Unix sockets. */
void listeners_stop(struct listeners *listeners);
