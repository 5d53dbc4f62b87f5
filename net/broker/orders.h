/* Carries out what the launcher says (net/launcher_protocol.h). */
#pragma once

#include "net/fiber.h"

/* Takes a struct broker. It says that the broker is ready, and then takes orders for good. */
fiber_main orders_serve;
