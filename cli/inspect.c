#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/review.h"
#include "policy/quantity.h"
#include "policy/review/describe.h"

#define INSPECT_VERSION 1

/* Quotes it where its edges would not show. */
static void append_argument(struct buffer *out, const char *text)
{
    const char *quote = !*text || strpbrk(text, " \t\n\"\\") ? "\"" : "";
    buffer_printf(out, " %s", quote);
    for (; *text; text++)
        buffer_printf(out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
    buffer_append_text(out, quote);
}

static void describe_launch(struct buffer *out, const struct table *table)
{
    struct buffer command = {0};
    buffer_append_text(&command, table->program);
    for (size_t i = 0; i < table->args.count; i++)
        append_argument(&command, table->args.items[i]);
    describe_line(out, 0, "Runs %s", command.data);
    buffer_free(&command);
    describe_line(out, 2, "in the folder %s, %s child processes", table->workdir,
                  table->spawn ? "and may start" : "with no");
    for (size_t i = 0; i < table->env.count; i++)
        describe_line(out, 2, "with %s", table->env.items[i]);
    for (size_t i = 0; i < table->params.count; i++)
        describe_line(out, 2, "with %s, if --env sets it", table->params.items[i]);
    describe_line(out, 2, "within %s of memory, %s of time and %s of output",
                  quantity_format(&in_bytes, table->limits.memory).text,
                  quantity_format(&in_ms, table->limits.time_ms).text,
                  quantity_format(&in_bytes, table->limits.output).text);
    const struct limits *limits = &table->limits;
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
        network_count += grant_is_network(&table->grants[i]);
    }
    if (!network_count)
        describe_line(out, 2, "It has no network.");
    if (network_count == table->grant_count)
        describe_line(out, 2, "It sees no host file, and nothing that it writes is kept.");
}

static void describe_band(struct buffer *out, const struct table *table, const struct band *band)
{
    struct buffer members = {0};
    for (size_t i = 0; i < table->grant_count; i++) {
        bool reads = band->read >> i & 1, writes = band->write >> i & 1;
        if (reads || writes)
            buffer_printf(&members, "%s%s%s", members.size ? ", " : "", table->grants[i].name,
                          !writes  ? " (reads only)"
                          : !reads ? " (writes only)"
                                   : "");
    }
    describe_line(out, 2, "%s%s: %s", band->name, band == table->start_band ? " (the first)" : "",
                  members.size ? members.data : "no network");
    buffer_free(&members);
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
    describe_launch(out, &review->table);
    describe_grants(out, &review->table);
    describe_bands(out, &review->table);
    describe_credentials(out, &review->table);
    describe_sources(out, review->sources);
}

static void append_json(struct buffer *out, const struct review *review)
{
    const struct table *table = &review->table;
    json_t *broad = json_array();
    for (size_t i = 0; i < table->grant_count; i++) {
        json_t *warnings = grant_warnings(&table->grants[i]);
        for (size_t j = 0; j < json_array_size(warnings); j++)
            json_array_append_new(broad, json_pack("{ss sO}", "grant", table->grants[i].name,
                                                   "text", json_array_get(warnings, j)));
        json_decref(warnings);
    }
    json_t *report =
        json_pack("{si ss sO so so sO}", "version", INSPECT_VERSION, "image",
                  digest_format(&review->image.digest).text, "table", table->json, "broad", broad,
                  "secrets", list_credentials(table), "sources", review->sources);
    json_append_line(out, report);
    json_decref(report);
}

int command_inspect(const struct options *options)
{
    struct review review;
    struct error error;
    struct buffer out = {0};
    bool loaded = review_load(&review, options->operands.items[0], options, &error);
    if (loaded)
        (option_value(options, OPTION_JSON) ? append_json : append_words)(&out, &review);
    else
        say("%s", error.text);
    review_free(&review);
    return print_and_free(&out, loaded ? EXIT_SUCCESS : STATUS_REFUSED);
}
