/* What the rest of the kernel asks about pipes. */
#pragma once

#include "guest/fs/file.h"

/* Whether some pipe has lost its last writer, and still holds data for a reader. */
bool pipes_hold_last_data(void);
