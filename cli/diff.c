#include <stdlib.h>

#include "cli/commands.h"
#include "cli/print.h"
#include "cli/review.h"
#include "policy/review/describe.h"
#include "policy/review/widening.h"

/* These change what runs, and not what it may do. */
static void describe_other_changes(struct buffer *out, const struct review *old,
                                   const struct review *new)
{
    static const char *const keys[] = {"program", "args", "env", "workdir"};
    static const char *const sections[] = {[IMAGE_KERNEL] = "kernel", [IMAGE_ROOT] = "files"};
    struct buffer list = {0};
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
        if (!json_equal(json_object_get(old->table.json, keys[i]),
                        json_object_get(new->table.json, keys[i])))
            buffer_printf(&list, "%s%s", list.size ? ", " : "", keys[i]);
    for (size_t i = 0; i < ARRAY_COUNT(sections); i++)
        if (sections[i] && !digest_equal(&old->image.manifest.sections[i].digest,
                                         &new->image.manifest.sections[i].digest))
            buffer_printf(&list, "%s%s", list.size ? ", " : "", sections[i]);
    if (list.size)
        describe_line(out, 0, "What runs is different too: %s.", list.data);
    buffer_free(&list);
}

static int compare(const char *const names[2], const struct review *old, const struct review *new)
{
    struct buffer widenings = {0}, out = {0};
    describe_widenings(&widenings, &old->table, &new->table);
    bool wider = widenings.size > 0;
    if (wider)
        describe_line(&out, 0, "%s may do this, and %s may not:", names[1], names[0]);
    else
        describe_line(&out, 0, "%s may do nothing that %s may not.", names[1], names[0]);
    buffer_append(&out, widenings.data, widenings.size);
    buffer_free(&widenings);
    describe_other_changes(&out, old, new);
    return print_and_free(&out, wider ? EXIT_FAILURE : EXIT_SUCCESS);
}

int command_diff(const struct options *options)
{
    const char *const *names = options->operands.items;
    struct review old, new = {0};
    struct error error;
    int status = STATUS_REFUSED;
    if (review_load(&old, names[0], options, &error) &&
        review_load(&new, names[1], options, &error))
        status = compare(names, &old, &new);
    else
        say("%s", error.text);
    review_free(&old);
    review_free(&new);
    return status;
}
