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

bool recipe_is_stream(const char *path)
{
    return strcmp(path, "/dev/stdin") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           strncmp(path, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
}

bool recipe_read(struct recipe *recipe, const char *path, int fd, struct error *error)
{
    char magic[SELFMAG];
    if (pread_exactly(fd, magic, SELFMAG, 0) && memcmp(magic, ELFMAG, SELFMAG) == 0)
        return fail(error, "%s is not a spec; a program goes after --, as in `cordon run -- %s`",
                    path, path);
    if (!read_to_end(fd, &recipe->text, SPEC_SIZE_MAX))
        return errno == EFBIG ? fail(error, "%s is not an image, and a spec has at most %llu MiB",
                                     path, SPEC_SIZE_MAX / MIB)
                              : fail_errno(error, "cannot read %s", path);
    char *copy = xstrdup(recipe_is_stream(path) ? "." : path);
    recipe->name = path;
    recipe->folder = realpath(dirname(copy), NULL);
    free(copy);
    return recipe->folder || fail_errno(error, "cannot find the folder of %s", path);
}

bool recipe_of_program(struct recipe *recipe, const char *program, struct error *error)
{
    const char *search_path = strchr(program, '/') ? "" : getenv("PATH") ?: "/usr/bin:/bin";
    bool relative = *search_path ? *search_path != '/' : *program != '/';
    for (const char *colon = search_path; (colon = strchr(colon, ':')); colon++)
        relative = relative || colon[1] != '/';
    buffer_printf(&recipe->text, "%s%c%s", program, '\0', search_path);
    recipe->folder = relative ? getcwd(NULL, 0) : xstrdup("/");
    return recipe->folder || fail_errno(error, "cannot find the current folder");
}

bool recipe_add_sources(struct recipe *recipe, const char *const *paths, size_t count,
                        struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        char *real = realpath(paths[i], NULL);
        if (!real)
            return fail_errno(error, "--source %s", paths[i]);
        recipe->sources = xreallocarray(recipe->sources, recipe->source_count + 1, sizeof real);
        recipe->sources[recipe->source_count++] = real;
    }
    return true;
}

void recipe_free(struct recipe *recipe)
{
    for (size_t i = 0; i < recipe->source_count; i++)
        free(recipe->sources[i]);
    free(recipe->sources);
    free(recipe->folder);
    buffer_free(&recipe->text);
}
