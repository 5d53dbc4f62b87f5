/* A spec cannot authorise itself: its network grants need the operator's word. */
#pragma once

#include "launcher/task/load.h"

/*
 * Passes if the task has no network grant, or the operator has `allowed` them beforehand. Otherwise
 * it asks on the terminal, and blocks until there is an answer.
 */
bool trust_check(const struct loaded_task *loaded, bool allowed, struct error *error);
