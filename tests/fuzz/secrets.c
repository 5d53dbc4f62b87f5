/* The answers that are searched for a secret, and the uploads that are signed with one. */

#include "net/broker/credential/credential.h"
#include "net/broker/credential/sigv4.h"
#include "net/broker/echo/screen.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/release.h"

#define SECRET "Zq9w7Xk2Lp0vRt5y"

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
    head_add(&head, "Host", "a");
    head_add(&head, "X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
    CLEANUP(outgoing_free)
    struct outgoing request = {.head = head, .body = {input.data, input.size}};
    sigv4_sign(&request, &(struct credential){.service = "s3", .region = "r"}, "id:" SECRET, 0,
               &(struct error){""});

    REQUIRE(request.body.size == input.size);
    for (size_t i = 0; i < input.size; i++) {
        size_t from = i - MIN(i, 64 + strlen("signature="));
        REQUIRE(request.body.data[i] == input.data[i] ||
                memmem(input.data + from, i - from, "signature", strlen("signature")));
    }
}
