/* /files: reading and writing files. Their bytes stream through, so a file may be of any size. */
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "clients/serve/api/guest.h"
#include "clients/serve/api/handlers.h"

#define BLOCK_SIZE (64 * KIB)
#define FILES_MAX  100000
#define GZIP_BITS  (16 + MAX_WBITS)

struct upload {
    struct MHD_PostProcessor *form; /* NULL if the body is one file's bytes */
    bool is_gzip, is_at_gzip_end;
    z_stream gzip;

    char *path; /* of the file that is open, in the exchange's call */
    uint64_t size;
    json_t *written;
};

/* The library cuts a parameter's text at a NUL, and it would then name another file. */
static bool read_path_parameter(struct exchange *exchange, const char **path)
{
    size_t size = 0;
    *path = NULL;
    MHD_lookup_connection_value_n(exchange->connection, MHD_GET_ARGUMENT_KIND, "path",
                                  strlen("path"), path, &size);
    if (*path && strlen(*path) != size)
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "a path cannot hold a NUL");
    return true;
}

static enum flow add_event(const struct call_event *event, struct buffer *out,
                           struct failure *failure)
{
    if (event->type == SHELL_END)
        return call_ended_well(event, failure) ? FLOW_END : FLOW_BROKEN;

    buffer_append(out, event->bytes, event->size);
    return FLOW_MORE;
}

static enum flow produce_file(struct exchange *exchange, struct buffer *out)
{
    struct call_event event = call_await(exchange->call);
    return add_event(&event, out, &exchange->failure);
}

static bool answer_download(struct exchange *exchange)
{
    const char *path;
    if (!read_path_parameter(exchange, &path))
        return false;
    if (!path)
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "the request needs a path");

    exchange->call = guest_open(exchange, (struct shell_request){SHELL_READ, .path = path});
    if (!exchange->call)
        return false;

    /* The first event tells whether the file can be read, and so decides the status. */
    exchange->flow = produce_file(exchange, &exchange->unsent);
    if (exchange->flow == FLOW_BROKEN)
        return false;

    uint64_t size = exchange->flow == FLOW_END ? 0 : MHD_SIZE_UNKNOWN;
    reply_stream(exchange, MHD_HTTP_OK, "application/octet-stream", size, produce_file);
    reply_add_header(exchange, "Content-Disposition", "attachment");
    return true;
}

static bool close_file(struct exchange *exchange)
{
    struct upload *upload = exchange->state;
    if (!exchange->call)
        return true;

    call_end_input(exchange->call);
    if (!call_finish(exchange->call, &exchange->failure))
        return false;
    call_close(&exchange->call);

    json_auto_t *entry = guest_stat(exchange, upload->path, 0);
    if (!entry)
        return false;
    json_array_append_new(upload->written,
                          json_pack("{sO sO ss}", "name", json_object_get(entry, "name"), "path",
                                    json_object_get(entry, "path"), "type", "file"));
    return true;
}

static bool open_file(struct exchange *exchange, const char *path)
{
    struct upload *upload = exchange->state;
    if (!close_file(exchange))
        return false;
    if (!path)
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "a file needs a path");
    if (json_array_size(upload->written) >= FILES_MAX)
        return refuse(&exchange->failure, FAILURE_TOO_LARGE, "a request writes at most %d files",
                      FILES_MAX);

    free(upload->path);
    upload->path = xstrdup(path);
    upload->size = 0;
    exchange->call = guest_open(exchange, (struct shell_request){SHELL_WRITE, .path = path});
    return exchange->call != NULL;
}

static bool write_bytes(struct exchange *exchange, const char *bytes, size_t size)
{
    struct upload *upload = exchange->state;
    upload->size += size;
    if (size == 0 || call_write(exchange->call, bytes, size))
        return true;

    if (call_finish(exchange->call, &exchange->failure))
        return refuse(&exchange->failure, FAILURE_INTERNAL, "%s was closed too soon", upload->path);
    return false;
}

/* A browser and Node write these three characters of a file's name so (HTML,
 * "multipart/form-data"). */
