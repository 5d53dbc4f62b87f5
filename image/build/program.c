#include "image/build/program.h"

#include <string.h>

#define SCRIPT_LINE_MAX  256 /* as on Linux */
#define SCRIPT_DEPTH_MAX 4

/* Where a name is looked for when the spec sets no PATH: a program's, and one after `env`. */
#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define ENV_PATH   "/usr/bin:/bin:" USUAL_PATH

#define refuse(status, error, ...) (error_set(error, false, __VA_ARGS__), status)

static bool is_on_host(struct stage *stage, const char *path)
{
    const struct host_file *file =
        stage_has_base(stage) ? NULL : host_resolve(&stage->host, path, NULL);
    return file && !S_ISDIR(file->stamp.mode);
}

static bool is_in_image(struct stage *stage, const char *path)
{
    const struct tree_node *node = stage_find(stage, path, NULL);
    return node && !S_ISDIR(node->mode);
}

static const char *search(struct stage *stage, const char *search_path, const char *name)
{
    struct list folders = {0};
    pool_split(&stage->pool, search_path, ":", &folders);
    pool_keep(&stage->pool, folders.items);
    const char *on_host = NULL;
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = path_join(&stage->pool, folders.items[i], name);
        if (path[0] != '/')
            continue;
        if (is_in_image(stage, path))
            return path;
        if (!on_host && is_on_host(stage, path))
            on_host = path;
    }
    return on_host;
}

static int missing(const struct stage *stage, const char *name, struct error *error)
{
    if (stage_has_base(stage))
        return refuse(STATUS_MISSING, error,
                      "%s is not in the base or in `files`. With a base, a program is never taken "
                      "from the host unless `files` lists it",
                      name);
    return refuse(STATUS_MISSING, error, "%s is not in `files`, and no such file is on this host",
                  name);
}

static int add_runnable(struct stage *stage, const struct program *program, const char *path,
                        unsigned depth, struct error *error);

/* `env NAME` and `env -S NAME ...` run a program that the script does not give the path of. */
static int add_env_program(struct stage *stage, const struct program *program,
                           const struct list *words, unsigned depth, struct error *error)
{
    for (size_t i = 1; i < words->count; i++) {
        const char *name = words->items[i];
        if (name[0] == '-' || strchr(name, '='))
            continue;
        const char *path =
            search(stage, program->search_path ? program->search_path : ENV_PATH, name);
        return path
                   ? add_runnable(stage, program, path, depth, error)
                   : refuse(STATUS_MISSING, error,
                            "%s is not on the task's PATH: set PATH in `env`, or add it to `files`",
                            name);
    }
    return 0;
}

static int add_interpreter(struct stage *stage, const struct program *program, const char *script,
                           char *line, unsigned depth, struct error *error)
{
    line[strcspn(line, "\n")] = '\0';
    if (strchr(line, '\r'))
        return refuse(STATUS_CANNOT_RUN, error,
                      "the #! line of %s ends in a carriage return: save it with Unix line ends",
                      script);
    struct list words = {0};
    pool_split(&stage->pool, line + 2, " \t", &words);
    pool_keep(&stage->pool, words.items);
    if (words.count == 0 || *(char *)words.items[0] != '/')
        return refuse(STATUS_CANNOT_RUN, error, "the #! line of %s needs an absolute path", script);
    if (depth == SCRIPT_DEPTH_MAX)
        return refuse(STATUS_CANNOT_RUN, error, "more than %d scripts interpret one another",
                      SCRIPT_DEPTH_MAX);

    int status = add_runnable(stage, program, words.items[0], depth + 1, error);
    if (status == 0 && strcmp(path_name(words.items[0]), "env") == 0)
        status = add_env_program(stage, program, &words, depth + 1, error);
    if (status != 0 && depth == 0)
        error_set(error, false, "%s is a script, and needs its interpreter: %s", script,
                  error->text);
    return status == STATUS_MISSING ? STATUS_CANNOT_RUN : status;
}

