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

static struct words words_to_inspect(const struct profile *profile)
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
    return argv;
}

/* Leaves the error's text empty if cordon has said what is wrong. */
static json_t *inspect(const struct profile *profile, struct error *error)
{
    struct words argv = words_to_inspect(profile);
    CLEANUP(close_fd) int out = memory_file("inspection", "", 0);
    struct spawn spawn = {profile->cordon, argv.items, (int[]){-1, out, STDERR_FILENO}, 3, environ};
    struct process process;
    if (!process_spawn(&process, &spawn, error))
        return NULL;
    if (process_wait(&process) != 0)
        return NULL;

    CLEANUP(buffer_free) struct buffer text = {0};
    lseek(out, 0, SEEK_SET);
    if (!read_to_end(out, &text, INSPECTION_SIZE_MAX)) {
        error_set(error, true, "cannot read what `cordon inspect` printed");
        return NULL;
    }
    return json_parse_object(text.data, text.size, error);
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

static bool read_table(struct profile *profile, struct error *error)
{
    const json_t *inspection = inspect(profile, error);
    if (!inspection)
        return false;
    const json_t *culprit;
    if (!table_from_json(json_object_get(inspection, "table"), &profile->table, &culprit, error))
        return false;

    profile->digest = json_get_text(inspection, "image") ?: "";
    profile->has_shell = strcmp(profile->table.program, APP_SHELL_PATH) == 0;
    for (size_t i = 0; i < profile->table.grant_count; i++) {
        const struct grant *grant = &profile->table.grants[i];
        if (grant_is_network(grant) && !is_left_out(profile, grant->name))
            profile->has_network = true;
    }

    const struct words *limits = &profile->options->given[OPTION_LIMIT];
    for (size_t i = 0; i < limits->count; i++)
        if (!limits_lower(&profile->table.limits, limits->items[i], error))
            return false;
    return true;
}

/* The task would be refused too, but only at the first call, where the operator may not see it. */
static bool check_operators_word(const struct profile *profile, struct error *error)
{
    const char *reviewed = option_value(profile->options, OPTION_DIGEST);
    if (reviewed && strcasecmp(reviewed, profile->digest) != 0)
        return fail(error, "the image is %s, not the expected %s", profile->digest, reviewed);

    if (profile->has_network && !reviewed && !option_value(profile->options, OPTION_TRUST))
        return fail(error,
                    "this task has network grants. Review them with `cordon inspect`, then give "
                    "--digest %s, or else --trust",
                    profile->digest);
    return true;
}

static void choose_arguments(struct profile *profile, char **words)
{
    /* An agent may have other tools, with which to edit the spec before the sandbox starts. */
    if (!option_value(profile->options, OPTION_DIGEST))
        words_add(&profile->arguments, xasprintf("--digest=%s", profile->digest));

    for (; *words && strcmp(*words, "--") != 0; words++)
        if (*words != profile->spec)
            words_add(&profile->arguments, *words);
}

static bool load(struct profile *profile, char **words, struct error *error)
{
    if (!choose_what_runs(profile, error))
        return false;

    profile->cordon = process_find_helper("cordon", error);
    if (!profile->cordon)
        return false;

    if (!read_table(profile, error))
        return false;
    if (!check_operators_word(profile, error))
        return false;

    choose_arguments(profile, words);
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

/* Zero means that there is no such limit. */
static void add_optional(json_t *limits, const char *name, const struct measure *measure,
                         uint64_t value)
{
    if (value > 0)
        json_set_text(limits, name, quantity_format(measure, value).text);
}

static json_t *describe_limits(const struct limits *limits)
{
    json_t *json = json_object();
    json_set_text(json, "memory", quantity_format(&in_bytes, limits->memory).text);
    json_set_text(json, "time", quantity_format(&in_ms, limits->time_ms).text);
    json_set_text(json, "output", quantity_format(&in_bytes, limits->output).text);

    if (limits->cpus > 1)
        json_set_integer(json, "cpus", limits->cpus);
    add_optional(json, "cpu_time", &in_ms, limits->cpu_time_ms);
    add_optional(json, "cpu", &in_percent, limits->cpu_percent);
    add_optional(json, "disk_rate", &in_rate, limits->disk_rate);
    add_optional(json, "net_rate", &in_rate, limits->net_rate);
    return json;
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
