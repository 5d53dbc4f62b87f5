/*
 * A program is run by itself or, if it is a script, by its interpreter. Either may be a runtime
 * that image/build/runtimes.c knows. Nothing is executed to find out.
 *
 * The program may be a stranger's, under a runtime's name. So a name alone gains it only files of
 * the system's, and a prefix is lent only where its marker shows a real installation.
 */
#include "image/build/survey.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "image/build/packaged.h"
#include "image/build/runtimes.h"

#define TOOL_PATH       "/usr/local/bin:/usr/bin:/bin"
#define SCRIPT_LINE_MAX 256

struct surveyor {
    struct host *host;
    struct pool *pool;
    const char *here;
    struct survey *survey;
};

/* A program, and the runtime that it is. */
struct installation {
    const char *path, *real; /* as it was found, and without links */
    const char *prefix;      /* the real folder above its own, such as /usr */
    const char *version;
    const struct runtime *runtime; /* or NULL */
};

static const struct host_file *find(const struct surveyor *surveyor, const char *path)
{
    return host_resolve(surveyor->host, path_join(surveyor->pool, surveyor->here, path), NULL);
}

static const char *search(const struct surveyor *surveyor, const char *search_path,
                          const char *name)
{
    if (strchr(name, '/'))
        return find(surveyor, name) ? name : NULL;

    struct list folders = pool_words(surveyor->pool, search_path, ":");
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = path_join(surveyor->pool, folders.items[i], name);

        /* The shims of pyenv and its like work only with the whole version manager around them. */
        if (strstr(path, "/shims/"))
            continue;
        const struct host_file *file = find(surveyor, path);
        if (file && S_ISREG(file->stamp.mode) && (file->stamp.mode & 0111))
            return path;
    }
    return NULL;
}

static void add_once(struct list *list, const char *text)
{
    if (!list_has_text(list, text))
        list_add(list, text);
}

/* `path` must lead to a file. */
static struct installation examine(const struct surveyor *surveyor, const char *path)
{
    struct installation found = {.path = path, .real = find(surveyor, path)->path};
    found.prefix = path_folder(surveyor->pool, path_folder(surveyor->pool, found.real));
    found.runtime = runtime_find(path_name(found.real), &found.version);
    return found;
}

/* What rustup puts on PATH only starts the program of that name in the default toolchain. */
static const char *behind_rustup(const struct surveyor *surveyor, const char *path)
{
    struct pool *pool = surveyor->pool;
    const char *folder = path_folder(pool, path_join(pool, surveyor->here, path));
    const char *home = path_folder(pool, folder);
    bool is_hidden = strcmp(path_name(home), ".cargo") == 0;
    if (!is_hidden && strcmp(path_name(home), "cargo") != 0)
        return path;

    const char *rustup = path_join(pool, path_folder(pool, home), is_hidden ? ".rustup" : "rustup");
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error unused;
    if (!host_read_own(surveyor->host, path_join(pool, rustup, "settings.toml"), MIB, &text,
                       &unused))
        return path;

    const char *setting = strstr(text.data, "default_toolchain");
    struct list words = pool_words(pool, setting, " =\"\n");
    if (words.count < 2)
        return path;
    const char *real = pool_printf(pool, "%s/toolchains/%s/bin/%s", rustup,
                                   path_name(words.items[1]), path_name(path));
    return find(surveyor, real) ? real : path;
}

/* The words of its #! line, or none if it is no script. The builder reports a bad line. */
static struct list read_script_line(const struct surveyor *surveyor, const char *real)
{
    char line[SCRIPT_LINE_MAX + 1] = "";
    CLEANUP(close_fd) int fd = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || pread(fd, line, SCRIPT_LINE_MAX, 0) < 0 || strncmp(line, "#!", 2) != 0)
        return (struct list){0};

    line[strcspn(line, "\r\n")] = '\0';
    return pool_words(surveyor->pool, line + 2, " \t");
}

/* A script that came with its runtime, as npm does with Node, lies beside the right one. */
static const char *search_interpreter(const struct surveyor *surveyor,
                                      const struct installation *script, const char *name)
{
    struct pool *pool = surveyor->pool;
    const char *folder = path_folder(pool, path_join(pool, surveyor->here, script->path));
    const char *beside = script->runtime ? search(surveyor, folder, name) : NULL;
    if (!beside)
        return search(surveyor, TOOL_PATH, name);

    add_once(&surveyor->survey->search_path, folder);
    add_once(&surveyor->survey->sources, find(surveyor, beside)->path);
    return beside;
}

