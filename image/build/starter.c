#include "image/build/starter.h"

#include <string.h>

#include "base/text.h"
#include "image/base/reference.h"
#include "image/build/survey.h"

#define HEADING                                                                                    \
    "# Run it with `cordon run THIS_FILE -- ARG...`; review it with `cordon inspect THIS_FILE`.\n" \
    "# Relative paths start at this file's folder. Files outside it and the system's\n"            \
    "# software folders need --source FOLDER.\n"                                                   \
    "cordon: 1\n"

#define DEFAULT_MEMORY "512MiB"
#define SYSTEM_PATH    "/usr/local/bin:/usr/bin:/bin"

/* Quotes the text unless YAML is sure to read it as it is. */
static void append_scalar(struct buffer *out, const char *text)
{
    static const char safe[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";
    if (text[strspn(text, safe)] == '\0') {
        buffer_append_text(out, text);
        return;
    }

    buffer_append_text(out, "\"");
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || strchr("\"\\\x7f", *text))
            buffer_printf(out, "\\x%02x", *text);
        else
            buffer_append(out, text, 1);
    }
    buffer_append_text(out, "\"");
}

static void append_item(struct buffer *out, const char *before, const char *text)
{
    buffer_append_text(out, before);
    append_scalar(out, text);
    buffer_append_text(out, "\n");
}

static void append_env(struct buffer *out, const struct survey *survey)
{
    buffer_append_text(out, "\n# The task sees no variable of the host's.\nenv:\n");

    CLEANUP(buffer_free) struct buffer path = {0};
    for (size_t i = 0; i < survey->search_path.count; i++)
        if (strcmp(survey->search_path.items[i], "/usr/bin") != 0)
            buffer_printf(&path, "%s:", (const char *)survey->search_path.items[i]);
    if (path.size > 0) {
        buffer_append_text(&path, SYSTEM_PATH);
        append_item(out, "  PATH: ", path.data);
    }

    for (size_t i = 0; i < survey->env.count; i++) {
        const char *pair = survey->env.items[i];
        const char *equals = strchr(pair, '=');
        buffer_printf(out, "  %.*s: %s\n", (int)(equals - pair), pair, equals + 1);
    }
    buffer_append_text(out, "  # NAME: value\n"
                            "# params: [TICKET]   # variables that --env may set for one run\n");
}

static void append_files(struct buffer *out, const struct survey *survey)
{
    buffer_append_text(out, "\n# What goes into the image. Each ELF file brings the libraries that "
                            "it links.\nfiles:\n");
    for (size_t i = 0; i < survey->files.count; i++)
        append_item(out, "  - ", survey->files.items[i]);
    for (size_t i = 0; i < survey->optional_files.count; i++)
        append_item(out, "  # - ", survey->optional_files.items[i]);
}

/* All that follows the files. */
static void append_rest(struct buffer *out, bool spawn, const char *memory)
{
    buffer_printf(out,
                  "  # - {from: data.csv, to: /app/data.csv}\n"
                  "\n# Whether the program may start child processes.\nspawn: %s\n"
                  "\nlimits:\n  memory: %s\n  time: 10m\n"
                  "\n# With no grant, the task has only its image and the three standard streams.\n"
                  "grants:\n"
                  "  # data: {input: /in}                    # run with --bind data=PATH\n"
                  "  # report: {output: /out, size: 64MiB}   # run with --bind report=FOLDER\n",
                  spawn ? "true" : "false", memory ? memory : DEFAULT_MEMORY);
}

static int make_for_container(struct starter *starter, const struct recipe *recipe,
                              struct error *error)
{
    struct buffer *out = &starter->text;
    const char *program = recipe_second_word(recipe);
    if (!text_is_utf8(recipe->text.data, recipe->text.size)) {
        error_set(error, false, "the names of an image and its program must be UTF-8");
        return STATUS_REFUSED;
    }

    buffer_append_text(out, HEADING);
    append_item(out, "base: ", reference_from_option(starter->host->pool, recipe->text.data));
    if (*program)
        append_item(out, "program: ", program);
    else
        buffer_append_text(out, "# program: python3   # in place of the image's own command\n");
    buffer_append_text(out, "# args: [--verbose]\n"
                            "# env: {NAME: value}\n"
                            "\n# What goes on top of the base.\nfiles:\n");
    append_rest(out, true, NULL);
    return 0;
}

static int make_for_program(struct starter *starter, const struct recipe *recipe,
                            struct error *error)
{
    CLEANUP(survey_free) struct survey survey;
    if (!survey_program(starter->host, recipe, &survey, error))
        return STATUS_MISSING;

    starter->folder = survey.folder;
    for (size_t i = 0; i < survey.sources.count; i++)
        list_add(&starter->host->allowed, survey.sources.items[i]);

    struct buffer *out = &starter->text;
    buffer_append_text(out, HEADING);
    append_item(out, "program: ", survey.program);
    buffer_append_text(out, "# args: [--verbose]\n");
    append_env(out, &survey);
    append_files(out, &survey);
    append_rest(out, survey.spawn, survey.memory);

    if (!text_is_utf8(out->data, out->size)) {
        buffer_free(out);
        error_set(error, false, "a spec cannot name %s, whose path is not UTF-8: rename it",
                  survey.program);
        return STATUS_CANNOT_RUN;
    }
    return 0;
}

int starter_make(struct starter *starter, const struct recipe *recipe, struct error *error)
{
    if (recipe->kind == RECIPE_CONTAINER)
        return make_for_container(starter, recipe, error);
    return make_for_program(starter, recipe, error);
}
