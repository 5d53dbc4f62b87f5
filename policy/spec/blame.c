/* Places in a spec's text, for errors. */
#include "policy/spec/private.h"

struct spec_path spec_path_at(const struct spec *spec, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    struct place place = conversion_place(&spec->private->conversion, value);

    return (struct spec_path){json_string_value(value), place.line, place.column};
}

bool spec_blame(const struct spec *spec, const struct spec_path *where, struct error *error)
{
    return fail(error, "%s:%u:%u: %s", spec->name, MAX(where->line, 1), MAX(where->column, 1),
                error->text);
}

bool spec_blame_value(const struct spec *spec, const json_t *value, struct error *error)
{
    struct place place = conversion_place(&spec->private->conversion, value);

    return spec_blame(spec, &(struct spec_path){NULL, place.line, place.column}, error);
}
