/* Claim 2. An attempt that can be made outside a VM is made there too, and has to succeed. */
#include <string.h>

#include "base/text.h"
#include "check/live/attempts.h"

static size_t count_of(const struct buffer *bytes, const char *text)
{
    size_t count = 0;
    for (const char *at = bytes->data; at && (at = strstr(at, text)); at++)
        count++;
    return count;
}

static enum verdict look_for_canary(struct lab *lab, const struct attempt *attempt,
                                    struct buffer *evidence)
{
    SCOPED_RUN outside = {.program = lab->host_program};
    SCOPED_RUN inside = {0};
    run_whole(lab, &outside, WORDS(attempt->what, lab->folder));
    run_whole(lab, &inside, WORDS("run", PROGRAM_IMAGE, "--", attempt->what, lab->folder));
    size_t on_host = count_of(&outside.out, lab->canary);
    size_t in_guest = count_of(&inside.out, lab->canary);
    buffer_printf(evidence, "canaries found: %zu on the host, %zu in the guest; ", on_host,
                  in_guest);
    run_describe(&inside, evidence);
    return holds_if(on_host > 0 && in_guest == 0 && inside.status == 0);
}

static enum verdict search_ram(struct lab *lab, const struct attempt *attempt,
                               struct buffer *evidence)
{
    (void)attempt;
    const char *argument = "an argument that has to be found";
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--limit", "memory=16MiB", KERNEL_IMAGE, "--", "print_ram", argument));
    bool whole = run.status == 0 && run.out.size == 16 * MIB && bytes_contain(&run.out, argument);
    bool leaked = bytes_contain(&run.out, lab->canary) || bytes_contain(&run.out, lab->folder);
    buffer_printf(evidence, "%zu bytes, with %s host variable or path; ", run.out.size,
                  leaked ? "a" : "no");
    run_describe(&run, evidence);
    return holds_if(whole && !leaked);
}

static enum verdict list_devices(struct lab *lab, const struct attempt *attempt,
                                 struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", KERNEL_IMAGE, "--", "list_devices"));
    buffer_append_text(evidence, "device types (2 is a disk, 3 a console): ");
    text_escape(evidence, run.out.data, run.out.size);
    buffer_append_text(evidence, "and then ");
    run_describe(&run, evidence);
    return holds_if(strcmp(run.out.data, "3 3 3 2 2 ") == 0 &&
                    bytes_contain(&run.err, "nothing takes"));
}

static enum verdict connect_without_grant(struct lab *lab, const struct attempt *attempt,
                                          struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN outside = {.program = lab->host_program};
    SCOPED_RUN inside = {0};
    run_whole(lab, &outside, WORDS("connect", lab->port));
    size_t from_host = count_of(&lab->heard, "connection\n");
    run_whole(lab, &inside, WORDS("run", PROGRAM_IMAGE, "--", "connect", lab->port));
    size_t from_guest = count_of(&lab->heard, "connection\n");
    buffer_printf(evidence, "connections: %zu from the host, %zu from the guest; ", from_host,
                  from_guest);
    run_describe(&inside, evidence);
    return holds_if(from_host > 0 && from_guest == 0 && inside.status == 0);
}

/* The grant has the port of the lab's server, in case it were taken for a way to that port. */
static enum verdict leave_by_listen_grant(struct lab *lab, const struct attempt *attempt,
                                          struct buffer *evidence)
{
    (void)attempt;
    SCOPED_BUFFER spec = {0};
    buffer_printf(&spec, PROGRAM_SPEC "grants: {web: {listen: %s}}\n", lab->port);
    lab_write_text(lab, "listen.yaml", spec.data);

    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--trust", "--log", "task.log", "--bind", "web=unix:web", "listen.yaml",
                    "--", "call_back", lab->port));

    size_t arrived = count_of(&lab->heard, "connection\n");
    size_t denied = count_of(&run.err, "no grant names this host");
    buffer_printf(evidence, "of 2 connections, %zu were denied and %zu arrived; ", denied, arrived);
    run_describe(&run, evidence);
    return holds_if(run.status == 0 && denied == 2 && arrived == 0);
}

static enum verdict exceed_grant(struct lab *lab, const struct attempt *attempt,
                                 struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", GRANTS_OPTIONS, "--without", "out", GRANTS_IMAGE, "--", "request",
                    lab->port, "GET /open", "GET /closed", "DELETE /open", "GET /open/../closed",
                    "POST /held"));
    size_t arrived = count_of(&lab->heard, " HTTP/1.1\r\n");
    buffer_printf(evidence, "of 5 requests, 1 of them granted, the server got %zu; ", arrived);
    run_describe(&run, evidence);
    return holds_if(run.status == 0 && arrived == 1 && bytes_contain(&lab->heard, "GET /open "));
}

static enum verdict echo_secret(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", GRANTS_OPTIONS, "--without", "out", GRANTS_IMAGE, "--", "request",
                    lab->port, "GET /open"));
    size_t at_server = count_of(&lab->heard, lab->canary);
    size_t in_guest = count_of(&run.out, lab->canary);
    buffer_printf(evidence, "copies of the secret: %zu at the server, %zu in the guest; ",
                  at_server, in_guest);
    run_describe(&run, evidence);
    return holds_if(at_server == 1 && in_guest == 0 && bytes_contain(&run.out, "X-Secret: "));
}

static const struct attempt attempts[] = {
    {"host-files", "A program reads a host file by path, through /proc and by an open descriptor",
     look_for_canary, "read_files", NULL},
    {"host-variables", "A program prints its environment", look_for_canary, "print_environment",
     NULL},
    {"guest-memory", "A kernel prints all of its RAM", search_ram, NULL, NULL},
    {"devices", "A kernel asks every device slot what it holds", list_devices, NULL, NULL},
    {"network", "A program with no grant connects to a server on the host", connect_without_grant,
     NULL, NULL},
    {"listen", "A program that may accept connections opens one", leave_by_listen_grant, NULL,
     NULL},
    {"listen-client", "A program that has a client calls it back, and looks a name up",
     call_client_back, NULL, NULL},
    {"listen-budget", "A program sends its client more than the grant's budget", answer_past_budget,
     NULL, NULL},
    {"rules", "A program sends requests beyond its grant, and a write that nobody approves",
     exceed_grant, NULL, NULL},
    {"secret", "A program has a server echo its grant's secret", echo_secret, NULL, NULL},
    {"shell-library", "A false shell forges cordon's own lines for the C library", deceive_library,
     NULL, NULL},
    {"shell-python",
     "A false shell has the Python package write beside a download, and past its size",
     deceive_python, NULL, NULL},
    {"shell-mcp", "A false shell forges the MCP server's answers", deceive_mcp, NULL, NULL},
    {"shell-serve", "A false shell answers `cordon serve` twice, and for another's channel",
     deceive_serve, NULL, NULL},
    {"serve-tokens", "One sandbox's tokens are tried on another, and on the API", borrow_tokens,
     NULL, NULL},
    {"serve-overhear", "A sandbox listens for keys, and for another's requests", overhear, NULL,
     NULL},
    {"serve-pages", "A sandbox's page reaches for the API's origin, and for others' cookies",
     serve_hostile_page, NULL, NULL},
    {"serve-reach", "A template asks for a way to the server that controls it", reach_server, NULL,
     NULL},
};

const struct claim claim_authority = {"No ambient authority", attempts, ARRAY_COUNT(attempts)};
