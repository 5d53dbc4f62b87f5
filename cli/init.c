#include "cli/init.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/runtimes.h"

#define TASK_PATH       "/usr/local/bin:/usr/bin:/bin"
#define SCRIPT_LINE_MAX 256

/* What runs the program: itself, or a script's interpreter. */
struct runner {
    char prefix[PATH_MAX]; /* the real folder above its own, such as /usr */
    char venv[PATH_MAX];   /* the real folder of its Python virtual environment, or empty */
    char name[NAME_MAX + 1];
    const char *version;
    const struct runtime *runtime;
    bool is_program, needs_path;
};

/* Returns the allocated path of an executable file, or NULL. */
static char *search(const char *folders, const char *name)
{
    if (strchr(name, '/'))
        return access(name, F_OK) == 0 ? xstrdup(name) : NULL;
    for (size_t length;; folders += length + 1) {
        length = strcspn(folders, ":");
        char *path =
            length ? xasprintf("%.*s/%s", (int)length, folders, name) : xasprintf("./%s", name);
        struct stat status;
        /* The shims of pyenv and its kin work only with the whole version manager around them. */
        if (!strstr(path, "/shims/") && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            (status.st_mode & 0111))
            return path;
        free(path);
        if (!folders[length])
            return NULL;
    }
}

/* The allocated path of a script's interpreter, or NULL. The builder reports a bad #! line. */
static char *interpreter_of(const char *path, bool *through_env)
{
    char line[SCRIPT_LINE_MAX + 1] = "", *rest = line + 2, *word;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    bool is_script = read(fd, line, SCRIPT_LINE_MAX) > 2 && strncmp(line, "#!", 2) == 0;
    close(fd);
    line[strcspn(line, "\r\n")] = '\0';
    while (is_script && (word = strsep(&rest, " \t"))) {
        if (!*through_env && strcmp(basename(word), "env") == 0)
            *through_env = true;
        else if (*word && *word != '-' && !strchr(word, '='))
            return search(TASK_PATH, word);
    }
    return NULL;
}

static void cut_last_name(char *path)
{
    *(strrchr(path, '/') ?: path) = '\0';
}

/* An environment's Python is a link to another, and knows its packages by where the link lies. */
static void find_venv(const char *path, struct runner *runner)
{
    const char *name = basename(path);
    char *marker = xasprintf("%.*s../pyvenv.cfg", (int)(name - path), path);
    if (strncmp(name, "python", strlen("python")) == 0 && realpath(marker, runner->venv))
        cut_last_name(runner->venv);
    else
        *runner->venv = '\0';
    free(marker);
}

