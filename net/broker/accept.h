/* Takes the client's connections, keeps their number bounded, and notices when one is hung up. */
#pragma once

#include "net/fiber.h"

/* Takes a struct broker. It serves each connection in a fiber of its own, for good. */
fiber_main accept_connections;
