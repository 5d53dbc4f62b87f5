/*
 * cordon's commands. main parses the options and counts the operands by the table in commands.c,
 * and then calls the command, or executes cordon-build with the same arguments.
 */
#pragma once

#include "cli/options.h"

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    uint64_t options; /* a set of OPTION_BITs */
    size_t least_operands, most_operands;
    bool takes_rest; /* otherwise, what follows "--" is operands */
};

const struct command *command_find(const char *name);

/*
 * Parses the arguments that follow the command's name. With --help it prints the command's help and
 * exits.
 */
bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error);

void commands_print_help(void);

/* Each says its own errors, and returns the exit status. These run in cordon: */
int command_run(const struct options *options);
int command_steps(const struct options *options);
int command_warm(const struct options *options);

/* And these in cordon-build: */
int command_doctor(const struct options *options);
int command_build(const struct options *options);
int command_verify(const struct options *options);
int command_init(const struct options *options);
int command_inspect(const struct options *options);
int command_diff(const struct options *options);
int command_log(const struct options *options);
int command_apply(const struct options *options);
int command_keys(const struct options *options);
