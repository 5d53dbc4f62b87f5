/* Capability tables for tests, from the text of a spec. */
#pragma once

#include "policy/table.h"

#define SPEC_HEAD "cordon: 1\nprogram: /program\n"

/* Fails the test if the spec is not valid. Each `ca` file holds its own name, and a private key. */
struct table table_of_spec(const char *text);
