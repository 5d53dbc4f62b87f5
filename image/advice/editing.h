/* Changing a spec's tree (policy/spec/document.h), and writing it out with each change marked. */
#pragma once

#include "policy/spec/document.h"

/*
 * A mapping's value for this key, which is added if need be, and made a list or a mapping if it is
 * empty. The pointer lasts until that mapping next grows.
 */
struct node *node_list(struct node *mapping, const char *key);
struct node *node_mapping(struct node *mapping, const char *key);

/* `word` is ours, such as "true" or "1GiB", and is written without quotes. */
void node_set_word(struct node *mapping, const char *key, const char *word);
/* These two take any text. The second does nothing if the list has it already. */
void node_set_text(struct node *mapping, const char *key, const char *text);
void node_add_text(struct node *list, const char *text);

/* Appends YAML that reads back as the same tree. Comments are not in a tree, and so are lost. */
void node_write(struct buffer *out, const struct node *mapping);
