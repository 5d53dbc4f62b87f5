#include "clients/serve/http/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define STREAM_BLOCK (256 * KIB)

void exchange_free(struct exchange *exchange)
{
    if (exchange->release)
        exchange->release(exchange->state);
    free(exchange->state);
    call_close(&exchange->call);
    vm_release(&exchange->vm);
    sandbox_release(&exchange->sandbox);

    if (exchange->response)
        MHD_destroy_response(exchange->response);
    buffer_free(&exchange->body);
    buffer_free(&exchange->unsent);
    free(exchange->argument);
    free(exchange->target);
    free(exchange);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

json_t *exchange_json(struct exchange *exchange)
{
    if (exchange->body.size == 0)
        return json_object();

    struct error error;
    json_t *object = json_parse_object(exchange->body.data, exchange->body.size, &error);
    if (!object)
        return refuse_null(&exchange->failure, FAILURE_BAD_REQUEST, "the body: %s", error.text);
    return object;
}

static bool is_listed(const char *name, const char *list)
{
    for (size_t length; *list; list += length + strspn(list + length, " ")) {
        length = strcspn(list, " ");
        if (strlen(name) == length && memcmp(name, list, length) == 0)
            return true;
    }
    return false;
}

bool check_members(json_t *object, const char *known, struct failure *failure)
{
    if (object && !json_is_null(object) && !json_is_object(object))
        return refuse(failure, FAILURE_BAD_REQUEST, "expected an object, with any of: %s", known);

    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!json_is_null(value) && !is_listed(name, known))
            return refuse(failure, FAILURE_BAD_REQUEST, "cordon does not support \"%s\"", name);
    return true;
}

bool check_strings(json_t *object, const char *what, struct failure *failure)
{
    if (object && !json_is_null(object) && !json_is_object(object))
        return refuse(failure, FAILURE_BAD_REQUEST, "%s must be an object", what);

    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!json_get_text(object, name))
            return refuse(failure, FAILURE_BAD_REQUEST, "in %s, \"%s\" must be text with no NUL",
                          what, name);
    return true;
}

bool check_variables(json_t *object, struct failure *failure)
{
    if (!check_strings(object, "the variables", failure))
        return false;

    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (*name == '\0' || strchr(name, '='))
            return refuse(failure, FAILURE_BAD_REQUEST, "\"%s\" cannot name a variable", name);
    return true;
}

json_t *json_guest_text(const char *text)
{
    if (text_is_utf8(text, strlen(text)))
        return json_string(text);

    CLEANUP(buffer_free) struct buffer escaped = {0};
    text_escape(&escaped, text, strlen(text));
    return json_string(escaped.data);
}

json_t *json_time(int64_t seconds, uint32_t nanoseconds)
{
    struct tm parts;
    if (!gmtime_r(&(time_t){seconds}, &parts) || parts.tm_year < -900 || parts.tm_year >= 8100)
        return json_null();

    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    return json_sprintf("%s.%03uZ", text, (unsigned)(nanoseconds / NS_PER_MS));
}

json_t *json_time_ms(int64_t milliseconds)
{
    return json_time(milliseconds / 1000, (uint32_t)((uint64_t)(milliseconds % 1000) * NS_PER_MS));
}

static void set_response(struct exchange *exchange, unsigned status, const char *type,
                         struct MHD_Response *response)
{
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    exchange->status = status;
    exchange->response = response;
    if (type)
        reply_add_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE, type);
}

void reply_add_header(struct exchange *exchange, const char *name, const char *value)
{
    if (exchange->response)
        MHD_add_response_header(exchange->response, name, value);
}

void reply_bytes(struct exchange *exchange, unsigned status, const char *type,
                 const struct buffer *bytes)
{
    set_response(exchange, status, type,
                 MHD_create_response_from_buffer(bytes->size, bytes->data, MHD_RESPMEM_MUST_COPY));
}

void reply_empty(struct exchange *exchange, unsigned status)
{
    reply_bytes(exchange, status, NULL, &(struct buffer){0});
}

void reply_json(struct exchange *exchange, unsigned status, json_t *value)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, value);
    json_decref(value);
    reply_bytes(exchange, status, "application/json", &text);
}

/* The library restarts the count when a time-out is set in place of none. */
void exchange_renew(struct exchange *exchange)
{
    struct MHD_Connection *connection = exchange->connection;
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, EXCHANGE_IDLE_SECONDS);
}

static ssize_t read_stream(void *context, uint64_t position, char *room, size_t most)
{
    (void)position;
    struct exchange *exchange = context;
    struct buffer *unsent = &exchange->unsent;
    while (exchange->sent == unsent->size && exchange->flow == FLOW_MORE) {
        exchange->sent = unsent->size = 0;
        exchange->flow = exchange->produce(exchange, unsent);
        exchange_renew(exchange);
    }

    size_t size = MIN(most, unsent->size - exchange->sent);
    if (size == 0 && exchange->flow == FLOW_END)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (size == 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;

    memcpy(room, unsent->data + exchange->sent, size);
    exchange->sent += size;
    return (ssize_t)size;
}

void reply_stream(struct exchange *exchange, unsigned status, const char *type, uint64_t size,
                  enum flow (*produce)(struct exchange *exchange, struct buffer *out))
{
    exchange->produce = produce;
    set_response(
        exchange, status, type,
        MHD_create_response_from_callback(size, STREAM_BLOCK, read_stream, exchange, NULL));
}
