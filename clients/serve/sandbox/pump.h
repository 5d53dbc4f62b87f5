/* The thread of a vm. Only vm.c needs this. */
#pragma once

#include "clients/serve/sandbox/vm.h"

/* `command` must last until the shell is ready or the vm has ended. False, with errno. */
bool pump_start(struct vm *vm, const struct vm_command *command);

/* These need the vm's lock. */

/* Writes as much of what the link has queued as the task's stdin takes now. */
void pump_send(struct vm *vm);
/* The first reason stands. */
void pump_end(struct vm *vm, const char *why);
