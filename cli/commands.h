/* The commands that run no guest. cordon executes another program for each, with its arguments. */
#pragma once

#include "cli/options.h"

/* NULL if there is none of that name. */
const struct command *command_find(const char *name);

/* As options_parse, but with --help it prints the command's help and exits. */
bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error);

/* The VALUE of the option's NAME=VALUE with this name, or NULL. */
const char *option_lookup(const struct options *options, enum option option, const char *name);

void commands_print_help(void);
void options_free(struct options *options);

/* cordon-build's. Each says its own errors, and returns the exit status. */
int command_warm(const struct options *options);
int command_doctor(const struct options *options);
int command_build(const struct options *options);
int command_verify(const struct options *options);
int command_init(const struct options *options);
int command_inspect(const struct options *options);
int command_diff(const struct options *options);
int command_log(const struct options *options);
int command_apply(const struct options *options);
int command_keys(const struct options *options);

/* For WARM_TRIM_COMMAND (image/cache/builder.h). The least recently used go first. */
int warm_trim_main(void);
