/*
 * Listing sandboxes and snapshots, a page at a time. A page's token is the place of its last item
 * in the order, so a member that comes or goes meanwhile moves no other across a page's edge.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "clients/serve/api/descriptions.h"
#include "clients/serve/api/handlers.h"

#define PAGE_DEFAULT 100

struct row {
    char place[64]; /* its start and its id, which sort as text */
    json_t *item;
};

struct listing {
    const struct exchange *exchange;
    json_t *metadata; /* what a sandbox's must include */
    const char *template;
    struct row *rows;
    size_t count;
};

static void add_row(struct listing *listing, const struct record *record, json_t *item)
{
    listing->rows = xreallocarray(listing->rows, listing->count + 1, sizeof *listing->rows);
    struct row *row = &listing->rows[listing->count++];
    snprintf(row->place, sizeof row->place, "%020ld-%s", record->started_ms, record->id.text);
    row->item = item;
}

static int compare_places(const char *first, const char *second, bool is_ascending)
{
    return is_ascending ? strcmp(first, second) : strcmp(second, first);
}

static int compare_rows(const void *first, const void *second, void *is_ascending)
{
    const struct row *a = first, *b = second;
    return compare_places(a->place, b->place, *(bool *)is_ascending);
}

static void reply_page(struct exchange *exchange, struct listing *listing)
{
    const char *after = exchange_parameter(exchange, "nextToken");
    size_t limit = strtoul(exchange_parameter(exchange, "limit") ?: "", NULL, 10) ?: PAGE_DEFAULT;
    bool is_ascending = strcmp(exchange_parameter(exchange, "order") ?: "", "asc") == 0;
    if (listing->count > 0)
        qsort_r(listing->rows, listing->count, sizeof *listing->rows, compare_rows, &is_ascending);

    json_t *page = json_array();
    const char *last = NULL;
    bool has_more = false;
    for (size_t i = 0; i < listing->count; i++) {
        const struct row *row = &listing->rows[i];
        bool is_new = !after || compare_places(row->place, after, is_ascending) > 0;
        if (is_new && json_array_size(page) < limit) {
            json_array_append(page, row->item);
            last = row->place;
        } else if (is_new) {
            has_more = true;
        }
        json_decref(row->item);
    }

    reply_json(exchange, MHD_HTTP_OK, page);
    if (has_more)
        reply_add_header(exchange, "X-Next-Token", last);
    free(listing->rows);
}

/* The client encodes each name and value twice, inside a parameter that is encoded once more. */
static char *decode_twice(char *text)
{
    for (char *letter = text; *letter; letter++)
        if (*letter == '+')
            *letter = ' ';
    MHD_http_unescape(text);
    MHD_http_unescape(text);
    return text;
}

static bool parse_metadata(json_t *wanted, const char *query, struct failure *failure)
{
    CLEANUP(free_text) char *copy = xstrdup(query);
    char *rest;
    for (char *pair = strtok_r(copy, "&", &rest); pair; pair = strtok_r(NULL, "&", &rest)) {
        char *name = strsep(&pair, "=");
        if (!pair ||
            json_object_set_new(wanted, decode_twice(name), json_string(decode_twice(pair))))
            return refuse(failure, FAILURE_BAD_REQUEST, "the query's metadata is not NAME=VALUE");
    }
    return true;
}

static bool has_metadata(const struct record *record, json_t *wanted)
{
    const char *name;
    json_t *value;
    json_object_foreach (wanted, name, value)
        if (!json_equal(value, json_object_get(record->metadata, name)))
            return false;
    return true;
}

static void visit_sandbox(const struct sandbox *sandbox, void *context)
{
    struct listing *listing = context;
    const struct record *record = &sandbox->record;
    if (record->is_snapshot || !has_metadata(record, listing->metadata))
        return;
    if (listing->template && strcmp(listing->template, record->template) != 0)
        return;

    /* Times in UTC with milliseconds sort as text. */
    json_auto_t *item = sandbox_information(sandbox);
    const char *states = exchange_parameter(listing->exchange, "state");
    const char *since = exchange_parameter(listing->exchange, "startedAfter");
    if (states && *states && !strstr(states, json_get_text(item, "state")))
        return;
    if (since && strcmp(json_get_text(item, "startedAt") ?: "", since) < 0)
        return;
    add_row(listing, record, json_incref(item));
}

static bool answer_sandboxes(struct exchange *exchange)
{
    struct fleet *fleet = exchange->server->fleet;
    json_auto_t *metadata = json_object();
    if (!parse_metadata(metadata, exchange_parameter(exchange, "metadata") ?: "",
                        &exchange->failure))
        return false;

    const char *since = exchange_parameter(exchange, "startedAfter");
    if (since && (strlen(since) != strlen("2000-01-01T00:00:00.000Z") || !strchr(since, 'Z')))
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST,
                      "write startedAfter in UTC, with milliseconds");

    const char *name = exchange_parameter(exchange, "template");
    const struct template *template = name ? find_requested_template(fleet, name) : NULL;
    struct listing listing = {exchange, metadata, .template = template ? template->name : name};
    fleet_visit(fleet, visit_sandbox, &listing);
    reply_page(exchange, &listing);
    return true;
}

static void visit_snapshot(const struct sandbox *snapshot, void *context)
{
    struct listing *listing = context;
    const struct record *record = &snapshot->record;
    const char *source = exchange_parameter(listing->exchange, "sandboxID");
    const char *name = exchange_parameter(listing->exchange, "name");
    if (!record->is_snapshot || (source && strcmp(source, record->source.text) != 0))
        return;
    if (name && strcmp(name, record->name) != 0 && strcmp(name, record->id.text) != 0)
        return;
    add_row(listing, record, snapshot_information(record));
}

static bool answer_snapshots(struct exchange *exchange)
{
    struct listing listing = {.exchange = exchange};
    fleet_visit(exchange->server->fleet, visit_snapshot, &listing);
    reply_page(exchange, &listing);
    return true;
}

const struct handler list_sandboxes = {.answer = answer_sandboxes};
const struct handler list_snapshots = {.answer = answer_snapshots};
