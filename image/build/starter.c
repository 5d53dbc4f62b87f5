#include "image/build/starter.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "image/base/reference.h"
#include "image/build/runtimes.h"

#define TASK_PATH       "/usr/local/bin:/usr/bin:/bin"
#define SCRIPT_LINE_MAX 256

/* What is found out about the program. Its runner is itself, or a script's interpreter. */
struct survey {
    struct host *host;
    struct pool *pool;
    const char *here;
    const char *path, *real; /* the program, as found and without links */
    bool is_script, needs_path;
    const char *prefix; /* the real folder above the runner's own, such as /usr */
    const char *venv;   /* the real folder of the runner's Python virtual environment, or NULL */
    const struct runtime *runtime;
    const char *version;
};

static const struct host_file *find(const struct survey *survey, const char *path)
{
    return host_resolve(survey->host, path_join(survey->pool, survey->here, path), NULL);
}

static struct list split(const struct survey *survey, const char *text, const char *separators)
{
    struct list parts = {0};
    pool_split(survey->pool, text ?: "", separators, &parts);
    pool_keep(survey->pool, parts.items);
    return parts;
}

static const char *search(const struct survey *survey, const char *search_path, const char *name)
{
    if (strchr(name, '/'))
        return find(survey, name) ? name : NULL;
    struct list folders = split(survey, search_path, ":");
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = path_join(survey->pool, folders.items[i], name);
        /* The shims of pyenv and its kin work only with the whole version manager around them. */
        const struct host_file *file = strstr(path, "/shims/") ? NULL : find(survey, path);
        if (file && S_ISREG(file->stamp.mode) && (file->stamp.mode & 0111))
            return path;
    }
    return NULL;
}

/* The path of a script's interpreter, or NULL. The builder reports a bad #! line. */
static const char *find_interpreter(struct survey *survey)
{
    char line[SCRIPT_LINE_MAX + 1] = "";
    int fd = open(survey->real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    survey->is_script = pread(fd, line, SCRIPT_LINE_MAX, 0) > 2 && strncmp(line, "#!", 2) == 0;
    close(fd);
    line[strcspn(line, "\r\n")] = '\0';
    struct list words = split(survey, survey->is_script ? line + 2 : "", " \t");
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (i == 0 && strcmp(basename(word), "env") == 0)
            survey->needs_path = true;
        else if (*word != '-' && !strchr(word, '='))
            return search(survey, TASK_PATH, word);
    }
    return NULL;
}

static void find_runner(struct survey *survey)
{
    struct pool *pool = survey->pool;
    const char *runner = path_join(pool, survey->here, find_interpreter(survey) ?: survey->path);
    const char *real = find(survey, runner)->path;
    survey->prefix = path_folder(pool, path_folder(pool, real));
    survey->runtime = runtime_find(path_name(real), &survey->version);
    survey->needs_path |= survey->runtime->tools != NULL;

    /* An environment's Python is a link to another, and knows its packages by where that lies. */
    if (strncmp(path_name(runner), "python", strlen("python")) != 0)
        return;
    const struct host_file *marker =
        find(survey, path_join(pool, path_folder(pool, runner), "../pyvenv.cfg"));
    survey->venv = marker ? path_folder(pool, marker->path) : NULL;
}

