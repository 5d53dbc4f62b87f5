/* `cordon inspect`: what a task can do, in words or as JSON (docs/spec.md). */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/review.h"
#include "policy/apps.h"
#include "policy/quantity.h"
#include "policy/review/describe.h"

#define INSPECT_VERSION 1

/* Quotes it where its edges would not show. */
static void append_argument(struct buffer *out, const char *text)
{
    if (*text && !strpbrk(text, " \t\n\"\\")) {
        buffer_printf(out, " %s", text);
        return;
    }

    buffer_append_text(out, " \"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            buffer_append_text(out, "\\");
        buffer_append(out, text, 1);
    }
    buffer_append_text(out, "\"");
}

static void describe_program(struct buffer *out, const struct table *table)
{
    CLEANUP(buffer_free) struct buffer command = {0};
    buffer_append_text(&command, table->program);
    for (size_t i = 0; i < table->args.count; i++)
        append_argument(&command, table->args.items[i]);
    describe_line(out, 0, "Runs %s", command.data);
    if (strcmp(table->program, APP_SHELL_PATH) == 0)
        describe_line(out, 2, "which is %s: the task runs whatever its client sends", APP_SHELL);

    describe_line(out, 2, "in the folder %s, %s child processes", table->workdir,
                  table->spawn ? "and may start" : "with no");
    if (table->user)
        describe_line(out, 2, "as user %.*s", (int)strcspn(table->user, ":"), table->user);
    for (size_t i = 0; i < table->env.count; i++)
        describe_line(out, 2, "with %s", table->env.items[i]);
    for (size_t i = 0; i < table->params.count; i++)
        describe_line(out, 2, "with %s, if --env sets it", table->params.items[i]);
}

static void describe_limits(struct buffer *out, const struct limits *limits)
{
    describe_line(out, 2, "within %s of memory, %s of time and %s of output",
                  quantity_format(&in_bytes, limits->memory).text,
                  quantity_format(&in_ms, limits->time_ms).text,
                  quantity_format(&in_bytes, limits->output).text);
    describe_line(out, 2,
                  "with %s of scratch on the host's disk, for files that memory cannot hold",
                  quantity_format(&in_bytes, limits->scratch).text);

    if (limits->cpus > 1)
        describe_line(out, 2, "on %lu vCPUs", limits->cpus);
    if (limits->cpu_time_ms)
        describe_line(out, 2, "within %s of CPU time",
                      quantity_format(&in_ms, limits->cpu_time_ms).text);
    if (limits->cpu_percent)
        describe_line(out, 2, "on at most %s of one core",
                      quantity_format(&in_percent, limits->cpu_percent).text);
    if (limits->disk_rate)
        describe_line(out, 2, "with disks at up to %s",
                      quantity_format(&in_rate, limits->disk_rate).text);
    if (limits->net_rate)
        describe_line(out, 2, "with the network at up to %s",
                      quantity_format(&in_rate, limits->net_rate).text);
}

static void describe_grants(struct buffer *out, const struct table *table)
{
    size_t network_count = 0;
    buffer_append_text(out, "\nGrants\n");
    for (size_t i = 0; i < table->grant_count; i++) {
        describe_grant(out, table, &table->grants[i]);
        if (grant_is_network(&table->grants[i]))
            network_count++;
    }

    if (!network_count)
        describe_line(out, 2, "It has no network.");
    if (network_count == table->grant_count)
        describe_line(out, 2, "It sees no host file, and nothing that it writes is kept.");
}

static void describe_band(struct buffer *out, const struct table *table, const struct band *band)
{
    CLEANUP(buffer_free) struct buffer members = {0};
    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        bool reads = band->read & grant_bit(table, grant);
        bool writes = band->write & grant_bit(table, grant);
        if (!reads && !writes)
            continue;

        if (members.size > 0)
            buffer_append_text(&members, ", ");
        buffer_append_text(&members, grant->name);
        if (!writes)
            buffer_append_text(&members, " (reads only)");
        if (!reads)
            buffer_append_text(&members, " (writes only)");
    }
    if (members.size == 0)
        buffer_append_text(&members, "no network");

    const char *mark = band == table->start_band ? " (the first)" : "";
    describe_line(out, 2, "%s%s: %s", band->name, mark, members.data);
}

