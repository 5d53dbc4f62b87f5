/* Sets of signals are only handed to the C library, and nothing is known to follow from them. */
#pragma once

#include <signal.h>

#define sigemptyset(set)                  (void)(set)
#define sigaddset(set, signal)            (void)(set)
#define pthread_sigmask(how, set, before) (void)(set)

sigset_t contract_signal_mask(int how, int number)
{
    return (sigset_t){0};
}
