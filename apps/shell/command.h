/* SHELL_RUN: a command, from its start to the last of its output. */
#pragma once

#include "apps/shell/request.h"

void command_start(const struct request *request);

/* These are for a channel of the type SHELL_RUN. */
pid_t command_pid(const struct channel *channel);
void command_signal(struct channel *channel, int signal);
void command_resize(struct channel *channel, uint32_t size);

/* Collects the status of each child that has ended. */
void commands_reap(struct shell *shell);
