/* The monitor's jail. */
#pragma once

#include "base/error.h"

bool monitor_confine(struct error *error);