static const char *find_interpreter(const struct surveyor *surveyor,
                                    const struct installation *script, const struct list *words)
{
    if (strcmp(path_name(words->items[0]), "env") != 0)
        return search(surveyor, TOOL_PATH, words->items[0]);

    for (size_t i = 1; i < words->count; i++) {
        const char *word = words->items[i];
        if (strchr(word, '/') && !strchr(word, '='))
            return search(surveyor, TOOL_PATH, word);
        if (*word != '-' && !strchr(word, '='))
            return search_interpreter(surveyor, script, word);
    }
    return NULL;
}

/* The path that one of a runtime's patterns stands for, or NULL if this host has no such file. */
static const char *expand(const struct surveyor *surveyor, const struct installation *installation,
                          const char *pattern)
{
    struct pool *pool = surveyor->pool;
    const char *slot = strpbrk(pattern, "%@");
    if (slot) {
        const char *value = *slot == '%' ? installation->version : path_name(installation->prefix);
        const char *architecture = strstr(value, "-amd64");
        size_t length = architecture ? (size_t)(architecture - value) : strlen(value);
        pattern = pool_printf(pool, "%.*s%.*s%s", (int)(slot - pattern), pattern, (int)length,
                              value, slot + 1);
    }

    const char *path = path_normal(pool, path_join(pool, installation->prefix, pattern));
    return find(surveyor, path) ? path : NULL;
}

static struct list expand_all(const struct surveyor *surveyor,
                              const struct installation *installation, const char *patterns)
{
    struct list paths = pool_words(surveyor->pool, patterns, " ");
    size_t kept = 0;
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = expand(surveyor, installation, paths.items[i]);
        if (path)
            paths.items[kept++] = (void *)path;
    }
    paths.count = kept;
    return paths;
}

static bool has_own_prefix(const struct surveyor *surveyor, const struct installation *installation)
{
    const struct runtime *runtime = installation->runtime;
    if (!runtime || !runtime->marker || strcmp(installation->prefix, "/") == 0)
        return false;
    return expand(surveyor, installation, runtime->marker) != NULL;
}

static void add_files(const struct surveyor *surveyor, const struct installation *installation)
{
    struct survey *survey = surveyor->survey;
    const struct runtime *runtime = installation->runtime;

    struct list paths = expand_all(surveyor, installation, runtime->files);
    for (size_t i = 0; i < paths.count; i++)
        add_once(&survey->files, paths.items[i]);

    /* The prefix's name is the stranger's to choose, so "@" must not lead just anywhere in /etc. */
    paths = expand_all(surveyor, installation, runtime->settings);
    for (size_t i = 0; i < paths.count; i++) {
        const struct host_file *folder = find(surveyor, paths.items[i]);
        if (packaged_allows(surveyor->host, folder)) {
            add_once(&survey->files, paths.items[i]);
            add_once(&survey->sources, folder->path);
        }
    }

    paths = expand_all(surveyor, installation, runtime->data);
    for (size_t i = 0; i < paths.count; i++) {
        const struct host_file *file = find(surveyor, paths.items[i]);
        if (host_allows(surveyor->host, file->path) || packaged_allows(surveyor->host, file))
            add_once(&survey->files, paths.items[i]);
    }

    paths = expand_all(surveyor, installation, runtime->optional_files);
    for (size_t i = 0; i < paths.count; i++)
        add_once(&survey->optional_files, paths.items[i]);
}

static void add_tools(const struct surveyor *surveyor, const struct installation *installation)
{
    struct survey *survey = surveyor->survey;
    const char *own_folder = path_folder(surveyor->pool, installation->real);
    bool has_own_tools = has_own_prefix(surveyor, installation);

    struct list names = pool_words(surveyor->pool, installation->runtime->tools, " ");
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *path =
            has_own_tools && *name != '/' ? search(surveyor, own_folder, name) : NULL;
        if (path)
            add_once(&survey->search_path, own_folder);
        else
            path = search(surveyor, TOOL_PATH, name);
        if (path)
            add_once(&survey->files, path);
    }
}

