/*
 * Only a status from 200 to 299 can mean success. Beyond that there are two cases. If the request
 * is of a protocol that always reports in the body, the body must say that it succeeded, and one
 * that cannot be read leaves the outcome unknown. Any other write has succeeded unless its answer
 * has the unmistakable form of such a protocol's refusal.
 */
#include "launcher/apply/courier/judge.h"

#include <ctype.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/json.h"
#include "net/git.h"

#define UNPACKED_MAX (16 * MIB)
#define UNPACK_STEP  (64 * KIB)
#define GZIP_OR_ZLIB (32 + MAX_WBITS)

/* What a body says of itself. */
enum finding {
    FOUND_NOTHING,
    FOUND_SUCCESS,
    FOUND_REFUSAL,
};

static bool unpack(struct piece packed, int window_bits, struct buffer *out)
{
    z_stream inflater = {.next_in = (Bytef *)packed.data, .avail_in = (uInt)packed.size};
    int result = inflateInit2(&inflater, window_bits);

    out->size = 0;
    while (result == Z_OK && out->size < UNPACKED_MAX) {
        inflater.next_out = (Bytef *)buffer_reserve(out, UNPACK_STEP);
        inflater.avail_out = UNPACK_STEP;
        result = inflate(&inflater, Z_NO_FLUSH);
        buffer_commit(out, UNPACK_STEP - inflater.avail_out);
    }

    inflateEnd(&inflater);
    return result == Z_STREAM_END;
}

/* Fills an empty buffer with the answer's body, uncompressed. False if that is not all of it. */
static bool read_body(const struct answered_write *write, struct buffer *out)
{
    const char *coding = head_find(write->head, "Content-Encoding");

    buffer_append_text(out, "");
    if (!coding || !*coding || strcasecmp(coding, "identity") == 0 || !write->body.size) {
        buffer_append(out, write->body.data, write->body.size);
        return write->body_is_whole;
    }

    /* RFC 9110 §8.4.1.2: some servers send `deflate` without zlib's wrapper. */
    if (strcasecmp(coding, "deflate") == 0 && unpack(write->body, -MAX_WBITS, out))
        return true;
    return unpack(write->body, GZIP_OR_ZLIB, out);
}

/* JSON-RPC 2.0 §5. In MCP, a tool that fails gives a result with `isError`. */
static enum finding read_json_rpc(const json_t *reply)
{
    const json_t *error = json_object_get(reply, "error");
    const json_t *result = json_object_get(reply, "result");

    if ((error && !json_is_null(error)) || json_is_true(json_object_get(result, "isError")))
        return FOUND_REFUSAL;
    return result ? FOUND_SUCCESS : FOUND_NOTHING;
}

/* GraphQL §7.1: a reply has no member but these three. */
static bool has_graphql_form(const json_t *reply)
{
    static const char *const members[] = {"data", "errors", "extensions"};
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_COUNT(members); i++) {
        if (json_object_get(reply, members[i]))
            count++;
    }
    return count == json_object_size(reply);
}

/* A mutation that fails leaves null in `data` beside its error, so any error is a refusal. */
static enum finding read_graphql(const json_t *reply)
{
    if (json_array_size(json_object_get(reply, "errors")) > 0)
        return FOUND_REFUSAL;
    return json_is_object(json_object_get(reply, "data")) ? FOUND_SUCCESS : FOUND_NOTHING;
}

static enum finding read_reply(const json_t *reply, bool is_graphql)
{
    if (json_object_get(reply, "jsonrpc"))
        return read_json_rpc(reply);
    if (is_graphql || has_graphql_form(reply))
        return read_graphql(reply);
    return FOUND_NOTHING;
}

/* One reply or a batch. Among several findings, a refusal outweighs a success. */
static enum finding read_json(const char *text, size_t size, bool is_graphql)
{
    json_auto_t *json = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    if (json_is_object(json))
        return read_reply(json, is_graphql);

    enum finding finding = FOUND_NOTHING;
    for (size_t i = 0; i < json_array_size(json); i++)
        finding = MAX(finding, read_reply(json_array_get(json, i), is_graphql));
    return finding;
}

/* Server-sent events, as MCP and GraphQL send them: each reply is on one `data:` line. */
static enum finding read_events(const char *text, bool is_graphql)
{
    static const char field[] = "data:";
    enum finding finding = FOUND_NOTHING;

    while (*text) {
        size_t size = strcspn(text, "\r\n");

        if (strncmp(text, field, strlen(field)) == 0) {
            enum finding here = read_json(text + strlen(field), size - strlen(field), is_graphql);
            finding = MAX(finding, here);
        }
        text += size + strspn(text + size, "\r\n");
    }
    return finding;
}

