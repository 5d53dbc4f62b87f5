#include "policy/covers.h"

#include <string.h>

#include "policy/rule.h"

bool address_range_covers(const struct address_range *outer, const struct address_range *inner)
{
    return outer->bits <= inner->bits && address_allowed(&inner->base, outer);
}

bool rule_covers(const char *outer, const char *inner)
{
    char method[RULE_SIZE_MAX + 1] = "";
    memcpy(method, inner, strcspn(inner, " /"));
    struct rule_subject subject = {.method = method, .query = target_query(inner)};
    /* A request is allowed only if it matches in each of these readings. */
    for (; subject.reading < READING_END_AT_DECODED_QUERY; subject.reading++) {
        path_read(&subject.path, strchr(inner, '/'), subject.reading, true);
        if (!rule_matches(outer, &subject, SURELY))
            return false;
    }
    return true;
}
