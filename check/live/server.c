#include "check/live/server.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

#define ANSWER_MAX MIB
#define ANNOUNCED  "E2B_API_URL=http://127.0.0.1:%5[0-9] E2B_SANDBOX_URL=%*s E2B_API_KEY=%63s"

static int exchange(struct served *served, const struct buffer *request)
{
    const struct timeval patience = {.tv_sec = LAB_PATIENCE_MS / 1000};
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtoul(served->port, NULL, 10)),
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    buffer_free(&served->answer);

    CLEANUP(close_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (lab_interrupted || connect(fd, &address, sizeof address) != 0)
        return 0;
    if (write_all(fd, request->data, request->size))
        read_to_end(fd, &served->answer, ANSWER_MAX);

    if (served->answer.size < strlen("HTTP/1.1 200"))
        return 0;
    return (int)strtol(served->answer.data + strlen("HTTP/1.1 "), NULL, 10);
}

int served_ask(struct served *served, const char *line, const char *host, const char *format, ...)
{
    SCOPED_BUFFER request = {0};
    buffer_printf(&request, "%s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n", line, host);

    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&request, format, arguments);
    va_end(arguments);

    buffer_append_text(&request, "\r\n");
    return exchange(served, &request);
}

static bool make_box(struct served *served, const char *wishes, struct box *box)
{
    SCOPED_BUFFER request = {0};
    buffer_printf(&request,
                  "POST /v2/sandboxes HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
                  "X-API-Key: %s\r\nContent-Length: %zu\r\n\r\n%s",
                  served->key, strlen(wishes), wishes);
    if (exchange(served, &request) != 201)
        return false;

    json_t *made = json_loads(strstr(served->answer.data, "\r\n\r\n") ?: "", 0, NULL);
    json_array_append_new(served->made, made);
    *box = (struct box){json_get_text(made, "sandboxID"), json_get_text(made, "envdAccessToken"),
                        json_get_text(made, "trafficAccessToken")};
    return box->id && box->access_token && box->traffic_token;
}

bool served_open(struct served *served, struct lab *lab, struct buffer *evidence)
{
    *served = (struct served){.lab = lab, .made = json_array()};
    live_prepare(lab);
    run_start(lab, &served->run,
              WORDS("serve", "--listen", "127.0.0.1:0", "--state", "served", LIVE_SHELL_IMAGE));

    /* The three lines come in one write. */
    bool listens = run_await(lab, &served->run, "E2B_API_KEY=");
    if (!listens || sscanf(served->run.out.data, ANNOUNCED, served->port, served->key) != 2) {
        run_finish(lab, &served->run);
        served->lab = NULL;
        buffer_append_text(evidence, "`cordon serve` did not start: ");
        run_describe(&served->run, evidence);
        return false;
    }

    const char *private = "{\"templateID\":\"base\",\"network\":{\"allowPublicTraffic\":false}}";
    bool are_made = make_box(served, "{\"templateID\":\"base\"}", &served->hostile);
    if (are_made)
        are_made = make_box(served, private, &served->other);
    if (!are_made)
        buffer_append_text(evidence, "`cordon serve` made no sandboxes");
    return are_made;
}

/* The dynamic loader gives that status where libmicrohttpd is missing, which only the server needs.
 */
enum verdict served_verdict_unopened(const struct served *served)
{
    return served->run.status == STATUS_MISSING ? VERDICT_NOT_TRIED : VERDICT_BROKEN;
}

static void kill_box(struct served *served, const struct box *box)
{
    CLEANUP(free_text) char *line = xasprintf("DELETE /sandboxes/%s", box->id ?: "none");
    served_ask(served, line, "localhost", "X-API-Key: %s\r\n", served->key);
}

void served_close(struct served *served)
{
    /* A server that is told to stop would first save them. */
    if (served->lab) {
        kill_box(served, &served->hostile);
        kill_box(served, &served->other);
        kill(served->run.pid, SIGTERM);
        run_finish(served->lab, &served->run);
    }

    run_free(&served->run);
    json_decref(served->made);
    buffer_free(&served->answer);
}