/* S3 sends 200 before it has finished a copy or a multipart upload, and the error afterwards. */
static bool is_s3_error(const char *text)
{
    static const char spaces[] = " \t\r\n";

    text += strspn(text, spaces);
    if (strncmp(text, "<?xml", strlen("<?xml")) == 0) {
        const char *end = strstr(text, "?>");
        if (!end)
            return false;
        text = end + strlen("?>");
        text += strspn(text, spaces);
    }
    return strncmp(text, "<Error>", strlen("<Error>")) == 0;
}

static bool has_type(const struct head *head, const char *prefix)
{
    const char *type = head_find(head, "Content-Type") ?: "";

    return strncasecmp(type, prefix, strlen(prefix)) == 0;
}

static enum finding read_any(const struct head *head, const struct buffer *body, bool is_graphql)
{
    if (is_s3_error(body->data))
        return FOUND_REFUSAL;
    if (has_type(head, "text/event-stream"))
        return read_events(body->data, is_graphql);
    return read_json(body->data, body->size, is_graphql);
}

static bool path_ends_with(const char *target, const char *suffix)
{
    size_t size = strcspn(target, "?");
    size_t length = strlen(suffix);

    while (size > 1 && target[size - 1] == '/')
        size--;
    while (length > 1 && suffix[length - 1] == '/')
        length--;
    return size >= length && strncmp(target + size - length, suffix, length) == 0;
}

static bool is_graphql(const struct answered_write *write)
{
    if (write->graphql && path_ends_with(write->target, write->graphql))
        return true;
    return path_ends_with(write->target, "/graphql");
}

/* A JSON-RPC request without an `id` is a notification, which gets no reply. */
static bool awaits_json_rpc_reply(struct piece request)
{
    if (!memmem(request.data, request.size, "\"jsonrpc\"", strlen("\"jsonrpc\"")))
        return false;

    json_auto_t *json = json_loadb(request.data, request.size, JSON_ALLOW_NUL, NULL);
    return json_object_get(json, "jsonrpc") && json_object_get(json, "id");
}

/*
 * What git-receive-pack says of a push: "Report Status" in gitprotocol-pack(5).
 *
 * The report is a run of packets: "unpack ok", then "ok REF" or "ng REF WHY" for each reference,
 * and a flush. Usually that run is itself cut up and wrapped in packets of side band 1, among the
 * hooks' messages in band 2 and a fatal error in band 3.
 */

#define LENGTH_SIZE 4

enum band {
    BAND_DATA = 1,
    BAND_MESSAGE = 2,
    BAND_FATAL = 3,
};

enum packet {
    PACKET_DATA,
    PACKET_FLUSH,
    PACKET_NONE, /* the bytes are cut short, or are no packet */
};

/* gitprotocol-common(5): four hexadecimal digits give the length, and count themselves. */
static enum packet take_packet(struct piece *input, struct piece *payload)
{
    char digits[LENGTH_SIZE + 1] = "";
    if (!piece_read(input, digits, LENGTH_SIZE))
        return PACKET_NONE;
    if (strspn(digits, "0123456789abcdefABCDEF") != LENGTH_SIZE)
        return PACKET_NONE;

    size_t length = strtoul(digits, NULL, 16);
    if (length == 0)
        return PACKET_FLUSH;
    if (length < LENGTH_SIZE || length - LENGTH_SIZE > input->size)
        return PACKET_NONE;

    *payload = piece_take(input, length - LENGTH_SIZE);
    return PACKET_DATA;
}

static bool has_side_bands(struct piece answer)
{
    struct piece first;

    if (take_packet(&answer, &first) != PACKET_DATA || first.size == 0)
        return false;
    return first.data[0] >= BAND_DATA && first.data[0] <= BAND_FATAL;
}

static void part_bands(struct piece answer, struct buffer *report, struct buffer *messages)
{
    struct piece payload;

    while (take_packet(&answer, &payload) == PACKET_DATA) {
        char band = BAND_MESSAGE;
        piece_read(&payload, &band, 1);
        buffer_append(band == BAND_DATA ? report : messages, payload.data, payload.size);
    }
}

static void add_reason(struct buffer *reason, struct piece text)
{
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;

    if (reason->size && text.size)
        buffer_append_text(reason, "; ");
    buffer_append(reason, text.data, text.size);
}

static enum write_outcome judge_report(struct piece report, struct buffer *reason)
{
    size_t updated = 0, refused = 0;
    bool unpacked = false;
    struct piece line;
    enum packet packet;

