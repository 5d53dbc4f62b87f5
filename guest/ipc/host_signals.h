/* Signals that the operator sends to the program, through MACHINE_ROLE_SIGNALS. */
#pragma once

/* It does nothing if the machine has no such device. */
void host_signals_init(void);
