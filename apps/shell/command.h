/* SHELL_RUN: a command, from its start to the last of its output. */
#pragma once

#include "apps/shell/request.h"

void command_start(const struct request *request);

/* SHELL_PACK and SHELL_UNPACK, whose process is a copy of the shell (tree.h). */
void command_start_pack(const struct request *request);
void command_start_unpack(const struct request *request);

/* These are for a channel of the type SHELL_RUN. */
pid_t command_pid(const struct channel *channel);
void command_signal(struct channel *channel, int signal);
void command_resize(struct channel *channel, uint32_t size);

/* Collects the status of each child that has ended. */
void commands_reap(struct shell *shell);
