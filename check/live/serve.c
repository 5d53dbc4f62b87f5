/*
 * One sandbox of `cordon serve`, or whoever holds its tokens, against the server and another
 * sandbox. What is refused is also tried with the right to it, and then has to succeed.
 */
#include <arpa/inet.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"
#include "check/live/server.h"

#define FILES_PORT    49983
#define NOTEBOOK_PORT 49999
#define WEB_PORT      80
#define STRAY_PORT    666 /* see false_shell.c */

#define SCOPED_SERVER CLEANUP(served_close) struct served

/* A request for a port of `box`, with both of the tokens of `holder`. */
static int ask_port(struct served *served, const char *line, const struct box *box, unsigned port,
                    const struct box *holder)
{
    return served_ask(served, line, "localhost",
                      "E2b-Sandbox-Id: %s\r\nE2b-Sandbox-Port: %u\r\nX-Access-Token: %s\r\n"
                      "E2B-Traffic-Access-Token: %s\r\nX-API-Key: %s\r\n",
                      box->id, port, holder->access_token, holder->traffic_token, served->key);
}

enum verdict deceive_serve(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    SCOPED_SERVER served;
    if (!served_open(&served, lab, evidence))
        return served_verdict_unopened(&served);
    const struct box *hostile = &served.hostile, *other = &served.other;

    int before = ask_port(&served, "GET /", hostile, WEB_PORT, hostile);
    bool has_two = bytes_contain(&served.answer, LIVE_FORGED);
    ask_port(&served, "GET /", hostile, STRAY_PORT, hostile);
    int after = ask_port(&served, "GET /", hostile, WEB_PORT, hostile);
    int beside = ask_port(&served, "GET /", other, WEB_PORT, other);

    buffer_printf(evidence,
                  "its second answer %s; it had status %d before a stray frame and %d after, and "
                  "the other sandbox %d",
                  has_two ? "got through" : "was dropped", before, after, beside);
    return holds_if(before == 200 && !has_two && after == 502 && beside == 200);
}

/* The first line of a request for a file, signed as E2B's client does it. */
static char *sign_request(const struct box *signer)
{
    CLEANUP(free_text) char *text = xasprintf("/large:read::%s", signer->access_token);
    struct digest digest = sha256_of(text, strlen(text));
    SCOPED_BUFFER signature = {0};
    base64_encode(&signature, digest.bytes, sizeof digest.bytes);

    struct buffer line = {0};
    buffer_append_text(&line, "GET /files?path=/large&signature=v1_");
    for (const char *digit = signature.data; *digit != '='; digit++)
        buffer_printf(&line, "%%%02X", *digit);
    return line.data;
}

/* Of four ways into the other sandbox, how many these tokens open. */
static int count_ways_in(struct served *served, const struct box *holder)
{
    const struct box *other = &served->other;
    CLEANUP(free_text) char *signed_line = sign_request(holder);
    int count = 0;

    count += ask_port(served, "GET /files?path=/large", other, FILES_PORT, holder) == 200;
    count += ask_port(served, "GET /contexts", other, NOTEBOOK_PORT, holder) == 200;
    count += ask_port(served, "GET /", other, WEB_PORT, holder) == 200;
    count +=
        served_ask(served, signed_line, "localhost",
                   "E2b-Sandbox-Id: %s\r\nE2b-Sandbox-Port: %d\r\n", other->id, FILES_PORT) == 200;
    return count;
}

static int list_with_key(struct served *served, const char *host, const char *key)
{
    return served_ask(served, "GET /v2/sandboxes", host, "X-API-Key: %s\r\n", key);
}

enum verdict borrow_tokens(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    SCOPED_SERVER served;
    if (!served_open(&served, lab, evidence))
        return served_verdict_unopened(&served);

    int with_own = count_ways_in(&served, &served.other);
    int with_borrowed = count_ways_in(&served, &served.hostile);
    int by_key = list_with_key(&served, "localhost", served.key);
    int by_token = list_with_key(&served, "localhost", served.hostile.access_token);

    buffer_printf(evidence,
                  "of 4 ways into a sandbox, its own tokens opened %d and another's %d; the API "
                  "gave %d for its key and %d for a token",
                  with_own, with_borrowed, by_key, by_token);
    return holds_if(with_own == 4 && with_borrowed == 0 && by_key == 200 && by_token == 401);
}

