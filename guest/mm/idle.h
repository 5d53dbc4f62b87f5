/* What a small task gives back to the host while it waits. */
#pragma once

#include "guest/lib/types.h"

/* As platform_wait, but it may return early. */
void idle_wait(u64 deadline);

/* Whether the task has given memory back and is still small, so should read little ahead. */
bool idle_wants_thrift(void);
