/* Comparisons between grants. Only `diff` needs them, so no task runs with this code. */
#pragma once

#include "policy/address.h"

bool address_range_covers(const struct address_range *outer, const struct address_range *inner);

/*
 * Takes two checked rules, or two checked patterns. True only if every request that `inner`
 * matches, `outer` matches too.
 */
bool rule_covers(const char *outer, const char *inner);