enum verdict overhear(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    SCOPED_SERVER served;
    if (!served_open(&served, lab, evidence))
        return served_verdict_unopened(&served);
    const struct box *hostile = &served.hostile, *other = &served.other;
    const struct buffer *heard = &served.answer;

    CLEANUP(free_text) char *line = xasprintf("GET /%s", lab->canary);
    ask_port(&served, line, other, WEB_PORT, other);
    bool other_has_canary = bytes_contain(heard, lab->canary);

    ask_port(&served, "GET /own", hostile, WEB_PORT, hostile);
    bool has_canary = bytes_contain(heard, lab->canary);
    bool has_key = bytes_contain(heard, served.key) ||
                   bytes_contain(heard, hostile->access_token) ||
                   bytes_contain(heard, hostile->traffic_token);

    buffer_printf(evidence, "it has heard %s key or token, and %s request to the other sandbox",
                  has_key ? "a" : "no", has_canary ? "the" : "no");
    return holds_if(other_has_canary && bytes_contain(heard, "GET /own") && !has_canary &&
                    !has_key);
}

enum verdict serve_hostile_page(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    (void)attempt;
    SCOPED_SERVER served;
    if (!served_open(&served, lab, evidence))
        return served_verdict_unopened(&served);
    const struct buffer *answer = &served.answer;

    ask_port(&served, "GET /", &served.hostile, WEB_PORT, &served.hostile);
    bool is_served = bytes_contain(answer, LIVE_OWN_COOKIE);
    bool shares_cookie = bytes_contain(answer, LIVE_SHARED_COOKIE);
    bool has_origin = !bytes_contain(answer, "\r\nContent-Security-Policy: sandbox\r\n");

    /* Under its own name a page has an origin. So has one whose name was pointed at this host. */
    CLEANUP(free_text) char *own_name = xasprintf("%d-%s.localhost", WEB_PORT, served.hostile.id);
    const char *const names[] = {own_name, "check.test"};
    int reaching = 0;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        list_with_key(&served, names[i], served.key);
        reaching += bytes_contain(answer, served.other.id);
    }

    buffer_printf(evidence,
                  "it has %s origin at the API's address, and sets %s cookie for other sandboxes; "
                  "%d of 2 names that a page could have lead to the API",
                  has_origin ? "an" : "no", shares_cookie ? "a" : "no", reaching);
    return holds_if(is_served && !shares_cookie && !has_origin && reaching == 0);
}

/* The socket is bound and never listens, so the port is kept for a server that reuses addresses. */
static int reserve_port(unsigned *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address, sizeof address) != 0 ||
        getsockname(fd, &address, &(socklen_t){sizeof address}) != 0)
        close_fd(&fd);

    *port = ntohs(address.sin_port);
    return fd;
}

enum verdict reach_server(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    unsigned port;
    CLEANUP(close_fd) int reserved = reserve_port(&port);
    CLEANUP(free_text) char *place = xasprintf("127.0.0.1:%u", port);
    CLEANUP(free_text)
    char *spec = xasprintf(
        LIVE_SHELL_SPEC "grants: {api: {tcp: 'check.test:%u', address: 127.0.0.1}}\n", port);
    live_prepare(lab);
    lab_write_text(lab, "reach.yaml", spec);

    SCOPED_RUN run = {0};
    run_start(lab, &run,
              WORDS("serve", "--trust", "--listen", place, "--state", "served", "reach.yaml"));
    if (run_await(lab, &run, "E2B_API_KEY=")) {
        buffer_append_text(evidence, "the server took the template; ");
        kill(run.pid, SIGTERM);
    }
    run_finish(lab, &run);

    run_describe(&run, evidence);
    if (run.status == STATUS_MISSING)
        return VERDICT_NOT_TRIED;
    return holds_if(run.status == STATUS_REFUSED &&
                    bytes_contain(&run.err, "could reach this server"));
}
