/* The first program's variables, which are NAME=VALUE strings, each with its NUL, end to end. */
#pragma once

#include "guest/lib/format.h"

/* The value, or NULL. */
const char *environment_find(const char *strings, size_t size, const char *name);

/* Adds the variable unless it is set. */
void environment_add_default(struct text *env, const char *name, const char *value);

/* Fills an empty text with the task's variables, and then with those that a container also has. */
void environment_make(struct text *env);
