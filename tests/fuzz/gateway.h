/* The real gateway and a guest's TCP, for the `broker` target. Its fibers share the broker's loop.
 */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Sends bytes to api.test:80, on a new connection if the last has ended. */
void guest_send(struct input bytes);
/* Ends that connection with a FIN, or with a reset. */
void guest_end(bool reset);
/* Appends the data of the gateway's next frame. False if there is none. */
bool guest_receive(struct buffer *out);

/* Resets every connection. Once the fibers have run, none may be left. */
void gateway_reset(void);
bool gateway_is_empty(void);
