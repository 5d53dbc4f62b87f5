/*
 * It first reads what is the operator's: the spec and the image. Then it enters a jail, and only
 * then reads what the guest has had a hand in. In the jail it can ask whether a path exists, and
 * can open nothing. The guest has ended by now, and gets to see none of what comes out.
 */
#include "image/advice/advise.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/jail.h"
#include "base/json.h"
#include "guest/abi/hints.h"
#include "image/advice/hints.h"
#include "image/advice/proposal.h"
#include "image/advice/protocol.h"
#include "image/build/starter.h"
#include "image/image.h"

#define FACTS_SIZE_MAX  (16 * MIB)
#define FILES_SHOWN_MAX 8

static const struct jail_rule rules[] = {
    JAIL_ALLOW_IF(read, 0, ADVICE_FD_FACTS),    /* what the launcher knows of the task */
    JAIL_ALLOW_IF(read, 0, ADVICE_FD_HINTS),    /* what the guest says that it lacked */
    JAIL_ALLOW_IF(write, 0, ADVICE_FD_SPEC),    /* the suggested spec */
    JAIL_ALLOW_IF(write, 0, ADVICE_FD_NOTICES), /* lines for the user */
    JAIL_ALLOW(newfstatat),                     /* what the host has at a path */
    JAIL_ALLOW(readlinkat),                     /* and where its links lead */
};

struct adviser {
    struct table table;
    bool has_base;
    bool proposes;
    struct node spec;
};

static bool read_image(struct adviser *adviser, struct error *error)
{
    struct image image;
    CLEANUP(buffer_free) struct buffer table = {0}, sources = {0};
    if (!image_open(&image, ADVICE_FD_IMAGE, NULL, error))
        return false;
    if (!image_read_section(&image, IMAGE_TABLE, &table, error))
        return false;
    if (!image_read_section(&image, IMAGE_SOURCES, &sources, error))
        return false;

    json_auto_t *section = json_parse_object(sources.data, sources.size, error);
    const json_t *list = json_object_get(section, "sources");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_text_is(json_array_get(list, i), "kind", "base"))
            adviser->has_base = true;
    return table_decode(table.data, table.size, &adviser->table, error);
}

/* The spec that stood behind `run -- PROGRAM` or `run --image`. */
static bool make_starter(char **arguments, struct buffer *text, struct error *error)
{
    CLEANUP(recipe_free) struct recipe recipe = {0};
    bool made;
    if (strcmp(arguments[0], "container") == 0)
        made = recipe_of_container(&recipe, arguments[1], arguments[2] ?: "", error);
    else
        made = recipe_of_program(&recipe, arguments[1], error);
    if (!made)
        return false;

    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(host_free) struct host host = {.pool = &pool};
    struct starter starter = {.host = &host};
    int status = starter_make(&starter, &recipe, error);
    *text = starter.text;
    return status == 0;
}

static bool read_spec(struct adviser *adviser, char **arguments, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (strcmp(arguments[0], "spec") != 0) {
        if (!make_starter(arguments, &text, error))
            return false;
    } else if (!read_path(arguments[1], &text, SPEC_SIZE_MAX)) {
        return fail_errno(error, "cannot read %s", arguments[1]);
    }

    struct place unused;
    if (!document_parse(text.data, text.size, &adviser->spec, &unused, error))
        return false;
    if (adviser->spec.kind != NODE_MAPPING)
        return fail(error, "%s is no longer a spec", arguments[1]);
    return true;
}

static void describe_files(struct buffer *notices, const struct words *files)
{
    if (files->count == 0)
        return;

    buffer_append_text(notices, "the program looked in vain for files that this host has; if it "
                                "needs them, add them to the spec's `files`:");
    for (size_t i = 0; i < MIN(files->count, FILES_SHOWN_MAX); i++)
        buffer_printf(notices, "%s %s", i > 0 ? "," : "", files->items[i]);
    if (files->count > FILES_SHOWN_MAX)
        buffer_printf(notices, ", and %zu more", files->count - FILES_SHOWN_MAX);
    buffer_append_text(notices, "\n");
}

static bool advise(struct adviser *adviser, struct buffer *notices, struct error *error)
{
    CLEANUP(buffer_free) struct buffer facts_text = {0}, hints_text = {0};
    if (!read_to_end(ADVICE_FD_FACTS, &facts_text, FACTS_SIZE_MAX))
        return fail_errno(error, "cannot read how the task ended");
    if (!read_to_end(ADVICE_FD_HINTS, &hints_text, HINTS_SIZE_MAX))
        return fail_errno(error, "cannot read the guest's hints");
    json_auto_t *facts = json_parse_object(facts_text.data, facts_text.size, error);
    if (!facts)
        return false;

    /* An image with a base has a system of its own, which the host's files do not belong in. */
    CLEANUP(hints_free) struct hints hints = {0};
    hints_read(&hints, &hints_text, !adviser->has_base);
    describe_files(notices, &hints.files);
    if (!adviser->proposes)
        return true;

    CLEANUP(buffer_free) struct buffer text = {0};
    proposal_make(&text, &adviser->spec, &adviser->table, &hints, facts);
    if (!write_all(ADVICE_FD_SPEC, text.data, text.size))
        return fail_errno(error, "cannot write it");
    return true;
}

static bool run(char **arguments, struct buffer *notices, struct error *error)
{
    bool proposes = arguments[0] && arguments[1];
    struct adviser adviser = {.proposes = proposes};
    if (!read_image(&adviser, error))
        return false;
    if (proposes && !read_spec(&adviser, arguments, error))
        return false;

    /* From here on it can open nothing. No byte of the guest's has been read yet. */
    if (!jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error))
        return false;

    return advise(&adviser, notices, error);
}

int advise_main(char **arguments)
{
    struct buffer notices = {0};
    struct error error;
    bool done = run(arguments, &notices, &error);
    if (!done)
        buffer_printf(&notices, "%s\n", error.text);

    write_all(ADVICE_FD_NOTICES, notices.data, notices.size);
    _exit(done ? EXIT_SUCCESS : STATUS_REFUSED);
}
