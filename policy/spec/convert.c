/*
 * Each function here takes a node, the type that it should have, and `name`, which is how an error
 * speaks of it. Those that return a value return a new one, or NULL after a refusal.
 */
#include "policy/spec/convert.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/spec/scalar.h"
#include "policy/spec/suggest.h"

struct origin {
    const json_t *value;
    struct place place;
};

/* Blames the node. It is NULL, for `return refuse(...)`. */
#define refuse(conversion, node, ...)                                                              \
    ((conversion)->where = (node)->place, error_set((conversion)->error, false, __VA_ARGS__), NULL)

static json_t *convert(struct conversion *conversion, const struct node *node,
                       const struct type *type, const char *name);

static json_t *refuse_shape(struct conversion *conversion, const struct node *node,
                            const struct type *type, const char *name)
{
    return refuse(conversion, node, "%s must be %s", name, type->example);
}

static json_t *refuse_key(struct conversion *conversion, const struct node *key,
                          const struct buffer *advice)
{
    return refuse(conversion, key, "unknown key \"%.80s\": %s", key->text, advice->data);
}

static bool is_plain(const struct node *node, const char *text)
{
    return node->kind == NODE_SCALAR && node->plain && strcmp(node->text, text) == 0;
}

/* A list or mapping whose entries are all commented out, or JSON's null. */
static bool is_empty_collection(const struct node *node)
{
    return is_plain(node, "") || is_plain(node, "null") || is_plain(node, "~");
}

static json_t *convert_scalar(struct conversion *conversion, const struct node *node,
                              const struct type *type, const char *name)
{
    if (node->kind != NODE_SCALAR)
        return refuse_shape(conversion, node, type, name);

    if (is_plain(node, "")) {
        const char *wanted = type->example;
        if (type->kind == TYPE_TEXT)
            wanted = "one, or \"\" for empty text";
        return refuse(conversion, node, "%s has no value: write %s", name, wanted);
    }

    conversion->where = node->place;
    return scalar_convert(node->text, type, name, conversion->error);
}

static json_t *convert_list(struct conversion *conversion, const struct node *node,
                            const struct type *type, const char *name)
{
    if (node->kind != NODE_LIST && !is_empty_collection(node))
        return refuse_shape(conversion, node, type, name);

    CLEANUP(free_text) char *item_name = xasprintf("an item of %s", name);
    json_auto_t *list = json_array();

    for (size_t i = 0; i < node->count; i++) {
        json_t *item = convert(conversion, &node->children[i], type->item, item_name);
        if (json_array_append_new(list, item) != 0)
            return NULL;
    }
    return json_incref(list);
}

static bool convert_member(struct conversion *conversion, json_t *object, const char *name,
                           const struct node *node, const struct type *type)
{
    json_t *value = convert(conversion, node, type, name);

    return json_object_set_new(object, name, value) == 0;
}

/* The type that a mapping has under this key. NULL, after a refusal, if it has no such key. */
static const struct type *member_type(struct conversion *conversion, const struct type *type,
                                      const struct node *key)
{
    if (type->kind == TYPE_NAMED)
        return type->item;

    for (const struct schema_key *known = type->keys; known->name; known++) {
        if (strcmp(known->name, key->text) == 0)
            return known->type;
    }

    CLEANUP(buffer_free) struct buffer advice = {0};
    suggest_key(&advice, type, key->text);
    refuse_key(conversion, key, &advice);
    return NULL;
}

static bool add_members(struct conversion *conversion, json_t *object, const struct node *node,
                        const struct type *type)
{
    for (size_t i = 0; i < node->count; i += 2) {
        const struct node *key = &node->children[i];
        const struct node *value = &node->children[i + 1];

        const struct type *member = member_type(conversion, type, key);
        /* Guard: known-keys */
        if (!member)
            return false;
        if (!convert_member(conversion, object, key->text, value, member))
            return false;
    }
    return true;
}

static bool add_absent_keys(struct conversion *conversion, json_t *object, const struct node *node,
                            const struct type *record, const char *name)
{
    for (const struct schema_key *key = record->keys; key->name; key++) {
        if (json_object_get(object, key->name))
            continue;

        if (key->required) {
            conversion->where = node->place;
            return fail(conversion->error, "%s needs the key \"%s\"", name, key->name);
        }
        if (!key->fallback)
            continue;

        struct node fallback = {.place = node->place, .text = (char *)key->fallback, .plain = true};
        if (!convert_member(conversion, object, key->name, &fallback, key->type))
            return false;
    }
    return true;
}

