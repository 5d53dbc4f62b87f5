/* E2B's file system service. Every path here is the guest's, and goes only to its shell. */
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "clients/serve/api/guest.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/http/rpc.h"

#define LISTING_MAX (64 * MIB)

struct watcher {
    bool has_begun;
    int64_t deadline;
};

static const char *const change_names[] = {
    [SHELL_CREATED] = "EVENT_TYPE_CREATE",   [SHELL_WRITTEN] = "EVENT_TYPE_WRITE",
    [SHELL_REMOVED] = "EVENT_TYPE_REMOVE",   [SHELL_MOVED_AWAY] = "EVENT_TYPE_RENAME",
    [SHELL_ATTRIBUTES] = "EVENT_TYPE_CHMOD",
};

/* NULL if the request has none, or is NULL itself. */
static const char *path_in(struct exchange *exchange, const json_t *request, const char *member)
{
    const char *path = json_get_text(request, member);
    if (request && !path)
        return refuse_null(&exchange->failure, FAILURE_BAD_REQUEST, "the request needs a %s",
                           member);
    return path;
}

static bool reply_entry(struct exchange *exchange, const char *path)
{
    json_t *entry = guest_stat(exchange, path, 0);
    if (entry)
        reply_json(exchange, MHD_HTTP_OK, json_pack("{so}", "entry", entry));
    return entry != NULL;
}

static bool answer_stat(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "path");
    const char *path = path_in(exchange, request, "path");
    return path && reply_entry(exchange, path);
}

static bool answer_make(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "path");
    const char *path = path_in(exchange, request, "path");
    if (!path)
        return false;
    if (guest_ask(exchange,
                  (struct shell_request){SHELL_MKDIR, .value = ACCESSPERMS, .path = path}))
        return reply_entry(exchange, path);
    if (exchange->failure.status != FAILURE_CONFLICT)
        return false;

    /* The client takes a conflict to mean that the folder is there. */
    json_auto_t *entry = guest_stat(exchange, path, SHELL_FOLLOW);
    if (entry && !json_text_is(entry, "type", "FILE_TYPE_DIRECTORY"))
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "%s exists, and is no folder", path);
    return false;
}

static bool answer_move(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "source destination");
    const char *source = path_in(exchange, request, "source");
    const char *target = path_in(exchange, request, "destination");
    if (!source || !target)
        return false;

    if (!guest_ask(exchange, (struct shell_request){SHELL_MOVE, .path = source, .target = target}))
        return false;
    return reply_entry(exchange, target);
}

/* As in E2B, it is no error if the path is not there. */
static bool answer_remove(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "path");
    const char *path = path_in(exchange, request, "path");
    if (!path)
        return false;

    reply_json(exchange, MHD_HTTP_OK, json_object());
    if (guest_ask(exchange, (struct shell_request){SHELL_REMOVE, SHELL_RECURSIVE, .path = path}))
        return true;
    return exchange->failure.status == FAILURE_NOT_FOUND;
}

/* The entries are kept as text, which takes a fraction of the room that their objects would. */
static bool gather_entries(struct exchange *exchange, const char *folder, struct buffer *out)
{
    const char *separator = "";
    while (out->size <= LISTING_MAX) {
        struct call_event event = call_await(exchange->call);
        if (event.type == SHELL_END)
            return call_ended_well(&event, &exchange->failure);
        if (event.type != SHELL_ENTRY)
            continue;

        json_auto_t *entry = guest_entry(&event, folder);
        buffer_append_text(out, separator);
        json_append_line(out, entry);
        separator = ",";
    }
    return refuse(&exchange->failure, FAILURE_TOO_LARGE, "the listing is over %llu MiB",
                  LISTING_MAX / MIB);
}

static bool answer_list(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "path depth");
    const char *path = path_in(exchange, request, "path");
    json_auto_t *folder = path ? guest_stat(exchange, path, SHELL_FOLLOW) : NULL;
    if (!folder)
        return false;

    uint64_t depth = (uint64_t)MAX(json_get_integer(request, "depth"), 1);
    exchange->call =
        guest_open(exchange, (struct shell_request){SHELL_LIST, .value = depth, .path = path});
    if (!exchange->call)
        return false;

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append_text(&text, "{\"entries\":[");
    if (!gather_entries(exchange, json_get_text(folder, "path"), &text))
        return false;
    buffer_append_text(&text, "]}");

    reply_bytes(exchange, MHD_HTTP_OK, "application/json", &text);
    return true;
}

static enum flow produce_changes(struct exchange *exchange, struct buffer *out)
{
    struct watcher *watcher = exchange->state;
    if (!watcher->has_begun) {
        watcher->has_begun = true;
        rpc_append_message(out, json_pack("{s{}}", "start"));
        return FLOW_MORE;
    }

    struct call_event event;
    struct failure failure;
    if (!rpc_next(exchange->call, watcher->deadline, &event)) {
        rpc_append_message(out, json_pack("{s{}}", "keepalive"));
    } else if (event.type == SHELL_CHANGE) {
        rpc_append_message(out, json_pack("{s{so ss}}", "filesystem", "name",
                                          json_guest_text(event.bytes), "type",
                                          change_names[event.detail]));
    } else if (event.type == SHELL_END) {
        rpc_append_end(out, call_ended_well(&event, &failure) ? NULL : &failure);
        return FLOW_END;
    }
    return FLOW_MORE;
}

static bool answer_watch(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "path recursive");
    const char *path = path_in(exchange, request, "path");
    if (!path)
        return false;

    uint32_t flags = json_is_true(json_object_get(request, "recursive")) ? SHELL_RECURSIVE : 0;
    exchange->call = guest_open(exchange, (struct shell_request){SHELL_WATCH, flags, .path = path});
    if (!exchange->call || !call_await_open(exchange->call, &(uint64_t){0}, &exchange->failure))
        return false;

    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->deadline = rpc_deadline(exchange);
    exchange->state = watcher;
    rpc_reply_stream(exchange, produce_changes);
    return true;
}

const struct handler stat_path = {.answer = answer_stat};
const struct handler list_folder = {.answer = answer_list};
const struct handler make_folder = {.answer = answer_make};
const struct handler move_path = {.answer = answer_move};
const struct handler remove_path = {.answer = answer_remove};
const struct handler watch_folder = {.answer = answer_watch};
