/* SHELL_CONNECT: a connection to a server in the guest, whose bytes are the channel's. */
#pragma once

#include "apps/shell/request.h"

void relay_start(const struct request *request);