static void add_runtime(const struct surveyor *surveyor, const struct installation *installation)
{
    struct survey *survey = surveyor->survey;
    const struct runtime *runtime = installation->runtime;
    if (!runtime)
        return;

    add_files(surveyor, installation);
    add_tools(surveyor, installation);
    survey->spawn |= runtime->spawn;
    if (runtime->memory)
        survey->memory = runtime->memory;

    struct list variables = pool_words(surveyor->pool, runtime->env, " ");
    for (size_t i = 0; i < variables.count; i++)
        add_once(&survey->env, variables.items[i]);

    const char *path = runtime->companion ? search(surveyor, TOOL_PATH, runtime->companion) : NULL;
    if (path) {
        struct installation companion = examine(surveyor, path);
        add_once(&survey->files, path);
        add_runtime(surveyor, &companion);
    }
}

/* A script in a Node package loads the rest of that package. */
static void add_node_package(const struct surveyor *surveyor, const char *real)
{
    const char *modules = strstr(real, "/node_modules/");
    if (!modules)
        return;

    const char *name = modules + strlen("/node_modules/");
    if (*name == '@')
        name += strcspn(name, "/") + (strchr(name, '/') != NULL); /* a scope comes first */
    int length = (int)(name - real) + (int)strcspn(name, "/");
    const char *package = pool_printf(surveyor->pool, "%.*s", length, real);

    add_once(&surveyor->survey->files, package);
    add_once(&surveyor->survey->sources, package);
}

/* An environment's Python is a link to another, and knows its packages by where that link lies. */
static const char *find_python_environment(const struct surveyor *surveyor, const char *path)
{
    struct pool *pool = surveyor->pool;
    if (strncmp(path_name(path), "python", strlen("python")) != 0)
        return NULL;

    const char *folder = path_folder(pool, path_join(pool, surveyor->here, path));
    const struct host_file *marker = find(surveyor, path_join(pool, folder, "../pyvenv.cfg"));
    return marker ? path_folder(pool, marker->path) : NULL;
}

/* A relative path stays relative where it can, so that the spec can move with the program. */
static void place_program(const struct surveyor *surveyor, const struct installation *program,
                          bool is_script, const char *environment)
{
    struct survey *survey = surveyor->survey;
    bool is_absolute = *program->path == '/';
    bool has_dots = strstr(program->path, "../") != NULL;

    if (environment && !is_script) {
        survey->folder = environment;
        survey->program =
            pool_printf(surveyor->pool, "%s/bin/%s", environment, path_name(program->path));
    } else if (environment && path_is_within(program->real, environment)) {
        survey->folder = environment;
        survey->program = program->real;
    } else if (!is_absolute && !has_dots && path_is_within(program->real, surveyor->here)) {
        survey->folder = surveyor->here;
        survey->program = program->path;
    } else {
        survey->folder = path_folder(surveyor->pool, program->real);
        if (has_own_prefix(surveyor, program))
            survey->folder = program->prefix;
        survey->program = is_absolute && !has_dots ? program->path : program->real;
    }
}

bool survey_program(struct host *host, const struct recipe *recipe, struct survey *survey,
                    struct error *error)
{
    *survey = (struct survey){0};
    const struct surveyor surveyor = {host, host->pool, recipe->folder, survey};
    const char *name = recipe->text.data;

    const char *path = search(&surveyor, recipe_second_word(recipe), name);
    if (!path && strchr(name, '/'))
        return fail_errno(error, "cannot find %s", name);
    if (!path)
        return fail(error, "cannot find %s in PATH%s", name,
                    access(name, F_OK) == 0 ? ": for the file here, put ./ before it" : "");

    struct installation program = examine(&surveyor, behind_rustup(&surveyor, path));
    add_runtime(&surveyor, &program);

    struct list line = read_script_line(&surveyor, program.real);
    const char *interpreter = line.count ? find_interpreter(&surveyor, &program, &line) : NULL;
    if (interpreter) {
        struct installation runner = examine(&surveyor, interpreter);
        add_runtime(&surveyor, &runner);
        add_node_package(&surveyor, program.real);
    }

    const char *environment =
        find_python_environment(&surveyor, interpreter ? interpreter : program.path);
    if (environment)
        add_once(&survey->files, environment);
    place_program(&surveyor, &program, line.count > 0, environment);
    return true;
}

void survey_free(struct survey *survey)
{
    list_free(&survey->files);
    list_free(&survey->optional_files);
    list_free(&survey->search_path);
    list_free(&survey->env);
    list_free(&survey->sources);
}
