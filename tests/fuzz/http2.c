/* HTTP/2 from a hostile peer, and the answers that are searched for a secret. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/broker/credential/sigv4.h"
#include "net/broker/echo/screen.h"
#include "net/http2/head.h"
#include "net/http2/stream.h"
#include "policy/target.h"
#include "tests/fuzz/fuzz.h"

#define TURNS_MAX 100000
#define SECRET    "Zq9w7Xk2Lp0vRt5y"

/* Written as HTTP/1.1, it is one head with the same fields, one Host, and the same length. */
static void require_one_request(struct head *head)
{
    if (!head_find(head, "Host") || target_check(head->target))
        return;
    REQUIRE(head_find(head, "Host") != header_repeated && !head_find(head, "Transfer-Encoding"));
    head_remove(head, "Content-Length");
    head->count = MIN(head->count, HEAD_FIELDS_MAX - 1);

    CLEANUP(buffer_free) struct buffer text = {0};
    struct head parsed;
    buffer_printf(&text, "%s %s HTTP/1.0\r\n", head->method, head->target);
    head_write_fields(head, &text);
    REQUIRE(!head_parse_request(&parsed, text.data, text.size));
    REQUIRE(parsed.count == head->count + (head->length >= 0));
    REQUIRE(parsed.length == MAX(head->length, HTTP_NO_BODY));
}

/* A body that ends in order has the length that its head gave. */
static void require_stated_length(struct http2_stream *stream, int64_t length)
{
    int64_t total = 0;
    for (struct piece data; http2_read(stream, &data); total += (int64_t)data.size) {
        if (!data.size) {
            REQUIRE(length < 0 || total == length);
            return;
        }
    }
}

static void serve(void *argument)
{
    struct http2_stream *stream = argument;
    struct piece list = {stream->head.data, stream->head.size};
    CLEANUP(buffer_free) struct buffer cookies = {0};
    struct head head;

    /* nghttp2 takes no length from a CONNECT, which is never allowed. */
    if (!http2_parse_request(&head, list, stream->head_only, &cookies) &&
        strcmp(head.method, "CONNECT") != 0) {
        require_stated_length(stream, head.length);
        require_one_request(&head);
        if (http2_send_response(stream, &(struct head){.status = "200", .length = 2}, false) &&
            http2_write(stream, (struct piece){"ok", 2})) {
            http2_end(stream, &(struct head){.count = 1, .fields = {{"a", "b"}}});
            http2_await_sent(stream);
        }
    }
    http2_release(stream, NGHTTP2_NO_ERROR);
}

static void start_serving(struct http2_stream *stream)
{
    stream->owner = fiber_start(serve, stream, NULL);
}

static void await_answer(void *argument)
{
    struct http2_stream *stream = argument;
    struct head head;
    if (http2_await_head(stream) &&
        !http2_parse_response(&head, (struct piece){stream->head.data, stream->head.size},
                              stream->head_only, false)) {
        REQUIRE(strlen(head.status) == 3 && head.status[0] != '1' && head.status[0] != '0');
        require_stated_length(stream, head.length);
    }
    http2_release(stream, NGHTTP2_CANCEL);
}

static void run_session(void *argument)
{
    struct http2_session *session = argument;
    http2_run(session);
    nghttp2_session_del(session->library);
    session->library = NULL;
}

static void settle(int peer)
{
    char room[4096];
    for (size_t turns = 0; loop_is_ready(fiber_loop()); turns++) {
        REQUIRE(turns < TURNS_MAX);
        loop_turn(fiber_loop());
        while (read(peer, room, sizeof room) > 0)
            continue;
    }
}

