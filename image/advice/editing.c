#include "image/advice/editing.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define INDENT 2

/* What was read from the spec has a line, which counts from 1. */
static bool is_proposed(const struct node *node)
{
    return node->place.line == 0;
}

static bool is_empty_scalar(const struct node *node)
{
    return node->kind == NODE_SCALAR && node->plain && !node->text[0];
}

static struct node make_scalar(const char *text, bool plain)
{
    return (struct node){.kind = NODE_SCALAR, .text = xstrdup(text), .plain = plain};
}

static struct node *add_child(struct node *parent, struct node child)
{
    parent->children = xreallocarray(parent->children, parent->count + 1, sizeof child);
    parent->children[parent->count] = child;
    return &parent->children[parent->count++];
}

static struct node *find_or_add(struct node *mapping, const char *key)
{
    for (size_t i = 0; i < mapping->count; i += 2)
        if (strcmp(mapping->children[i].text, key) == 0)
            return &mapping->children[i + 1];

    bool is_word = !key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
    add_child(mapping, make_scalar(key, is_word && *key != '-'));
    return add_child(mapping, make_scalar("", true));
}

struct node *node_list(struct node *mapping, const char *key)
{
    struct node *value = find_or_add(mapping, key);
    if (value->kind == NODE_LIST)
        return value;

    struct node old = *value;
    *value = (struct node){.kind = NODE_LIST};
    if (is_empty_scalar(&old))
        node_free(&old);
    else
        add_child(value, old);
    return value;
}

struct node *node_mapping(struct node *mapping, const char *key)
{
    struct node *value = find_or_add(mapping, key);
    if (value->kind != NODE_MAPPING) {
        node_free(value);
        *value = (struct node){.kind = NODE_MAPPING};
    }
    return value;
}

static void set_scalar(struct node *mapping, const char *key, struct node scalar)
{
    struct node *value = find_or_add(mapping, key);
    node_free(value);
    *value = scalar;
}

void node_set_word(struct node *mapping, const char *key, const char *word)
{
    set_scalar(mapping, key, make_scalar(word, true));
}

void node_set_text(struct node *mapping, const char *key, const char *text)
{
    set_scalar(mapping, key, make_scalar(text, false));
}

void node_add_text(struct node *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->children[i].kind == NODE_SCALAR && strcmp(list->children[i].text, text) == 0)
            return;
    add_child(list, make_scalar(text, false));
}

/* YAML 1.2 §5.1 and §5.7: between double quotes, whatever is not printable has an escape. */
static void write_quoted(struct buffer *out, const char *text)
{
    buffer_append_text(out, "\"");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] < 0xa0;
        bool is_separator = at[0] == 0xe2 && at[1] == 0x80 && (at[2] == 0xa8 || at[2] == 0xa9);

        if (is_c1_control) {
            buffer_printf(out, "\\x%02x", *++at);
        } else if (is_separator) {
            buffer_append_text(out, at[2] == 0xa8 ? "\\L" : "\\P");
            at += 2;
        } else if (*at == '\n') {
            buffer_append_text(out, "\\n");
        } else if (*at == '"' || *at == '\\') {
            buffer_printf(out, "\\%c", *at);
        } else if (*at < ' ' || *at == 0x7f) {
            buffer_printf(out, "\\x%02x", *at);
        } else {
            buffer_append(out, at, 1);
        }
    }
    buffer_append_text(out, "\"");
}

static void write_scalar(struct buffer *out, const struct node *scalar)
{
    if (scalar->plain && !strchr(scalar->text, '\n'))
        buffer_append_text(out, scalar->text);
    else
        write_quoted(out, scalar->text);
}

static void write_children(struct buffer *out, const struct node *parent, int indent);

/* Continues a line that ends with a key's colon or an item's dash. */
static void write_value(struct buffer *out, const struct node *value, int indent)
{
    if (value->kind != NODE_SCALAR && value->count > 0) {
        buffer_append_text(out, "\n");
        write_children(out, value, indent + INDENT);
        return;
    }

    if (value->kind == NODE_LIST) {
        buffer_append_text(out, " []");
    } else if (value->kind == NODE_MAPPING) {
        buffer_append_text(out, " {}");
    } else if (!is_empty_scalar(value)) {
        buffer_append_text(out, " ");
        write_scalar(out, value);
    }
    buffer_append_text(out, is_proposed(value) ? "   # proposed\n" : "\n");
}

static void write_children(struct buffer *out, const struct node *parent, int indent)
{
    for (size_t i = 0; i < parent->count; i++) {
        buffer_printf(out, "%*s", indent, "");
        if (parent->kind == NODE_MAPPING) {
            write_scalar(out, &parent->children[i++]);
            buffer_append_text(out, ":");
        } else {
            buffer_append_text(out, "-");
        }
        write_value(out, &parent->children[i], indent);
    }
}

void node_write(struct buffer *out, const struct node *mapping)
{
    write_children(out, mapping, 0);
}
