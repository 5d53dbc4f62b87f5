/* What the recorder and the reader of plans (launcher/apply/plan.h) agree on. */
#pragma once

#include "base/macros.h"

#define PLAN_VERSION    1
#define PLAN_SIZE_MAX   (256 * MIB)
#define PLAN_WRITES_MAX 10000
