/* Going on after the host has restored a checkpoint; see struct machine_resume. */
#pragma once

#include <stdbool.h>

#include "guest/lib/types.h"

/* Follows every exit and interrupt, so that no application code runs with the old seed or time. */
void resume_check(void);
/* The same, at a point where no other part of the kernel is in the middle of something. */
void resume_check_at_rest(void);

/* Without the lock: whether the application must wait for those two. */
bool resume_has_news(void);

/* Whether the guest has yet to be saved as a warm start. */
bool resume_is_making_warm(void);
