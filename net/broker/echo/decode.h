/* The encodings in which a server may send a secret back, each undone by one layer. */
#pragma once

#include "net/piece.h"

enum encoding {
    ENCODING_PERCENT,
    ENCODING_FORM,      /* the same, with + for a space */
    ENCODING_BACKSLASH, /* JSON, and the string literals of most languages */
    ENCODING_ENTITIES,  /* HTML and XML */

    /* In a longer text, the groups of four may begin at any digit. Either alphabet will do. */
    ENCODING_BASE64,
    ENCODING_BASE64_FROM_1,
    ENCODING_BASE64_FROM_2,
    ENCODING_BASE64_FROM_3,

    ENCODING_COUNT,
};

/* Offsets into a text: of the first byte, and of the one after the last. */
struct span {
    size_t start, end;
};

struct decoded {
    char *bytes;          /* room for as many as the input has */
    struct span *origins; /* NULL, or as much room: the part of the input that gave each byte */
    size_t size;
};

/* Fills an empty output. What is no valid escape stays as it is. False if nothing was decoded. */
bool decode_layer(enum encoding encoding, struct piece input, struct decoded *out);

bool is_base64_digit(char byte);
