/* `cordon init`: a starter spec for a program of the host's, or for a container image. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/print.h"
#include "image/build/starter.h"
#include "image/recipe.h"

static bool make_recipe(struct recipe *recipe, const struct options *options, struct error *error)
{
    const char *container = option_value(options, OPTION_IMAGE);
    const char *program = options->operands.count > 0 ? options->operands.items[0] : "";
    if (container)
        return recipe_of_container(recipe, container, program, error);
    return recipe_of_program(recipe, program, error);
}

int command_init(const struct options *options)
{
    struct recipe recipe = {0};
    struct pool pool = {0};
    struct host host = {.pool = &pool};
    struct starter starter = {.host = &host};
    struct error error;

    int status = STATUS_REFUSED;
    if (make_recipe(&recipe, options, &error))
        status = starter_make(&starter, &recipe, &error);
    if (status != 0)
        say("%s", error.text);
    status = print_and_free(&starter.text, status);

    host_free(&host);
    pool_free(&pool);
    recipe_free(&recipe);
    return status;
}
