#include "guest/lib/fdt.h"

#include "guest/lib/string.h"

enum token {
    BEGIN_NODE = 1,
    END_NODE,
    PROPERTY,
    NOP,
    END = 9,
};

enum header_word {
    STRUCTURE_OFFSET = 2,
    STRINGS_OFFSET,
};

static u32 word(const u32 *words, size_t index)
{
    return __builtin_bswap32(words[index]);
}

static const u32 *next_token(const u32 *token)
{
    if (word(token, 0) == BEGIN_NODE)
        return token + 2 + strlen((const char *)(token + 1)) / 4;
    if (word(token, 0) == PROPERTY)
        return token + 3 + (word(token, 1) + 3) / 4;
    return token + 1;
}

bool fdt_next_node(const void *tree, struct fdt_node *node)
{
    const char *bytes = tree;
    const u32 *token =
        node->body ?: next_token((const u32 *)(bytes + word(tree, STRUCTURE_OFFSET)));
    for (; word(token, 0) != END; token = next_token(token)) {
        if (word(token, 0) == BEGIN_NODE) {
            *node = (struct fdt_node){(const char *)(token + 1), next_token(token),
                                      bytes + word(tree, STRINGS_OFFSET)};
            return true;
        }
    }
    return false;
}

const void *fdt_property(const struct fdt_node *node, const char *name, size_t *size)
{
    for (const u32 *token = node->body; word(token, 0) == PROPERTY || word(token, 0) == NOP;
         token = next_token(token)) {
        if (word(token, 0) == PROPERTY && !strcmp(node->names + word(token, 2), name)) {
            if (size)
                *size = word(token, 1);
            return token + 3;
        }
    }
    return NULL;
}

u64 fdt_number(const struct fdt_node *node, const char *name, size_t index)
{
    size_t size;
    const u32 *value = fdt_property(node, name, &size);
    if (!value || index >= size / sizeof(u64))
        return 0;
    return (u64)word(value, 2 * index) << 32 | word(value, 2 * index + 1);
}
