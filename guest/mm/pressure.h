/* What happens when memory runs short. Nothing here allocates or sleeps. */
#pragma once

#include "guest/lib/types.h"

/*
 * For the allocator, which has no page to give. It frees some, if need be by killing a process. If
 * that has to be the program itself, the task ends and this does not return.
 */
void pressure_relieve(void);

/* Counts anonymous pages that have been mapped without being asked for. */
void pressure_note_mapped_ahead(size_t pages);

/* Whether that many pages are free, or can be freed without killing anything. */
bool pressure_can_spare(size_t pages);
