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
    int status = recipe_of_program(&recipe, options->operands.items[0], &error)
                     ? starter_make(&starter, &recipe, &error)
                     : STATUS_REFUSED;
    if (status != 0)
        say("%s", error.text);
    status = print_and_free(&starter.text, status);
    host_free(&host);
    pool_free(&pool);
    recipe_free(&recipe);
    return status;
}