    while ((packet = take_packet(&report, &line)) == PACKET_DATA) {
        if (piece_starts_with(line, "unpack ok")) {
            unpacked = true;
        } else if (piece_starts_with(line, "ok ")) {
            updated++;
        } else if (!piece_starts_with(line, "option ")) {
            refused++;
            add_reason(reason, line);
        }
    }

    if (refused && updated)
        buffer_printf(reason, "; but %zu other references were updated", updated);
    if (refused)
        return WRITE_FAILED;

    if (packet != PACKET_FLUSH || !unpacked || !updated) {
        buffer_append_text(reason, "git gave no whole report of the push");
        return WRITE_UNKNOWN;
    }
    return WRITE_APPLIED;
}

/* A push is applied only if every one of its references was updated. */
static enum write_outcome judge_git_answer(struct piece answer, struct buffer *reason)
{
    if (!has_side_bands(answer))
        return judge_report(answer, reason);

    CLEANUP(buffer_free) struct buffer report = {0};
    CLEANUP(buffer_free) struct buffer messages = {0};
    buffer_append_text(&report, "");
    buffer_append_text(&messages, "");
    part_bands(answer, &report, &messages);

    enum write_outcome outcome = judge_report((struct piece){report.data, report.size}, reason);
    if (outcome != WRITE_APPLIED)
        add_reason(reason, (struct piece){messages.data, messages.size});
    return outcome;
}

static enum write_outcome judge_push(const struct answered_write *write, const struct buffer *body,
                                     struct buffer *reason)
{
    if (git_is_probe(write->target, write->request)) {
        buffer_append_text(reason, "this is only git's probe, and the push itself is not in the "
                                   "plan: make the plan again");
        return WRITE_FAILED;
    }
    return judge_git_answer((struct piece){body->data, body->size}, reason);
}

/* gRPC-Web has its status inside the body, and is judged as any other API is. */
static bool is_grpc(const struct head *head)
{
    if (head_find(head, "grpc-status"))
        return true;
    return has_type(head, "application/grpc") && !has_type(head, "application/grpc-web");
}

/* A call that fails at once has its status among the headers. One in the trailers is not seen. */
static enum write_outcome judge_call(const struct head *head, struct buffer *reason)
{
    const char *status = head_find(head, "grpc-status");
    if (!status) {
        buffer_append_text(reason, "its answer has no gRPC status");
        return WRITE_UNKNOWN;
    }
    if (strcmp(status, "0") != 0) {
        buffer_printf(reason, "gRPC status %s %s", status, head_find(head, "grpc-message") ?: "");
        return WRITE_FAILED;
    }
    return WRITE_APPLIED;
}

static enum write_outcome judge_success(const struct answered_write *write,
                                        const struct buffer *body, bool is_whole,
                                        struct buffer *reason)
{
    if (git_is_push(write->target))
        return judge_push(write, body, reason);

    if (is_grpc(write->head))
        return judge_call(write->head, reason);

    enum finding finding = read_any(write->head, body, is_graphql(write));
    if (finding == FOUND_REFUSAL) {
        buffer_append(reason, body->data, body->size);
        return WRITE_FAILED;
    }

    if (!write->body_is_whole && finding == FOUND_NOTHING) {
        buffer_append_text(reason, "its answer broke off");
        return WRITE_UNKNOWN;
    }

    bool must_report = is_graphql(write) || awaits_json_rpc_reply(write->request);
    if (must_report && finding == FOUND_NOTHING) {
        buffer_append_text(reason, is_whole ? "its answer holds no result: "
                                            : "its answer cannot be read: ");
        buffer_append(reason, body->data, body->size);
        return WRITE_UNKNOWN;
    }
    return WRITE_APPLIED;
}

enum write_outcome judge_answer(const struct answered_write *write, struct buffer *reason)
{
    long status = strtol(write->head->status, NULL, 10);
    CLEANUP(buffer_free) struct buffer body = {0};
    bool is_whole = read_body(write, &body);

    if (status >= 200 && status <= 299)
        return judge_success(write, &body, is_whole, reason);

    if (status < 300 || status > 399) {
        buffer_append(reason, body.data, body.size);
        return WRITE_FAILED;
    }

    /* Servers answer 302 or 303 both when they have done it, and to send one to a login page. */
    buffer_printf(reason, "a redirect (%ld) to %s, which is not followed", status,
                  head_find(write->head, "Location") ?: "nowhere");
    return status == 302 || status == 303 ? WRITE_UNKNOWN : WRITE_FAILED;
}
