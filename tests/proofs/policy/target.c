/*
 * Dot segments, for every target of up to six bytes. That is room for "/%252e", "/.%2e/", "/.;x",
 * "/a%2f." and "/a\..", each of which is a dot segment to some server.
 *
 * Bound: TARGET_SIZE_MAX = 6
 * Unwind: 7 percent_decode.0:10 drop.0:10 replace.0:10 end_segments.0:11
 */
#define __NO_CTYPE 1
#include "tests/proofs/proof.h"

#include "policy/target.c"

/* These three are the C standard's, for the arguments that they get here. */

static bool is_among(char byte, const char *set)
{
    return byte && (byte == set[0] || byte == set[1]);
}

size_t strspn(const char *text, const char *set)
{
    REQUIRE(__CPROVER_OBJECT_SIZE(set) <= 3);
    size_t size = 0;
    while (is_among(text[size], set))
        size++;
    return size;
}

size_t strcspn(const char *text, const char *set)
{
    REQUIRE(__CPROVER_OBJECT_SIZE(set) <= 3);
    size_t size = 0;
    while (text[size] && !is_among(text[size], set))
        size++;
    return size;
}

static int digit_value(char digit)
{
    return digit <= '9' ? digit & 0xf : (digit & 0xf) + 9;
}

long strtol(const char *digits, char **end, int base)
{
    REQUIRE(base == 16 && isxdigit(digits[0]) && isxdigit(digits[1]) && !digits[2]);
    return 16 * digit_value(digits[0]) + digit_value(digits[1]);
}

void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

/*
 * If a target passes target_check, none of its 128 readings has a segment "." or "..".
 *
 * Without: `if (is_dot_segment(at))`
 * Mutant: `READING_DECODE_TWICE | READING_SPLIT_DECODED |` -> `READING_SPLIT_DECODED |`
 * Mutant: `|| after == ';'` -> ``
 * Slow: every byte of the target may be anything
 */
void prove_no_dot_segment(void)
{
    char target[TARGET_SIZE_MAX + 1];
    target[TARGET_SIZE_MAX] = '\0';
    if (target_check(target))
        return;

    struct path path;
    path_read(&path, target, any_up_to(READING_ALL));

    size_t at = any_up_to(2 * TARGET_SIZE_MAX - 2);
    ASSUME(at < path.size && (at == 0 || path.text[at - 1] == '\0'));
    const char *segment = &path.text[at];
    bool is_dots = segment[0] == '.' && (!segment[1] || (segment[1] == '.' && !segment[2]));
    CLAIM(!is_dots, "no segment is . or ..");
}
