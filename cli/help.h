/* What --help prints. The program cordon leaves this to cordon-build, and so holds none of it. */
#pragma once

#include "cli/options.h"

/* Both return the exit status. */
int help_print_overview(void);
int help_print_command(const struct command *command);
