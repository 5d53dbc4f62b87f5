/* The HTTP parser, under the stream that feeds it, with the input cut at every point. */
#include <errno.h>
#include <string.h>

#include "net/stream.h"
#include "tests/unit/unit.h"

/* A transport that gives `first` bytes, and then `step` at a time. It never has to wait. */
struct source {
    struct piece rest;
    size_t first, step;
};

static int source_read(BIO *transport, char *bytes, int room)
{
    struct source *source = BIO_get_data(transport);
    size_t size = MIN(MIN(source->first, source->rest.size), (size_t)room);
    memcpy(bytes, source->rest.data, size);
    *source = (struct source){
        {source->rest.data + size, source->rest.size - size}, source->step, source->step};
    return (int)size;
}

/* Describes each request as "METHOD TARGET [BODY]", and the end as "." or, if refused, "!". */
static void transcribe(struct source source, struct buffer *out)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "source");
    BIO_meth_set_read(method, source_read);
    BIO *transport = BIO_new(method);
    BIO_set_data(transport, &source);
    struct stream stream;
    struct buffer text = {0};
    struct head head;
    stream_open(&stream, transport, -1);
    bool ok = true, refused = false;
    while (ok && stream_read_head(&stream, &text) &&
           !(refused = head_parse_request(&head, text.data, text.size))) {
        buffer_printf(out, "%s %s [", head.method, head.target);
        struct body body = body_begin(&head);
        for (struct piece data; (ok = stream_read_body(&stream, &body, &data)) && data.size;)
            buffer_append(out, data.data, data.size);
        buffer_append_text(out, ok ? "]" : "");
    }
    buffer_append_text(out, refused || stream.cause == EBADMSG ? "!" : ".");
    buffer_free(&text);
    stream_close(&stream);
    BIO_meth_free(method);
}

static void expect(const char *input, size_t size, size_t first, size_t step, const char *expected)
{
    struct buffer seen = {0};
    transcribe((struct source){{input, size}, first, step}, &seen);
    ck_assert_msg(strcmp(seen.data, expected) == 0, "%.200s cut at %zu gave %s", input, first,
                  seen.data);
    buffer_free(&seen);
}

static void expect_at_every_split(const char *input, size_t size, const char *expected)
{
    for (size_t first = 1; first <= size; first++)
        expect(input, size, first, size, expected);
    expect(input, size, 1, 1, expected);
}

#define POST    "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define NEXT    "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"

START_TEST(pipelined_requests_parse_alike_at_every_split)
{
    static const char input[] =
        "GET /a HTTP/1.1\r\nHost: a\r\nEmpty:\r\n\r\n" POST
        "Content-Length:\t18 \r\n\r\nGET / HTTP/1.1\r\n\r\n\r\n" CHUNKED
        "5;x=y\r\n0\r\n\r\n\r\nA\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\n" POST
        "Content-Length: 0\r\n\r\nGET /old HTTP/1.0\r\n\r\n";
    expect_at_every_split(input, sizeof input - 1,
                          "GET /a []POST / [GET / HTTP/1.1\r\n\r\n]POST / "
                          "[0\r\n\r\n0123456789]POST / []GET /old [].");
}

START_TEST(ambiguous_heads_are_refused_at_every_split)
{
    static const char *const inputs[] = {
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx" NEXT,
        POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" NEXT,
        POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        POST "Content-Length: +1\r\n\r\nx",
        POST "Content-Length: 1, 1\r\n\r\nx",
        POST "Content-Length:\r\n\r\n",
        POST "Content-Length: 18446744073709551617\r\n\r\nx",
        POST "A: b\r\n c: d\r\n\r\n",
        POST "A: b\r\n\tc\r\n\r\n",
        POST "A: b\nC: d\r\n\r\n",
        POST "A: b\rC: d\r\n\r\n",
        POST ": b\r\n\r\n",
        POST "\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "GET / HTTP/1.1\nHost: a\n\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET  / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.2\r\nHost: a\r\n\r\n",
        "GET /\r\n\r\n",
        "\x16\x03\x01",
        "\n" NEXT,
        "\r" NEXT,
    };
    for (size_t i = 0; i < ARRAY_COUNT(inputs); i++)
        expect_at_every_split(inputs[i], strlen(inputs[i]), "!");
    static const char nul[] = POST "A: b\0c\r\n\r\n";
    expect_at_every_split(nul, sizeof nul - 1, "!");
}

