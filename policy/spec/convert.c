/* Reads each scalar as its key's type, and remembers where each value came from. */
#include "policy/spec/schema.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "policy/quantity.h"
#include "policy/spec/suggest.h"

#define COUNT_DIGITS_MAX 15

struct origin {
    const json_t *value;
    struct place place;
};

/* Is NULL, for `return refuse(...)`. */
#define refuse(conversion, node, ...)                                                              \
    ((conversion)->where = (node)->place, error_set((conversion)->error, false, __VA_ARGS__),      \
     (json_t *)NULL)

static json_t *convert(struct conversion *conversion, const struct node *node,
                       const struct type *type, const char *name);

static json_t *refuse_shape(struct conversion *conversion, const struct node *node,
                            const struct type *type, const char *name)
{
    return refuse(conversion, node, "%s must be %s", name, type->example);
}

static bool is_blank(const struct node *node)
{
    return node->kind == NODE_SCALAR && node->plain && !*node->text;
}

/* A list or mapping whose entries are all commented out, or JSON's null. */
static bool is_empty_collection(const struct node *node)
{
    return is_blank(node) || (node->kind == NODE_SCALAR && node->plain &&
                              (strcmp(node->text, "null") == 0 || strcmp(node->text, "~") == 0));
}

char *guest_path_normal(const char *path)
{
    struct buffer normal = {0};
    for (size_t length; *path; path += length + strspn(path + length, "/")) {
        length = strcspn(path, "/");
        if (length == 2 && memcmp(path, "..", 2) == 0) {
            buffer_free(&normal);
            return NULL;
        }
        if (length > 1 || (length == 1 && *path != '.'))
            buffer_printf(&normal, "/%.*s", (int)length, path);
    }
    buffer_append_text(&normal, normal.size ? "" : "/");
    return normal.data;
}

static json_t *convert_path(struct conversion *conversion, const struct node *node,
                            const struct type *type, const char *name)
{
    const char *text = node->text;
    if (!*text || strlen(text) >= PATH_MAX)
        return refuse(conversion, node, "%s must be a path of 1 to %d bytes", name, PATH_MAX - 1);
    if (strcmp(text, "~") == 0 || strncmp(text, "~/", 2) == 0)
        return refuse(conversion, node, "%s: nothing expands \"~\" in a spec: write the path out",
                      name);
    if (type->kind == TYPE_HOST_PATH)
        return json_string(text);
    char *normal = *text == '/' ? guest_path_normal(text) : NULL;
    if (!normal)
        return refuse(conversion, node,
                      "%s is a path inside the task, so it starts with \"/\" and has no \"..\"",
                      name);
    json_t *value = json_string(normal);
    free(normal);
    return value;
}

static json_t *convert_flag(const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return json_boolean(i % 2);
    return NULL;
}

/* A leading zero is refused, since YAML readers disagree on whether it means octal. */
static json_t *convert_count(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > COUNT_DIGITS_MAX || text[digits] || (*text == '0' && digits > 1))
        return NULL;
    return json_integer(strtoll(text, NULL, 10));
}

static json_t *convert_scalar(struct conversion *conversion, const struct node *node,
                              const struct type *type, const char *name)
{
    if (node->kind != NODE_SCALAR)
        return refuse_shape(conversion, node, type, name);
    if (is_blank(node))
        return refuse(conversion, node, "%s has no value: write %s", name,
                      type->kind == TYPE_TEXT ? "one, or \"\" for empty text" : type->example);
    uint64_t number;
    json_t *value;
    switch (type->kind) {
    case TYPE_TEXT:
        return json_string(node->text);
    case TYPE_QUANTITY:
        if (quantity_parse(type->measure, node->text, &number, conversion->error))
            return json_integer((json_int_t)number);
        return refuse(conversion, node, "%s: %s", name, conversion->error->text);
    case TYPE_FLAG:
    case TYPE_COUNT:
        value = type->kind == TYPE_FLAG ? convert_flag(node->text) : convert_count(node->text);
        return value ? value
                     : refuse(conversion, node, "%s must be %s, not \"%.80s\"", name, type->example,
                              node->text);
    default:
        return convert_path(conversion, node, type, name);
    }
}

