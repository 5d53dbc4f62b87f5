/* The requests that answer with SHELL_ENTRY frames. */
#pragma once

#include "apps/shell/request.h"

void listing_stat(const struct request *request);
void listing_start(const struct request *request);
