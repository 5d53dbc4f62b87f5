/* Compares the rules of two `url` grants for one endpoint. */
#pragma once

#include "policy/review/comparison.h"

void compare_rules(struct comparison *c, const struct grant *was, const struct grant *now);
