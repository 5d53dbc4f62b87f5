#include "clients/mcp/profile.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/process.h"
#include "policy/apps.h"
#include "policy/quantity.h"

#define INSPECTION_SIZE_MAX (64 * MIB)

/* Leaves the error's text empty if cordon has said what is wrong. */
static json_t *inspect(const struct profile *profile, struct error *error)
{
    const struct words *sources = &profile->options->given[OPTION_SOURCE];
    struct words argv = {0};
    words_add(&argv, "cordon");
    words_add(&argv, "inspect");
    words_add(&argv, "--json");
    for (size_t i = 0; i < sources->count; i++)
        words_add(&argv, xasprintf("--source=%s", sources->items[i]));
    if (option_is_given(profile->options, OPTION_PULL))
        words_add(&argv, "--pull");
    if (!profile->spec)
        words_add(&argv, xasprintf("--image=%s", option_value(profile->options, OPTION_IMAGE)));
    words_add(&argv, "--");
    words_add(&argv, profile->spec ?: profile->rest.items[0]);

    CLEANUP(close_fd) int out = memory_file("inspection", "", 0);
    CLEANUP(buffer_free) struct buffer text = {0};
    struct spawn spawn = {profile->cordon, argv.items, (int[]){-1, out, STDERR_FILENO}, 3, environ};
    struct process process;
    if (!process_spawn(&process, &spawn, error) || process_wait(&process) != 0)
        return NULL;
    if (lseek(out, 0, SEEK_SET) == 0 && read_to_end(out, &text, INSPECTION_SIZE_MAX))
        return json_parse_object(text.data, text.size, error);
    error_set(error, true, "cannot read what `cordon inspect` printed");
    return NULL;
}

static bool is_left_out(const struct profile *profile, const char *grant)
{
    const struct words *without = &profile->options->given[OPTION_WITHOUT];
    for (size_t i = 0; i < without->count; i++)
        if (strcmp(without->items[i], grant) == 0)
            return true;
    return false;
}

/* A container image gets the shell, unless the operator names another program. */
static bool choose_what_runs(struct profile *profile, struct error *error)
{
    const struct options *options = profile->options;
    profile->rest = options->rest;
    if (options->operands.count > 0)
        profile->spec = options->operands.items[0];
    else if (!option_is_given(options, OPTION_IMAGE))
        return fail(error, "mcp needs a spec, an image or --image, with --from too");
    else if (profile->rest.count == 0)
        words_add(&profile->rest, APP_SHELL);
    return true;
}

static bool load(struct profile *profile, char **words, struct error *error)
{
    const struct options *options = profile->options;
    const json_t *inspection, *culprit;
    if (!choose_what_runs(profile, error))
        return false;
    if (!(profile->cordon = process_find_helper("cordon", error)) ||
        !(inspection = inspect(profile, error)) ||
        !table_from_json(json_object_get(inspection, "table"), &profile->table, &culprit, error))
        return false;
    profile->has_shell = strcmp(profile->table.program, APP_SHELL_PATH) == 0;
    profile->digest = json_get_text(inspection, "image") ?: "";
    for (size_t i = 0; i < options->given[OPTION_LIMIT].count; i++)
        if (!limits_lower(&profile->table.limits, options->given[OPTION_LIMIT].items[i], error))
            return false;
    for (size_t i = 0; i < profile->table.grant_count; i++)
        profile->has_network |= grant_is_network(&profile->table.grants[i]) &&
                                !is_left_out(profile, profile->table.grants[i].name);

    const char *reviewed = option_value(options, OPTION_DIGEST);
    if (reviewed && strcasecmp(reviewed, profile->digest) != 0)
        return fail(error, "the image is %s, not the expected %s", profile->digest, reviewed);
    if (profile->has_network && !reviewed && !option_value(options, OPTION_TRUST))
        return fail(error,
                    "this task has network grants. Review them with `cordon inspect`, then give "
                    "--digest %s, or else --trust",
                    profile->digest);
    /* An agent may have other tools, with which to edit the spec before the sandbox starts. */
    if (!reviewed)
        words_add(&profile->arguments, xasprintf("--digest=%s", profile->digest));
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (*words != profile->spec)
            words_add(&profile->arguments, *words);
    return true;
}

bool profile_load(struct profile *profile, const struct options *options, char **words)
{
    *profile = (struct profile){.options = options};
    struct error error = {""};
    if (load(profile, words, &error))
        return true;
    if (*error.text)
        say("%s", error.text);
    return false;
}

static json_t *describe_limits(const struct limits *limits)
{
    return json_pack(
        "{ss ss ss ss* ss* ss* ss*}", "memory", quantity_format(&in_bytes, limits->memory).text,
        "time", quantity_format(&in_ms, limits->time_ms).text, "output",
        quantity_format(&in_bytes, limits->output).text, "cpu_time",
        limits->cpu_time_ms ? quantity_format(&in_ms, limits->cpu_time_ms).text : NULL, "cpu",
        limits->cpu_percent ? quantity_format(&in_percent, limits->cpu_percent).text : NULL,
        "disk_rate", limits->disk_rate ? quantity_format(&in_rate, limits->disk_rate).text : NULL,
        "net_rate", limits->net_rate ? quantity_format(&in_rate, limits->net_rate).text : NULL);
}

static const char *describe_writes(const struct options *options)
{
    if (option_value(options, OPTION_PLAN))
        return "recorded in a plan for the operator, and not sent";
    if (option_value(options, OPTION_APPROVER) || option_value(options, OPTION_CONTROL))
        return "held until the operator approves or denies each";
    return "denied, because the operator has named no approver";
}

json_t *profile_describe(const struct profile *profile)
{
    const json_t *table = profile->table.json;
    json_t *grants = json_deep_copy(json_object_get(table, "grants"));
    for (size_t i = 0; i < profile->table.grant_count; i++) {
        const char *name = profile->table.grants[i].name;
        json_object_del(json_object_get(grants, name), "ca");
        if (is_left_out(profile, name))
            json_object_del(grants, name);
    }
    json_t *description =
        json_pack("{ss sb so so ss*}", "image", profile->digest, "spawn", profile->table.spawn,
                  "limits", describe_limits(&profile->table.limits), "grants", grants, "writes",
                  profile->has_network ? describe_writes(profile->options) : NULL);
    if (profile->table.start_band)
        json_object_update_new(description,
                               json_pack("{sO* sO* sO*}", "bands", json_object_get(table, "bands"),
                                         "start_band", json_object_get(table, "start_band"),
                                         "narrow", json_object_get(table, "narrow")));
    return description;
}