/* Quotes the text unless YAML is sure to read it as it is. */
static void append_scalar(struct buffer *out, const char *text)
{
    static const char safe[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";
    if (!text[strspn(text, safe)]) {
        buffer_append_text(out, text);
        return;
    }
    buffer_append_text(out, "\"");
    for (; *text; text++) {
        bool special = (unsigned char)*text < ' ' || strchr("\"\\\x7f", *text);
        buffer_printf(out, special ? "\\x%02x" : "%c", *text);
    }
    buffer_append_text(out, "\"");
}

static void append_item(struct buffer *out, const char *before, const char *text)
{
    buffer_append_text(out, before);
    append_scalar(out, text);
    buffer_append_text(out, "\n");
}

/* The path that one of a runtime's patterns stands for, or NULL if this host has no such file. */
static const char *expand(const struct survey *survey, const char *pattern)
{
    struct pool *pool = survey->pool;
    const char *slot = strchr(pattern, '%');
    if (slot)
        pattern = pool_printf(pool, "%.*s%s%s", (int)(slot - pattern), pattern, survey->version,
                              slot + 1);
    const char *path = path_normal(pool, path_join(pool, survey->prefix, pattern));
    return find(survey, path) ? path : NULL;
}

static void append_libraries(struct buffer *out, const struct survey *survey, const char *patterns,
                             const char *bullet)
{
    struct list words = split(survey, patterns, " ");
    for (size_t i = 0; i < words.count; i++) {
        const char *path = expand(survey, words.items[i]);
        if (path)
            append_item(out, bullet, path);
    }
}

static void append_files(struct buffer *out, const struct survey *survey)
{
    buffer_append_text(out, "\n# What goes into the image. Each ELF file brings the libraries that "
                            "it links.\nfiles:\n");
    append_libraries(out, survey, survey->runtime->files, "  - ");
    if (survey->venv)
        append_item(out, "  - ", survey->venv);
    struct list tools = split(survey, survey->runtime->tools, " ");
    for (size_t i = 0; i < tools.count; i++) {
        const char *path = search(survey, TASK_PATH, tools.items[i]);
        if (path)
            append_item(out, "  - ", path);
    }
    append_libraries(out, survey, survey->runtime->optional_files, "  # - ");
}

static void append_env(struct buffer *out, const struct survey *survey)
{
    buffer_append_text(out, "\n# The task sees no variable of the host's.\nenv:\n");
    if (survey->needs_path)
        buffer_append_text(out, "  PATH: " TASK_PATH "\n");
    struct list variables = split(survey, survey->runtime->env, " ");
    for (size_t i = 0; i < variables.count; i++) {
        const char *name = variables.items[i], *equals = strchr(name, '=');
        buffer_printf(out, "  %.*s: %s\n", (int)(equals - name), name, equals + 1);
    }
    buffer_append_text(out, "  # NAME: value\n"
                            "# params: [TICKET]   # variables that --env may set for one run\n");
}

#define HEADING                                                                                    \
    "# Run it with `cordon run THIS_FILE -- ARG...`; review it with `cordon inspect THIS_FILE`.\n" \
    "# Relative paths start at this file's folder. Files outside it and the system's\n"            \
    "# software folders need --source FOLDER.\n"                                                   \
    "cordon: 1\n"

static void append_rights(struct buffer *out, bool spawn)
{
    buffer_printf(out,
                  "  # - {from: data.csv, to: /app/data.csv}\n"
                  "\n# Whether the program may start child processes.\nspawn: %s\n"
                  "\nlimits:\n  memory: 512MiB\n  time: 10m\n"
                  "\n# With no grant, the task has only its image and the three standard streams.\n"
                  "grants:\n"
                  "  # data: {input: /in}                    # run with --bind data=PATH\n"
                  "  # report: {output: /out, size: 64MiB}   # run with --bind report=FOLDER\n",
                  spawn ? "true" : "false");
}

static void append_spec(struct buffer *out, const char *program, const struct survey *survey)
{
    buffer_append_text(out, HEADING);
    append_item(out, "program: ", program);
    buffer_append_text(out, "# args: [--verbose]\n");
    append_env(out, survey);
    append_files(out, survey);
    append_rights(out, survey->runtime->spawn);
}

/*
 * Returns the program's path for the spec, and sets the folder that the build may read. A relative
 * path stays relative where it can, so that the spec can move with the program.
 */
static const char *place_program(const struct survey *survey, const char **folder)
{
    const char *path = survey->path, *real = survey->real;
    bool plain = !strstr(path, "../");
    if (survey->venv && (!survey->is_script || path_is_within(real, survey->venv))) {
        *folder = survey->venv;
        return survey->is_script
                   ? real
                   : pool_printf(survey->pool, "%s/bin/%s", survey->venv, basename(path));
    }
    if (*path != '/' && plain && path_is_within(real, survey->here)) {
        *folder = survey->here;
        return path;
    }
    /* Its name alone must not lend a stranger's program the folder above its own. */
    bool own_prefix = !survey->is_script && survey->prefix[1] && survey->runtime->marker &&
                      expand(survey, survey->runtime->marker);
    *folder = own_prefix ? survey->prefix : path_folder(survey->pool, real);
    return *path == '/' && plain ? path : real;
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
    append_rights(out, true);
    return 0;
}

int starter_make(struct starter *starter, const struct recipe *recipe, struct error *error)
{
    if (recipe->kind == RECIPE_CONTAINER)
        return make_for_container(starter, recipe, error);

    const char *program = recipe->text.data, *search_path = recipe_second_word(recipe);
    struct survey survey = {starter->host, starter->host->pool, .here = recipe->folder};
    survey.path = search(&survey, search_path, program);
    if (!survey.path) {
        if (strchr(program, '/'))
            error_set(error, true, "cannot find %s", program);
        else
            error_set(error, false, "cannot find %s in PATH%s", program,
                      access(program, F_OK) == 0 ? ": for the file here, put ./ before it" : "");
        return STATUS_MISSING;
    }
    survey.real = find(&survey, survey.path)->path;
    find_runner(&survey);
    append_spec(&starter->text, place_program(&survey, &starter->folder), &survey);
    if (text_is_utf8(starter->text.data, starter->text.size))
        return 0;
    buffer_free(&starter->text);
    error_set(error, false, "a spec cannot name %s, whose path is not UTF-8: rename it",
              survey.real);
    return STATUS_CANNOT_RUN;
}
