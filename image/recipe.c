#include "image/recipe.h"

#include <elf.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "policy/spec.h"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool recipe_is_stream(const char *path)
{
    return strcmp(path, "/dev/stdin") == 0 || starts_with(path, "/dev/fd/") ||
           starts_with(path, "/proc/self/fd/");
}

static bool is_elf(int fd)
{
    char magic[SELFMAG];
    if (!pread_exactly(fd, magic, sizeof magic, 0))
        return false;
    return memcmp(magic, ELFMAG, sizeof magic) == 0;
}

bool recipe_read(struct recipe *recipe, const char *path, int fd, struct error *error)
{
    recipe->kind = RECIPE_SPEC;
    recipe->name = path;

    if (is_elf(fd))
        return fail(error, "%s is not a spec; a program goes after --, as in `cordon run -- %s`",
                    path, path);
    if (!read_to_end(fd, &recipe->text, SPEC_SIZE_MAX)) {
        if (errno == EFBIG)
            return fail(error, "%s is not an image, and a spec has at most %llu MiB", path,
                        SPEC_SIZE_MAX / MIB);
        return fail_errno(error, "cannot read %s", path);
    }

    CLEANUP(free_text) char *copy = xstrdup(recipe_is_stream(path) ? "." : path);
    recipe->folder = realpath(dirname(copy), NULL);
    if (!recipe->folder)
        return fail_errno(error, "cannot find the folder of %s", path);
    return true;
}

static bool set_folder(struct recipe *recipe, bool current_matters, struct error *error)
{
    recipe->folder = current_matters ? getcwd(NULL, 0) : xstrdup("/");
    if (!recipe->folder)
        return fail_errno(error, "cannot find the current folder");
    return true;
}

static bool has_relative_entry(const char *search_path)
{
    for (const char *colon = strchr(search_path, ':'); colon; colon = strchr(colon + 1, ':'))
        if (colon[1] != '/')
            return true;
    return *search_path != '/';
}

bool recipe_of_program(struct recipe *recipe, const char *program, struct error *error)
{
    const char *search_path = getenv("PATH");
    if (!search_path)
        search_path = "/usr/bin:/bin";
    if (strchr(program, '/'))
        search_path = "";

    recipe->kind = RECIPE_PROGRAM;
    buffer_printf(&recipe->text, "%s%c%s", program, '\0', search_path);

    if (*search_path == '\0')
        return set_folder(recipe, *program != '/', error);
    return set_folder(recipe, has_relative_entry(search_path), error);
}

bool recipe_of_container(struct recipe *recipe, const char *reference, const char *program,
                         struct error *error)
{
    recipe->kind = RECIPE_CONTAINER;
    recipe->may_pull = true; /* the operator has named it */
    buffer_printf(&recipe->text, "%s%c%s", reference, '\0', program);

    /* These are the forms of image/base/reference.h that may hold a relative path. */
    bool may_be_relative = starts_with(reference, ".") || starts_with(reference, "oci") ||
                           starts_with(reference, "docker-archive:");
    return set_folder(recipe, may_be_relative, error);
}

bool recipe_add_sources(struct recipe *recipe, const char *const *paths, size_t count,
                        struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        char *real = realpath(paths[i], NULL);
        if (!real)
            return fail_errno(error, "--source %s", paths[i]);

        recipe->sources = xreallocarray(recipe->sources, recipe->source_count + 1, sizeof real);
        recipe->sources[recipe->source_count] = real;
        recipe->source_count++;
    }
    return true;
}

const char *recipe_second_word(const struct recipe *recipe)
{
    return recipe->text.data + strlen(recipe->text.data) + 1;
}

void recipe_free(struct recipe *recipe)
{
    for (size_t i = 0; i < recipe->source_count; i++)
        free(recipe->sources[i]);
    free(recipe->sources);
    free(recipe->folder);
    buffer_free(&recipe->text);
}