static json_t *convert_list(struct conversion *conversion, const struct node *node,
                            const struct type *type, const char *name)
{
    if (node->kind != NODE_LIST && !is_empty_collection(node))
        return refuse_shape(conversion, node, type, name);
    struct buffer item_name = {0};
    buffer_printf(&item_name, "an item of %s", name);
    json_t *list = json_array();
    for (size_t i = 0; list && i < node->count; i++) {
        json_t *item = convert(conversion, &node->children[i], type->item, item_name.data);
        if (json_array_append_new(list, item) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    buffer_free(&item_name);
    return list;
}

static bool convert_member(struct conversion *conversion, json_t *object, const char *name,
                           const struct node *node, const struct type *type)
{
    return json_object_set_new(object, name, convert(conversion, node, type, name)) == 0;
}

static const struct type *member_type(struct conversion *conversion, const struct type *type,
                                      const struct node *key)
{
    if (type->kind == TYPE_NAMED)
        return type->item;
    for (const struct schema_key *known = type->keys; known->name; known++)
        if (strcmp(known->name, key->text) == 0)
            return known->type;
    struct buffer advice = {0};
    suggest_key(&advice, type, key->text);
    (void)refuse(conversion, key, "unknown key \"%.80s\": %s", key->text, advice.data);
    buffer_free(&advice);
    return NULL;
}

static bool add_absent_keys(struct conversion *conversion, json_t *object, const struct node *node,
                            const struct type *type, const char *name)
{
    for (const struct schema_key *key = type->keys; key && key->name; key++) {
        if (json_object_get(object, key->name))
            continue;
        if (key->required)
            return refuse(conversion, node, "%s needs the key \"%s\"", name, key->name);
        struct node fallback = {.place = node->place, .text = (char *)key->fallback, .plain = true};
        if (key->fallback && !convert_member(conversion, object, key->name, &fallback, key->type))
            return false;
    }
    return true;
}

static bool fill_mapping(struct conversion *conversion, json_t *object, const struct node *node,
                         const struct type *type, const char *name)
{
    if (node->kind == NODE_SCALAR && type->has_short_form) {
        json_t *value = convert(conversion, node, type->keys[0].type, name);
        if (json_object_set_new(object, type->keys[0].name, value) != 0)
            return false;
    } else if (node->kind != NODE_MAPPING && !is_empty_collection(node)) {
        return refuse_shape(conversion, node, type, name);
    }
    for (size_t i = 0; i < node->count; i += 2) {
        const struct node *key = &node->children[i];
        const struct type *member = member_type(conversion, type, key);
        /* Guard: known-keys */
        if (!member)
            return false;
        if (!convert_member(conversion, object, key->text, key + 1, member))
            return false;
    }
    return add_absent_keys(conversion, object, node, type, name);
}

static json_t *convert_mapping(struct conversion *conversion, const struct node *node,
                               const struct type *type, const char *name)
{
    json_t *object = json_object();
    if (fill_mapping(conversion, object, node, type, name))
        return object;
    json_decref(object);
    return NULL;
}

static json_t *refuse_no_choice(struct conversion *conversion, const struct node *node,
                                const struct type *type, const char *name)
{
    struct buffer advice = {0};
    for (size_t i = 0; i < node->count && !advice.size; i += 2) {
        suggest_key(&advice, type, node->children[i].text);
        if (advice.size)
            (void)refuse(conversion, &node->children[i], "unknown key \"%.80s\": %s",
                         node->children[i].text, advice.data);
    }
    if (!advice.size) {
        for (const struct type *const *choice = type->choices; *choice; choice++)
            buffer_printf(&advice, "%s%s", advice.size ? ", " : "", (*choice)->keys[0].name);
        (void)refuse(conversion, node, "%s needs one of the keys %s", name, advice.data);
    }
    buffer_free(&advice);
    return NULL;
}

static json_t *convert_choice(struct conversion *conversion, const struct node *node,
                              const struct type *type, const char *name)
{
    if (node->kind != NODE_MAPPING)
        return refuse_shape(conversion, node, type, name);
    const struct type *chosen = NULL;
    for (const struct type *const *choice = type->choices; *choice; choice++) {
        const struct node *value = node_get(node, (*choice)->keys[0].name);
        if (value && chosen)
            return refuse(conversion, value - 1, "%s has both \"%s\" and \"%s\": keep one of them",
                          name, chosen->keys[0].name, (*choice)->keys[0].name);
        if (value)
            chosen = *choice;
    }
    return chosen ? convert_mapping(conversion, node, chosen, name)
                  : refuse_no_choice(conversion, node, type, name);
}

static json_t *convert_by_kind(struct conversion *conversion, const struct node *node,
                               const struct type *type, const char *name)
{
    switch (type->kind) {
    case TYPE_LIST:
        return convert_list(conversion, node, type, name);
    case TYPE_NAMED:
    case TYPE_RECORD:
        return convert_mapping(conversion, node, type, name);
    case TYPE_CHOICE:
        return convert_choice(conversion, node, type, name);
    default:
        return convert_scalar(conversion, node, type, name);
    }
}

static json_t *convert(struct conversion *conversion, const struct node *node,
                       const struct type *type, const char *name)
{
    struct origin origin = {convert_by_kind(conversion, node, type, name), node->place};
    buffer_append(&conversion->origins, &origin, sizeof origin);
    return (json_t *)origin.value;
}

static int compare_origins(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const struct origin *)a)->value;
    uintptr_t right = (uintptr_t)((const struct origin *)b)->value;
    return (left > right) - (left < right);
}

json_t *convert_spec(struct conversion *conversion, const struct node *root)
{
    json_t *json = convert(conversion, root, &spec_type, "a spec");
    struct buffer *origins = &conversion->origins;
    qsort(origins->data, origins->size / sizeof(struct origin), sizeof(struct origin),
          compare_origins);
    return json;
}

struct place conversion_place(const struct conversion *conversion, const json_t *value)
{
    const struct buffer *origins = &conversion->origins;
    struct origin wanted = {.value = value};
    const struct origin *found = bsearch(&wanted, origins->data, origins->size / sizeof wanted,
                                         sizeof wanted, compare_origins);
    return found ? found->place : (struct place){1, 1};
}