START_TEST(bad_chunks_are_refused_at_every_split)
{
    static const char *const inputs[] = {
        CHUNKED "1\nx\r\n",        CHUNKED "0x1\r\nx\r\n",
        CHUNKED "-1\r\n",          CHUNKED "\r\n",
        CHUNKED "1 \r\nx\r\n",     CHUNKED "10000000000000001\r\nx\r\n",
        CHUNKED "1;a\rb\r\nx\r\n", CHUNKED "0\r\n\n" NEXT,
    };
    for (size_t i = 0; i < ARRAY_COUNT(inputs); i++)
        expect_at_every_split(inputs[i], strlen(inputs[i]), "POST / [!");
    static const char overlong[] = CHUNKED "1\r\nxy\r\n0\r\n\r\n", cut[] = CHUNKED "2\r\nx";
    expect_at_every_split(overlong, sizeof overlong - 1, "POST / [x!");
    expect_at_every_split(cut, sizeof cut - 1, "POST / [x.");
}

static void expect_padded(const char *before, const char *pad, size_t count, const char *after,
                          const char *expected)
{
    struct buffer input = {0};
    buffer_append_text(&input, before);
    while (count--)
        buffer_append_text(&input, pad);
    buffer_append_text(&input, after);
    expect(input.data, input.size, 1000, 1000, expected);
    buffer_free(&input);
}

START_TEST(sizes_have_limits)
{
    size_t room = HEAD_SIZE_MAX - strlen(POST "A: \r\n\r\n");
    expect_padded(POST "A: ", "a", room, "\r\n\r\n", "POST / [].");
    expect_padded(POST "A: ", "a", room + 1, "\r\n\r\n", "!");
    expect_padded(POST, "A: b\r\n", HEAD_FIELDS_MAX - 1, "\r\n", "POST / [].");
    expect_padded(POST, "A: b\r\n", HEAD_FIELDS_MAX, "\r\n", "!");
    expect_padded(CHUNKED "1;", "a", BODY_LINE_MAX, "", "POST / [!");
}

START_TEST(responses_are_framed_by_status_and_method)
{
    static const struct {
        const char *text;
        int64_t length;
        bool to_head, close;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", 5, false, false},
        {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", HTTP_NO_BODY, true, false},
        {"HTTP/1.1 304\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_NO_BODY, false, false},
        {"HTTP/1.1 204 None\r\nConnection: a, Close\r\n\r\n", HTTP_NO_BODY, false, true},
        {"HTTP/1.1 200 OK\r\n\r\n", HTTP_UNKNOWN_LENGTH, false, true},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct buffer text = {0};
        struct head head;
        buffer_append_text(&text, cases[i].text);
        ck_assert_ptr_null(head_parse_response(&head, text.data, text.size, cases[i].to_head));
        ck_assert(head.length == cases[i].length && head.close == cases[i].close);
        buffer_free(&text);
    }
}

START_TEST(typed_heads_cannot_carry_framing_in_their_text)
{
    static const char *const bad[] = {
        "",
        "-1|GET|",
        "-3|GET|/|",
        "x|GET|/|",
        "-1|GET /a|/|",
        "-1|GET|/\r\n|",
        "-1|GET|/|A|",
        "-1|GET|/|A|b",
        "-1|GET|/|A: b|c|",
        "-1|GET|/|A|b\r\nC: d|",
        "-1|GET|/||b|",
        "5|GET|/|A|b|",
    };
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++) {
        char payload[32];
        size_t size = strlen(bad[i]);
        for (size_t at = 0; at < size; at++)
            payload[at] = (char)(bad[i][at] == '|' ? '\0' : bad[i][at]);
        struct head head;
        bool control = i == ARRAY_COUNT(bad) - 1;
        ck_assert_msg(head_decode(&head, payload, size) == control, "%s", bad[i]);
    }
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, pipelined_requests_parse_alike_at_every_split);
    tcase_add_test(tests, ambiguous_heads_are_refused_at_every_split);
    tcase_add_test(tests, bad_chunks_are_refused_at_every_split);
    tcase_add_test(tests, sizes_have_limits);
    tcase_add_test(tests, responses_are_framed_by_status_and_method);
    tcase_add_test(tests, typed_heads_cannot_carry_framing_in_their_text);
}
