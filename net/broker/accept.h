/* Takes the client's connections, and keeps their number bounded. */
#pragma once

#include "net/fiber.h"

/* Takes a struct broker. It serves each connection in a fiber of its own, for good. */
fiber_main accept_connections;
