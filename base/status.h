/* The exit statuses that are cordon's own. Any other is the program's. */
#pragma once

enum status {
    STATUS_TIME_LIMIT = 124,
    STATUS_REFUSED = 125, /* cordon refused, or failed */
    STATUS_CANNOT_RUN = 126,
    STATUS_MISSING = 127,
    STATUS_SIGNAL_BASE = 128,
    STATUS_OTHER_LIMIT = 137,
};
