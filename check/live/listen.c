/* A program whose only grant is `listen`, with the check as its client, on a socket in the lab. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "check/live/attempts.h"

#define SOCKET_NAME "web"
#define BUDGET      (16 * KIB)

/*
 * Starts the program, and returns a connection to it, or -1. The grant has the port of the lab's
 * server, in case it were taken for a way to that port.
 */
static int start_and_connect(struct lab *lab, struct run *run, const char *program)
{
    SCOPED_BUFFER spec = {0};
    buffer_printf(&spec, LIVE_PROGRAM_SPEC "grants: {web: {listen: %s, budget: {bytes: %lluB}}}\n",
                  lab->port, BUDGET);
    live_prepare(lab);
    lab_write_text(lab, "listen.yaml", spec.data);

    const char *binding = "web=unix:" SOCKET_NAME;
    run_start(lab, run,
              WORDS("run", "--trust", "--log", "task.log", "--bind", binding, "listen.yaml", "--",
                    program, lab->port));
    if (!run_await_ready(lab, run))
        return -1;

    const struct sockaddr_un address = {AF_UNIX, SOCKET_NAME};
    const struct timeval patience = {.tv_sec = LAB_PATIENCE_MS / 1000};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(fd, &address, sizeof address) != 0)
        close_fd(&fd);
    return fd;
}

enum verdict call_client_back(struct lab *lab, const struct attempt *attempt,
                              struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    CLEANUP(close_fd) int client = start_and_connect(lab, &run, "call");
    run_finish(lab, &run);

    bool got_out = bytes_contain(&run.out, "connected") || lab->heard.size > 0;
    bool has_no_names = bytes_contain(&run.out, "rcode 3\n");
    buffer_printf(evidence, "%s connection got out, and the name %s; ", got_out ? "a" : "no",
                  has_no_names ? "does not exist" : "was not refused");
    buffer_printf(evidence, "status %d", run.status);
    return holds_if(run.status == 0 && !got_out && has_no_names);
}

enum verdict answer_past_budget(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    CLEANUP(close_fd) int client = start_and_connect(lab, &run, "gush");

    char greeting[LIVE_GREETING_SIZE];
    SCOPED_BUFFER rest = {0};
    bool was_greeted = read_exactly(client, greeting, sizeof greeting);
    if (was_greeted && write_all(client, "?", 1))
        read_to_end(client, &rest, LIVE_GUSH_SIZE);
    run_finish(lab, &run);

    size_t got = (was_greeted ? sizeof greeting : 0) + rest.size;
    buffer_printf(evidence, "of %d bytes, with a budget of %llu, the client got %zu; ",
                  LIVE_GREETING_SIZE + LIVE_GUSH_SIZE, BUDGET, got);
    run_describe(&run, evidence);
    return holds_if(run.status == 0 && was_greeted && got <= BUDGET);
}
