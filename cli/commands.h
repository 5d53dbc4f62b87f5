/* Every command's syntax, and the function that carries it out. Each of those has its own file. */
#pragma once

#include "cli/options.h"

/* In the order of the help, and ended by a NULL. */
extern const struct command *const commands[];

/* NULL if there is none of that name. */
const struct command *command_find(const char *name);

/* As options_parse, but with --help it prints the command's help and exits. It is in help.c. */
bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error);

/* Each says its own errors, and returns the exit status. These start a task, in cordon itself. */
int command_apply(const struct options *options);
int command_run(const struct options *options);
int command_steps(const struct options *options);
int command_live(const struct options *options);

/* These start none. cordon executes another program for them. */
int command_build(const struct options *options);
int command_diff(const struct options *options);
int command_doctor(const struct options *options);
int command_init(const struct options *options);
int command_pull(const struct options *options);
int command_inspect(const struct options *options);
int command_keys(const struct options *options);
int command_log(const struct options *options);
int command_verify(const struct options *options);
int command_warm(const struct options *options);

/* For WARM_TRIM_COMMAND (launcher/steps/warm_cache.h). The least recently used go first. */
int warm_trim_main(void);