static int check_elf(struct stage *stage, const struct origin *origin, const char *path,
                     struct error *error)
{
    struct elf elf;
    if (!stage_parse(stage, origin, &elf, error))
        return STATUS_REFUSED;
    if (elf.kind == ELF_FOREIGN)
        return refuse(
            STATUS_CANNOT_RUN, error,
            "%s is a program for %s, and cordon runs x86-64 programs: use an x86-64 build", path,
            elf.architecture);
    if (elf.kind == ELF_DAMAGED)
        return refuse(STATUS_CANNOT_RUN, error, "%s is a damaged ELF file", path);
    if (elf.kind == ELF_NONE)
        return refuse(STATUS_CANNOT_RUN, error,
                      "%s is neither an ELF program nor a #! script. Make its interpreter the "
                      "`program`, and give it this file in `args`",
                      path);
    if (!origin->file && elf.interpreter && !stage_find(stage, elf.interpreter, NULL))
        return refuse(STATUS_CANNOT_RUN, error, "%s needs %s, which is not in the base", path,
                      elf.interpreter);
    return 0;
}

static int add_runnable(struct stage *stage, const struct program *program, const char *path,
                        unsigned depth, struct error *error)
{
    if (!is_in_image(stage, path) && is_on_host(stage, path) &&
        !stage_copy(stage, path, NULL, SOURCE_PROGRAM, path, error))
        return STATUS_REFUSED;
    const struct tree_node *node = stage_find(stage, path, NULL);
    if (node ? S_ISDIR(node->mode)
             : !stage_has_base(stage) && host_resolve(&stage->host, path, NULL))
        return refuse(STATUS_CANNOT_RUN, error, "%s is a folder, not a program", path);
    if (!node)
        return missing(stage, path, error);

    struct origin *origin = node->data;
    origin->named = true;
    char line[SCRIPT_LINE_MAX + 1] = "";
    struct extent extent;
    if (!stage_open(stage, origin, &extent, error))
        return STATUS_REFUSED;
    bool is_script = extent_read(&extent, line, MIN(extent.size, SCRIPT_LINE_MAX), 0) &&
                     strncmp(line, "#!", 2) == 0;
    if (!stage_close(origin, &extent, error))
        return STATUS_REFUSED;
    int status = is_script ? add_interpreter(stage, program, path, line, depth, error)
                           : check_elf(stage, origin, path, error);
    if (status == 0 && !(node->mode & 0111))
        return refuse(STATUS_CANNOT_RUN, error, "%s is not executable: use chmod +x on %s", path,
                      origin->file ? origin->file->path : "it");
    return status;
}

/* The first place in the image where `files` has put a host file, or NULL. */
static const char *find_copy(const struct stage *stage, const struct host_file *file)
{
    const char *path = NULL;
    for (const struct tree_node *node = stage->tree.newest; node; node = node->older) {
        const struct origin *origin = node->data;
        if (origin && origin->file == file)
            path = origin->path;
    }
    return path;
}

/* A relative name is a file in the spec's folder, or in the workdir, or a program on PATH. */
static bool locate(struct stage *stage, struct program *program, struct error *error)
{
    const char *name = program->name;
    const char *beside_spec = path_join(&stage->pool, program->folder, name);
    const char *in_workdir = path_join(&stage->pool, program->workdir, name);
    if (name[0] == '/') {
        program->path = name;
    } else if (is_on_host(stage, beside_spec)) {
        program->path = find_copy(stage, host_resolve(&stage->host, beside_spec, NULL));
        if (program->path)
            return true;
        program->path = path_normal(&stage->pool, name);
        return stage_copy(stage, beside_spec, program->path, SOURCE_PROGRAM, name, error);
    } else if (!strchr(name, '/')) {
        program->path =
            search(stage, program->search_path ? program->search_path : USUAL_PATH, name);
    }
    if (!program->path && is_in_image(stage, in_workdir))
        program->path = path_normal(&stage->pool, in_workdir);
    return true;
}

int program_add(struct stage *stage, struct program *program, struct error *error)
{
    program->path = NULL;
    if (!locate(stage, program, error))
        return STATUS_REFUSED;
    return program->path ? add_runnable(stage, program, program->path, 0, error)
                         : missing(stage, program->name, error);
}
