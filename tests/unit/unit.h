/* What every unit test program shares. Each defines unit_add_tests; unit.c supplies main. */
#pragma once

#include <check.h>

void unit_add_tests(TCase *tests);