static char *decode_file_name(const char *name)
{
    static const struct {
        const char *code;
        char letter;
    } escapes[] = {{"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}};

    char *decoded = xstrdup(name), *out = decoded;
    while (*name) {
        *out = *name++;
        for (size_t i = 0; i < ARRAY_COUNT(escapes); i++) {
            if (*out == '%' && strncmp(name, escapes[i].code + 1, 2) == 0) {
                *out = escapes[i].letter;
                name += 2;
            }
        }
        out++;
    }
    *out = '\0';
    return decoded;
}

static enum MHD_Result take_part(void *context, enum MHD_ValueKind kind, const char *key,
                                 const char *file_name, const char *type, const char *encoding,
                                 const char *bytes, uint64_t offset, size_t size)
{
    (void)kind, (void)key, (void)type, (void)encoding;
    struct exchange *exchange = context;
    const struct upload *upload = exchange->state;

    /* A path in the URL wins, since a signature covers only that. */
    const char *path = exchange_parameter(exchange, "path");
    CLEANUP(free_text) char *own_name = file_name ? decode_file_name(file_name) : NULL;
    if (!path)
        path = own_name;

    /* The library may announce a part with no bytes, and then give its first ones. */
    bool is_announced =
        exchange->call && upload->size == 0 && path && strcmp(path, upload->path) == 0;
    if (offset == 0 && !is_announced && !open_file(exchange, path))
        return MHD_NO;
    return write_bytes(exchange, bytes, size) ? MHD_YES : MHD_NO;
}

static bool take_plain(struct exchange *exchange, const char *bytes, size_t size)
{
    struct upload *upload = exchange->state;
    if (!upload->form)
        return write_bytes(exchange, bytes, size);

    if (MHD_post_process(upload->form, bytes, size) != MHD_YES && !exchange->failure.status)
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "the form is malformed");
    return !exchange->failure.status;
}

static bool take_upload(struct exchange *exchange, const char *bytes, size_t size)
{
    struct upload *upload = exchange->state;
    if (!upload->is_gzip)
        return take_plain(exchange, bytes, size);

    z_stream *gzip = &upload->gzip;
    gzip->next_in = (const Bytef *)bytes;
    gzip->avail_in = (uInt)size;
    do {
        /* A gzip file may be several, one after another (RFC 1952 section 2.2). */
        if (upload->is_at_gzip_end)
            inflateReset(gzip);

        char block[BLOCK_SIZE];
        gzip->next_out = (Bytef *)block;
        gzip->avail_out = sizeof block;
        int result = inflate(gzip, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "the body is not gzip");

        upload->is_at_gzip_end = result == Z_STREAM_END;
        if (!take_plain(exchange, block, sizeof block - gzip->avail_out))
            return false;
    } while (gzip->avail_in > 0 || (gzip->avail_out == 0 && !upload->is_at_gzip_end));
    return true;
}

static void release_upload(void *state)
{
    struct upload *upload = state;
    if (upload->form)
        MHD_destroy_post_processor(upload->form);
    inflateEnd(&upload->gzip);
    free(upload->path);
    json_decref(upload->written);
}

static bool begin_upload(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    struct upload *upload = xcalloc(1, sizeof *upload);
    upload->written = json_array();
    exchange->state = upload;
    exchange->release = release_upload;

    const char *path;
    if (!read_path_parameter(exchange, &path))
        return false;

    const char *encoding = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    upload->is_gzip = encoding && strcasecmp(encoding, "gzip") == 0;
    if (encoding && !upload->is_gzip)
        return refuse(failure, FAILURE_BAD_REQUEST, "the only Content-Encoding is gzip");
    if (upload->is_gzip && inflateInit2(&upload->gzip, GZIP_BITS) != Z_OK)
        return refuse(failure, FAILURE_INTERNAL, "cannot start to unpack the body");

    const char *type = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
    if (strncasecmp(type, "multipart/", strlen("multipart/")) != 0)
        return open_file(exchange, path);

    upload->form = MHD_create_post_processor(exchange->connection, BLOCK_SIZE, take_part, exchange);
    if (!upload->form)
        return refuse(failure, FAILURE_BAD_REQUEST, "the form has no boundary");
    return true;
}

static bool answer_upload(struct exchange *exchange)
{
    struct upload *upload = exchange->state;
    bool is_whole = !upload->is_gzip || upload->is_at_gzip_end;
    if (upload->form && MHD_destroy_post_processor(upload->form) != MHD_YES)
        is_whole = false;
    upload->form = NULL;

    if (!is_whole)
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "the body is cut short");
    if (!close_file(exchange))
        return false;

    reply_json(exchange, MHD_HTTP_OK, json_incref(upload->written));
    return true;
}

const struct handler download_file = {.answer = answer_download};
const struct handler upload_files = {begin_upload, take_upload, answer_upload};