static json_t *convert_mapping(struct conversion *conversion, const struct node *node,
                               const struct type *type, const char *name)
{
    json_auto_t *object = json_object();

    if (node->kind == NODE_MAPPING) {
        if (!add_members(conversion, object, node, type))
            return NULL;
    } else if (node->kind == NODE_SCALAR && type->has_short_form) {
        json_t *value = convert(conversion, node, type->keys[0].type, name);
        if (json_object_set_new(object, type->keys[0].name, value) != 0)
            return NULL;
    } else if (!is_empty_collection(node)) {
        return refuse_shape(conversion, node, type, name);
    }

    if (type->kind == TYPE_RECORD && !add_absent_keys(conversion, object, node, type, name))
        return NULL;
    return json_incref(object);
}

/* No key of the mapping picks a choice. Perhaps one of them was meant to. */
static json_t *refuse_no_choice(struct conversion *conversion, const struct node *node,
                                const struct type *type, const char *name)
{
    CLEANUP(buffer_free) struct buffer advice = {0};

    for (size_t i = 0; i < node->count; i += 2) {
        const struct node *key = &node->children[i];

        suggest_key(&advice, type, key->text);
        if (advice.size)
            return refuse_key(conversion, key, &advice);
    }

    for (const struct type *const *choice = type->choices; *choice; choice++)
        buffer_printf(&advice, "%s%s", advice.size ? ", " : "", (*choice)->keys[0].name);
    return refuse(conversion, node, "%s needs one of the keys %s", name, advice.data);
}

static json_t *convert_choice(struct conversion *conversion, const struct node *node,
                              const struct type *type, const char *name)
{
    if (node->kind != NODE_MAPPING)
        return refuse_shape(conversion, node, type, name);

    const struct type *chosen = NULL;
    for (const struct type *const *choice = type->choices; *choice; choice++) {
        const struct node *value = node_get(node, (*choice)->keys[0].name);
        if (!value)
            continue;

        const struct node *key = value - 1;
        if (chosen)
            return refuse(conversion, key, "%s has both \"%s\" and \"%s\": keep one of them", name,
                          chosen->keys[0].name, key->text);
        chosen = *choice;
    }

    if (!chosen)
        return refuse_no_choice(conversion, node, type, name);
    return convert_mapping(conversion, node, chosen, name);
}

static json_t *convert(struct conversion *conversion, const struct node *node,
                       const struct type *type, const char *name)
{
    json_t *value;

    if (type->kind == TYPE_LIST)
        value = convert_list(conversion, node, type, name);
    else if (type->kind == TYPE_NAMED || type->kind == TYPE_RECORD)
        value = convert_mapping(conversion, node, type, name);
    else if (type->kind == TYPE_CHOICE)
        value = convert_choice(conversion, node, type, name);
    else
        value = convert_scalar(conversion, node, type, name);

    struct origin origin = {value, node->place};
    buffer_append(&conversion->origins, &origin, sizeof origin);
    return value;
}

static int compare_origins(const void *a, const void *b)
{
    const struct origin *left = a, *right = b;

    if (left->value == right->value)
        return 0;
    return (uintptr_t)left->value < (uintptr_t)right->value ? -1 : 1;
}

json_t *convert_spec(struct conversion *conversion, const struct node *root)
{
    struct buffer *origins = &conversion->origins;
    json_t *json = convert(conversion, root, &spec_type, "a spec");

    /* A spec may name thousands of files, and the place of each is looked up. */
    qsort(origins->data, origins->size / sizeof(struct origin), sizeof(struct origin),
          compare_origins);
    return json;
}

struct place conversion_place(const struct conversion *conversion, const json_t *value)
{
    const struct buffer *origins = &conversion->origins;
    const struct origin wanted = {.value = value};
    const struct origin *found = bsearch(&wanted, origins->data, origins->size / sizeof wanted,
                                         sizeof wanted, compare_origins);

    return found ? found->place : (struct place){1, 1};
}
