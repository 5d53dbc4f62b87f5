/* `cordon pull`: fetching what an image's name stands for now. */
#include "cli/commands.h"
#include "cli/print.h"
#include "image/base/base.h"

static bool pull(struct stage *stage, const char *name, struct error *error)
{
    struct base_request request = {.pull = PULL_ALWAYS, .scratch = -1};
    const char *text = reference_from_option(&stage->pool, name);
    if (!reference_parse(&stage->pool, text, &request.reference, error))
        return fail(error, "%s: %s", name, error->text);
    if (request.reference.kind == REFERENCE_FILE)
        return fail(error, "%s is a file, which needs no pull", name);

    struct base_defaults unused;
    return base_add(stage, &request, &unused, error);
}

int command_pull(const struct options *options)
{
    CLEANUP(stage_free) struct stage stage;
    stage_init(&stage, -1);

    struct error error;
    bool pulled = pull(&stage, options->operands.items[0], &error);
    progress_clear(&stage.progress);
    if (!pulled)
        return print_refusal(&error);

    struct digest digest = source_digest(stage.sources.items[0]);
    return print_digest(&digest);
}
