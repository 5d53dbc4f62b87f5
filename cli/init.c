/* `cordon init`: a starter spec for a program of the host's. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/print.h"
#include "image/build/starter.h"
#include "image/recipe.h"

int command_init(const struct options *options)
{
    struct recipe recipe = {0};
    struct pool pool = {0};
    struct host host = {.pool = &pool};
    struct starter starter = {.host = &host};
    struct error error;

    int status = STATUS_REFUSED;
    if (recipe_of_program(&recipe, options->operands.items[0], &error))
        status = starter_make(&starter, &recipe, &error);
    if (status != 0)
        say("%s", error.text);
    status = print_and_free(&starter.text, status);

    host_free(&host);
    pool_free(&pool);
    recipe_free(&recipe);
    return status;
}
