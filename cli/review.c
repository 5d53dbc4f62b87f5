#include "cli/review.h"

#include <unistd.h>

#include "base/json.h"
#include "image/cache/builder.h"

static bool read_sections(struct review *review, struct error *error)
{
    struct buffer table = {0}, sources = {0};
    json_t *list = NULL;
    bool loaded = image_read_section(&review->image, IMAGE_TABLE, &table, error) &&
                  table_decode(table.data, table.size, &review->table, error) &&
                  image_read_section(&review->image, IMAGE_SOURCES, &sources, error) &&
                  (list = json_parse_object(sources.data, sources.size, error));
    review->sources = json_incref(json_object_get(list, "sources"));
    json_decref(list);
    buffer_free(&sources);
    buffer_free(&table);
    return loaded && (json_is_array(review->sources) || fail(error, "it has no list of sources"));
}

bool review_load(struct review *review, const char *path, const struct options *options,
                 struct error *error)
{
    *review = (struct review){0};
    if (!builder_open_image(path, options, &review->image, &(int){0}, error))
        return false;
    bool loaded = read_sections(review, error);
    close(review->image.fd);
    return loaded || fail(error, "%s: %s", path, error->text);
}

void review_free(struct review *review)
{
    table_free(&review->table);
    json_decref(review->sources);
}
