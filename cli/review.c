#include "cli/review.h"

#include "base/json.h"
#include "image/cache/request.h"

static bool read_table(struct review *review, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!image_read_section(&review->image, IMAGE_TABLE, &text, error))
        return false;
    return table_decode(text.data, text.size, &review->table, error);
}

static bool read_sources(struct review *review, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!image_read_section(&review->image, IMAGE_SOURCES, &text, error))
        return false;

    json_auto_t *section = json_parse_object(text.data, text.size, error);
    if (!section)
        return false;

    review->sources = json_incref(json_object_get(section, "sources"));
    if (!json_is_array(review->sources))
        return fail(error, "it has no list of sources");
    return true;
}

bool review_load(struct review *review, const char *path, const struct options *options,
                 struct error *error)
{
    *review = (struct review){0};
    const char *container = option_value(options, OPTION_IMAGE);
    const char *name = container ?: path;
    const struct image_request request = {
        .path = container ? NULL : path,
        .container = container,
        .program = container ? path : NULL,
        .sources = options->given[OPTION_SOURCE],
        .may_pull = option_is_given(options, OPTION_PULL),
    };
    int unused_status;
    if (!builder_open_image(&request, &review->image, &unused_status, error))
        return false;

    CLEANUP(close_fd) int fd = review->image.fd;
    if (!read_table(review, error))
        return fail(error, "%s: %s", name, error->text);
    if (!read_sources(review, error))
        return fail(error, "%s: %s", name, error->text);
    return true;
}

void review_free(struct review *review)
{
    table_free(&review->table);
    json_decref(review->sources);
}
