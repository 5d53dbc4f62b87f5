/* `cordon diff`: what one task may do that another may not. It exits 1 if there is anything. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/print.h"
#include "cli/review.h"
#include "policy/review/describe.h"
#include "policy/review/widening.h"

static void add_to_list(struct buffer *list, const char *item)
{
    if (list->size > 0)
        buffer_append_text(list, ", ");
    buffer_append_text(list, item);
}

static bool section_differs(const struct review *old, const struct review *new,
                            enum image_section section)
{
    return !digest_equal(&old->image.manifest.sections[section].digest,
                         &new->image.manifest.sections[section].digest);
}

/* These change what runs, and not what it may do. */
static void describe_other_changes(struct buffer *out, const struct review *old,
                                   const struct review *new)
{
    static const char *const keys[] = {"program", "args", "env", "workdir", "user"};
    CLEANUP(buffer_free) struct buffer list = {0};

    for (size_t i = 0; i < ARRAY_COUNT(keys); i++) {
        const json_t *before = json_object_get(old->table.json, keys[i]);
        const json_t *after = json_object_get(new->table.json, keys[i]);
        if (!json_equal(before, after))
            add_to_list(&list, keys[i]);
    }
    if (section_differs(old, new, IMAGE_KERNEL))
        add_to_list(&list, "kernel");
    if (section_differs(old, new, IMAGE_ROOT))
        add_to_list(&list, "files");

    if (list.size > 0)
        describe_line(out, 0, "What runs is different too: %s.", list.data);
}

int command_diff(const struct options *options)
{
    const char *old_name = options->operands.items[0];
    const char *new_name = options->operands.items[1];
    CLEANUP(review_free) struct review old = {0}, new = {0};
    struct error error;
    if (!review_load(&old, old_name, options, &error))
        return print_refusal(&error);
    if (!review_load(&new, new_name, options, &error))
        return print_refusal(&error);

    CLEANUP(buffer_free) struct buffer widenings = {0};
    describe_widenings(&widenings, &old.table, &new.table);
    bool is_wider = widenings.size > 0;

    struct buffer out = {0};
    if (is_wider)
        describe_line(&out, 0, "%s may do this, and %s may not:", new_name, old_name);
    else
        describe_line(&out, 0, "%s may do nothing that %s may not.", new_name, old_name);
    buffer_append(&out, widenings.data, widenings.size);
    describe_other_changes(&out, &old, &new);
    return print_and_free(&out, is_wider ? EXIT_FAILURE : EXIT_SUCCESS);
}