/* 'c' for a client's frames or else a server's, then the frames that follow an empty SETTINGS. */
void fuzz_http2(struct input input)
{
    static const char settings[] = {0, 0, 0, NGHTTP2_SETTINGS, 0, 0, 0, 0, 0};
    bool from_client = input_byte(&input) == 'c';
    int ends[2];
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);

    struct stream transport;
    struct http2_usage usage = {0};
    struct fiber *writer = NULL;
    struct http2_session session = {&transport, &usage, &writer,
                                    .on_request = from_client ? start_serving : NULL};
    stream_open(&transport, BIO_new_socket(ends[0], BIO_CLOSE), ends[0]);
    http2_open(&session);

    struct head get = {.method = "GET", .target = "/", .length = HTTP_NO_BODY};
    head_add(&get, "Host", "a");
    for (int i = 0; i < 2 && !from_client; i++)
        fiber_start(await_answer, http2_send_request(&session, "http", &get, true), NULL);
    fiber_start(run_session, &session, NULL);
    settle(ends[1]);

    send(ends[1], NGHTTP2_CLIENT_MAGIC, from_client ? NGHTTP2_CLIENT_MAGIC_LEN : 0, 0);
    send(ends[1], settings, sizeof settings, 0);
    while (input.size) {
        struct input part = input_bytes(&input, 64);
        send(ends[1], part.data, part.size, 0);
        settle(ends[1]);
    }
    shutdown(ends[1], SHUT_WR);
    settle(ends[1]);

    REQUIRE(!session.library && !usage.streams && !usage.wide_windows);
    stream_close(&transport);
    close(ends[1]);
}

static const char *screen_all(struct screen *screen, struct input input, size_t step)
{
    while (input.size) {
        struct input part = input_bytes(&input, step);
        for (struct piece rest = {part.data, part.size}; rest.size;) {
            const char *problem = screen_feed(screen, &rest);
            if (problem)
                return problem;
        }
    }
    return screen_finish(screen);
}

/* A step, a kind of answer, then its body. What goes on is the server's own bytes, or stars. */
void fuzz_screen(struct input input)
{
    static const struct header kinds[] = {
        {"Content-Encoding", "gzip"},
        {"Content-Encoding", "deflate"},
        {"Content-Type", "application/grpc"},
        {"Content-Type", "application/vnd.amazon.eventstream"},
        {"Upgrade", "websocket"},
    };
    size_t step = input_byte(&input) % 16 + 1U;
    size_t kind = input_byte(&input) % ARRAY_COUNT(kinds);
    struct head head = {.status = kind == 4 ? "101" : "200", .length = HTTP_UNKNOWN_LENGTH};
    head_add(&head, kinds[kind].name, kinds[kind].value);

    CLEANUP(secrets_free) struct secrets secrets = {0};
    CLEANUP(screen_free) struct screen screen = {.secrets = &secrets};
    secrets_add(&secrets, SECRET);
    REQUIRE(!screen_begin(&screen, &head));

    const char *problem = screen_all(&screen, input, step);
    const struct buffer *out = &screen.out;
    REQUIRE(problem ? out->size <= input.size : out->size == input.size);
    for (size_t i = 0; i < out->size; i++)
        REQUIRE(out->data[i] == input.data[i] || (out->data[i] == '*' && kind >= 2));

    /* Messages are searched one by one, so there it may lie across two. */
    REQUIRE(kind >= 2 || !out->size || !memmem(out->data, out->size, SECRET, strlen(SECRET)));
}

/* An aws-chunked body. Signing changes nothing but signatures. */
void fuzz_chunks(struct input input)
{
    struct head head = {.method = "PUT", .target = "/"};
    head_add(&head, "X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
    CLEANUP(outgoing_free) struct outgoing request;
    outgoing_init(&request, &head, "a", (struct piece){input.data, input.size});
    sigv4_sign(&request, &(struct credential){.service = "s3", .region = "r"}, "id:" SECRET, 0,
               &(struct error){""});

    REQUIRE(request.body.size == input.size);
    for (size_t i = 0; i < input.size; i++) {
        size_t from = i - MIN(i, 64 + strlen("signature="));
        REQUIRE(request.body.data[i] == input.data[i] ||
                memmem(input.data + from, i - from, "signature", strlen("signature")));
    }
}
