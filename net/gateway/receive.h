/* Frames from the guest: Ethernet and IPv4. Whatever is malformed is dropped. */
#pragma once

#include "net/gateway/link.h"

/* Handles a bounded number of waiting frames. False once the link has ended. */
bool receive_frames(struct link *link);
