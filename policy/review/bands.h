/* Compares two tables' bands and narrowings. */
#pragma once

#include "policy/review/comparison.h"

/* The network grants must have been matched. Those with no match have been reported whole. */
void compare_bands(struct comparison *c);