static void find_runner(const char *program, const char *real_program, struct runner *runner)
{
    char *interpreter = interpreter_of(real_program, &runner->needs_path);
    if (!interpreter || !realpath(interpreter, runner->prefix))
        snprintf(runner->prefix, sizeof runner->prefix, "%s", real_program);
    find_venv(interpreter ?: program, runner);
    runner->is_program = !interpreter;
    free(interpreter);
    snprintf(runner->name, sizeof runner->name, "%s", basename(runner->prefix));
    cut_last_name(runner->prefix);
    cut_last_name(runner->prefix);
    runner->runtime = runtime_find(runner->name, &runner->version);
    runner->needs_path |= runner->runtime->tools != NULL;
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

/* Returns an allocated path, or NULL if this host has no such file. */
typedef char *file_finder(const struct runner *runner, const char *word);

static char *find_library(const struct runner *runner, const char *word)
{
    const char *slot = strchrnul(word, '%');
    char *path = *word == '.' ? xstrdup(runner->prefix)
                              : xasprintf("%s%s%.*s%s", *word == '/' ? "" : runner->prefix,
                                          *word == '/' ? "" : "/", (int)(slot - word), word,
                                          *slot ? runner->version : "");
    if (access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *find_tool(const struct runner *runner, const char *word)
{
    (void)runner;
    return search(TASK_PATH, word);
}

static void append_files(struct buffer *out, const struct runner *runner, const char *words,
                         file_finder *find, const char *bullet)
{
    char *copy = xstrdup(words ?: ""), *rest = copy;
    for (char *word; (word = strsep(&rest, " ")) && *word;) {
        char *path = find(runner, word);
        if (path)
            append_item(out, bullet, path);
        free(path);
    }
    free(copy);
}

static void append_env(struct buffer *out, const struct runner *runner)
{
    const char *words = runner->runtime->env ?: "";
    buffer_append_text(out, "\n# The task sees no variable of the host's.\nenv:\n");
    if (runner->needs_path)
        buffer_append_text(out, "  PATH: " TASK_PATH "\n");
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        int name = (int)strcspn(words, "=");
        buffer_printf(out, "  %.*s: %.*s\n", name, words, (int)length - name - 1, words + name + 1);
    }
    buffer_append_text(out, "  # NAME: value\n"
                            "# params: [TICKET]   # variables that --env may set for one run\n");
}

static void append_spec(struct buffer *out, const char *program, const struct runner *runner)
{
    const struct runtime *runtime = runner->runtime;
    buffer_append_text(out, "# Run it with `cordon run THIS_FILE -- ARG...`; review it with "
                            "`cordon inspect THIS_FILE`.\n"
                            "# Relative paths start at this file's folder. Files outside it and "
                            "the system's\n# software folders need --source FOLDER.\n"
                            "cordon: 1\n");
    append_item(out, "program: ", program);
    buffer_append_text(out, "# args: [--verbose]\n");
    append_env(out, runner);
    buffer_append_text(out, "\n# What goes into the image. Each ELF file brings the libraries that "
                            "it links.\nfiles:\n");
    append_files(out, runner, runtime->files, find_library, "  - ");
    if (*runner->venv)
        append_item(out, "  - ", runner->venv);
    append_files(out, runner, runtime->tools, find_tool, "  - ");
    append_files(out, runner, runtime->optional_files, find_library, "  # - ");
    buffer_printf(out,
                  "  # - {from: data.csv, to: /app/data.csv}\n"
                  "\n# Whether the program may start child processes.\nspawn: %s\n"
                  "\nlimits:\n  memory: 512MiB\n  time: 10m\n"
                  "\n# With no grant, the task has only its image and the three standard streams.\n"
                  "grants:\n"
                  "  # data: {input: /in}                    # run with --bind data=PATH\n"
                  "  # report: {output: /out, size: 64MiB}   # run with --bind report=FOLDER\n",
                  runtime->spawn ? "true" : "false");
}

/*
 * Returns the program's path for the spec, and sets the folder that the build may read. A relative
 * path stays relative where it can, so that the spec can move with the program.
 */
static char *place_program(const char *path, const char *real, const struct runner *runner,
                           struct starter *starter)
{
    char here[PATH_MAX];
    bool plain = !strstr(path, "../");
    if (*runner->venv && (runner->is_program || path_is_within(real, runner->venv))) {
        starter->folder = xstrdup(runner->venv);
        return runner->is_program ? xasprintf("%s/bin/%s", runner->venv, basename(path))
                                  : xstrdup(real);
    }
    if (*path != '/' && plain && getcwd(here, sizeof here) && path_is_within(real, here)) {
        starter->folder = xstrdup(here);
        return xstrdup(path);
    }
    bool own_prefix =
        runner->runtime->files && *runner->prefix && path_is_within(real, runner->prefix);
    starter->folder = xstrdup(own_prefix ? runner->prefix : real);
    if (!own_prefix)
        cut_last_name(starter->folder + 1); /* which keeps "/" for a program that lies there */
    return xstrdup(*path == '/' && plain ? path : real);
}

bool starter_make(const char *program, struct starter *starter, struct error *error)
{
    *starter = (struct starter){.status = STATUS_MISSING};
    char real[PATH_MAX], *path = search(getenv("PATH") ?: TASK_PATH, program);
    bool found = path && realpath(path, real);
    if (!found) {
        free(path);
        if (strchr(program, '/'))
            return fail_errno(error, "cannot find %s", program);
        return fail(error, "cannot find %s in PATH%s", program,
                    access(program, F_OK) == 0 ? ": for the file here, put ./ before it" : "");
    }
    struct runner runner = {0};
    find_runner(path, real, &runner);
    char *placed = place_program(path, real, &runner, starter);
    append_spec(&starter->text, placed, &runner);
    free(placed);
    free(path);
    if (text_is_utf8(starter->text.data, starter->text.size))
        return true;
    starter_free(starter);
    starter->status = STATUS_CANNOT_RUN;
    return fail(error, "a spec cannot name %s, whose path is not UTF-8: rename it", real);
}

void starter_free(struct starter *starter)
{
    buffer_free(&starter->text);
    free(starter->folder);
    starter->folder = NULL;
}

int command_init(const struct options *options)
{
    struct starter starter;
    struct error error;
    if (!starter_make(options->operands.items[0], &starter, &error)) {
        say("%s", error.text);
        return starter.status;
    }
    free(starter.folder);
    return print_and_free(&starter.text, EXIT_SUCCESS);
}
