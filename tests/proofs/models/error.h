/* The contract of error_set. The words are left out. */
#pragma once

#include "base/error.h"
#include "tests/proofs/models/libc.h"

void error_set(struct error *error, bool with_errno, const char *format, ...)
{
    REQUIRE(is_writable(error, sizeof *error));
}
