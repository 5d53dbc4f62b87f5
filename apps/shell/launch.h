/* Starting a command's process, and finding the processes that it has started in turn. */
#pragma once

#include "apps/shell/request.h"

/*
 * Starts the request's command as the leader of a new session, and gives the channel the other ends
 * of its pipes or terminal. Returns the process id, or -1 with errno.
 *
 * A program that cannot be run is no failure here. As under sh, its process says why on stderr, and
 * exits with 127 if the program is missing and 126 otherwise.
 */
pid_t launch(const struct request *request);

/* The same with pipes, for a copy of the shell that calls a function on the request's path. */
pid_t launch_function(const struct request *request, void (*function)(const char *path));

void terminal_resize(int terminal, uint32_t size);

/* Whether any process of the session is computing, rather than waiting. */
bool session_is_busy(pid_t session);

/* With job control a session has several process groups, so each process is killed by itself. */
void session_kill(pid_t session);

/* How many processes the kernel has ever killed for lack of memory. */
uint64_t kills_for_memory(void);