static void describe_bands(struct buffer *out, const struct table *table)
{
    if (table->band_count)
        buffer_append_text(out, "\nBands, between which only the host can move it\n");
    for (size_t i = 0; i < table->band_count; i++)
        describe_band(out, table, &table->bands[i]);

    for (size_t i = 0; i < table->narrowing_count; i++) {
        const struct narrowing *narrowing = &table->narrowings[i];
        if (narrowing->after_use)
            describe_line(out, 2, "Once it has used %s, it narrows for good to %s.",
                          narrowing->after_use->name, narrowing->to->name);
        else
            describe_line(out, 2, "After %" PRIu64 " denials, it narrows for good to %s.",
                          narrowing->after_denials, narrowing->to->name);
    }
}

/* A new list of {grant, to, needs_secret, text}. */
static json_t *list_credentials(const struct table *table)
{
    json_t *list = json_array();
    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        char *text = describe_credential(grant);
        if (text)
            json_array_append_new(list, json_pack("{ss ss sb ss}", "grant", grant->name, "to",
                                                  grant->endpoint, "needs_secret",
                                                  grant_needs_secret(grant), "text", text));
        free(text);
    }
    return list;
}

static void describe_credentials(struct buffer *out, const struct table *table)
{
    json_t *list = list_credentials(table);
    buffer_append_text(out, "\nSecrets\n");
    for (size_t i = 0; i < json_array_size(list); i++)
        describe_line(out, 2, "%s", json_get_text(json_array_get(list, i), "text"));
    if (!json_array_size(list))
        describe_line(out, 2, "It uses none.");
    json_decref(list);
}

static void describe_sources(struct buffer *out, const json_t *sources)
{
    buffer_append_text(out, "\nBuilt from (as the image says; `cordon verify --spec` checks it)\n");
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const json_t *source = json_array_get(sources, i);
        struct buffer path = {0};
        json_get_bytes(source, "path", &path);
        describe_line(out, 2, "%-8s %.19s  %s", json_get_text(source, "kind") ?: "?",
                      json_get_text(source, "digest") ?: "?", path.data ?: "?");
        buffer_free(&path);
    }
}

static void append_words(struct buffer *out, const struct review *review)
{
    buffer_printf(out, "Image %s\n\n", digest_format(&review->image.digest).text);
    describe_program(out, &review->table);
    describe_limits(out, &review->table.limits);
    describe_grants(out, &review->table);
    describe_bands(out, &review->table);
    describe_credentials(out, &review->table);
    describe_sources(out, review->sources);
}

/* A new list of {grant, text}, with a warning about each rule that allows much. */
static json_t *list_broad_rules(const struct table *table)
{
    json_t *list = json_array();
    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        json_auto_t *warnings = grant_warnings(grant);
        for (size_t j = 0; j < json_array_size(warnings); j++) {
            json_t *text = json_array_get(warnings, j);
            json_array_append_new(list, json_pack("{ss sO}", "grant", grant->name, "text", text));
        }
    }
    return list;
}

static void append_json(struct buffer *out, const struct review *review)
{
    const struct table *table = &review->table;
    json_auto_t *report = json_pack("{si}", "version", INSPECT_VERSION);
    json_set_text(report, "image", digest_format(&review->image.digest).text);
    json_object_set(report, "table", table->json);
    json_object_set_new(report, "broad", list_broad_rules(table));
    json_object_set_new(report, "secrets", list_credentials(table));
    json_object_set(report, "sources", review->sources);
    json_append_line(out, report);
}

int command_inspect(const struct options *options)
{
    CLEANUP(review_free) struct review review;
    struct error error;
    if (!review_load(&review, options->operands.items[0], options, &error))
        return print_refusal(&error);

    struct buffer out = {0};
    if (option_is_given(options, OPTION_JSON))
        append_json(&out, &review);
    else
        append_words(&out, &review);
    return print_and_free(&out, EXIT_SUCCESS);
}
