#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define STEPS_OPTIONS (OPTION_BIT(TIMINGS) - 1) /* all that come before it */
#define STEPS_USAGE   "[OPTION...] SPEC|IMAGE [-- ARG...]"
#define RUN_OPTIONS   (STEPS_OPTIONS | OPTION_BIT(TIMINGS))
#define RUN_USAGE     STEPS_USAGE "\n       cordon run [OPTION...] -- PROGRAM [ARG...]"

enum form {
    FORM_FLAG,
    FORM_ONE,
    FORM_DIGEST,
    FORM_MANY,
    FORM_PAIRS,
};

static const struct description {
    const char *name;
    enum form form;
    const char *value, *help;
} descriptions[OPTION_COUNT] = {
    [OPTION_BIND] = {"--bind", FORM_PAIRS, "NAME=PATH", "give a file grant its host path"},
    [OPTION_WITHOUT] = {"--without", FORM_MANY, "GRANT", "leave a grant out"},
    [OPTION_ENV] = {"--env", FORM_PAIRS, "NAME=VALUE", "set a variable listed under `params`"},
    [OPTION_LIMIT] = {"--limit", FORM_PAIRS, "NAME=VALUE", "lower a limit, as in time=30s"},
    [OPTION_SOURCE] = {"--source", FORM_MANY, "DIR", "let the build read this folder too"},
    [OPTION_DIGEST] = {"--digest", FORM_DIGEST, "DIGEST", "accept only this reviewed image"},
    [OPTION_TRUST] = {"--trust", FORM_FLAG, "", "allow the network grants without review"},
    [OPTION_REQUIRE_HARDWARE] = {"--require-hardware", FORM_FLAG, "",
                                 "refuse a KVM that is not VT-x or SVM"},
    [OPTION_SECRET] = {"--secret", FORM_PAIRS, "NAME=SOURCE",
                       "a grant's secret: env:VAR, file:PATH or cmd:PROGRAM"},
    [OPTION_PROXY] = {"--proxy", FORM_ONE, "URL", "connect through this HTTP proxy"},
    [OPTION_LOG] = {"--log", FORM_ONE, "FILE", "write the audit log here"},
    [OPTION_RESULT] = {"--result", FORM_ONE, "FILE", "write how the task ended, as JSON"},
    [OPTION_RECEIPT] = {"--receipt", FORM_ONE, "FILE", "the signed receipt of the run"},
    [OPTION_APPROVER] = {"--approver", FORM_ONE, "PROGRAM", "ask this program about each write"},
    [OPTION_APPROVAL_TIMEOUT] = {"--approval-timeout", FORM_ONE, "TIME",
                                 "deny a write that waits this long (10m)"},
    [OPTION_PLAN] = {"--plan", FORM_ONE, "FILE", "record writes here, and send none"},
    [OPTION_CONTROL] = {"--control", FORM_ONE, "SOCKET", "serve the control protocol here"},
    [OPTION_WARM] = {"--warm", FORM_FLAG, "", "start from the program's first wait for input"},
    [OPTION_FROM] = {"--from", FORM_ONE, "CHECKPOINT", "resume a saved checkpoint"},
    [OPTION_FROM_DIGEST] = {"--from-digest", FORM_DIGEST, "DIGEST",
                            "accept another user's checkpoint"},
    [OPTION_TRACE] = {"--trace", FORM_FLAG, "", "print the guest's system calls on stderr"},
    [OPTION_TIMINGS] = {"--timings", FORM_FLAG, "", "print where the time went, on stderr"},
    [OPTION_PLAN_DIGEST] = {"--plan-digest", FORM_DIGEST, "DIGEST",
                            "approve every write of this reviewed plan"},
    [OPTION_RESEND] = {"--resend", FORM_MANY, "ID", "send a failed or unknown write again"},
    [OPTION_OUTPUT] = {"--output", FORM_ONE, "IMAGE", "write the image here; also -o"},
    [OPTION_LOCKED] = {"--locked", FORM_FLAG, "", "fail if a source differs from the lock file"},
    [OPTION_SPEC] = {"--spec", FORM_ONE, "SPEC", "rebuild from this spec, and compare"},
    [OPTION_JSON] = {"--json", FORM_FLAG, "", "print JSON"},
    [OPTION_HEAD] = {"--head", FORM_ONE, "HASH", "the hash that the log must end with"},
    [OPTION_KEY] = {"--key", FORM_ONE, "JWKS", "check the receipt with these public keys"},
    [OPTION_HELP] = {"--help", FORM_FLAG, "", "print this help; also -h"},
};

const struct command run_command = {
    "run", RUN_USAGE, "Run a task in a fresh microVM", RUN_OPTIONS, 0, 1, true};
const struct command steps_command = {
    "steps", STEPS_USAGE, "Run a task in steps that can be rolled back", STEPS_OPTIONS, 1, 1, true};

void words_add(struct words *words, const char *word)
{
    words->items = xreallocarray(words->items, words->count + 2, sizeof *words->items);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

static const char *find_pair(const struct words *pairs, const char *name, size_t length)
{
    for (size_t i = 0; i < pairs->count; i++)
        if (strncmp(pairs->items[i], name, length) == 0 && pairs->items[i][length] == '=')
            return pairs->items[i] + length + 1;
    return NULL;
}

/* Returns OPTION_COUNT if there is no such option. */
static enum option find_option(const char *word, size_t length)
{
    if (strcmp(word, "-o") == 0 || strcmp(word, "-h") == 0)
        return word[1] == 'o' ? OPTION_OUTPUT : OPTION_HELP;
    enum option option = 0;
    while (option < OPTION_COUNT && (strncmp(descriptions[option].name, word, length) != 0 ||
                                     descriptions[option].name[length]))
        option++;
    return option;
}

/* No message repeats a value, which may be a secret typed in the wrong place. */
static bool check_value(const struct description *option, const struct words *earlier,
                        const char *value, struct error *error)
{
    if (option->form == FORM_FLAG)
        return !value || fail(error, "%s takes no value", option->name);
    if (!value || !*value)
        return fail(error, "%s needs a value: %s %s", option->name, option->name, option->value);
    if (option->form == FORM_PAIRS) {
        size_t length = strcspn(value, "=");
        if (!length || !value[length])
            return fail(error, "%s takes %s", option->name, option->value);
        return !find_pair(earlier, value, length) ||
               fail(error, "%s %.*s is given twice", option->name, (int)length, value);
    }
    if (option->form == FORM_DIGEST && !digest_parse(value, &(struct digest){0}))
        return fail(error, "%s takes sha256: and 64 hexadecimal digits", option->name);
    return option->form == FORM_MANY || !earlier->count ||
           fail(error, "%s is given twice", option->name);
}

/* Takes the option at **cursor, and leaves *cursor at the last word that it used. */
static bool take_option(struct options *options, char ***cursor, uint64_t allowed,
                        struct error *error)
{
    const char *word = **cursor;
    size_t length = strcspn(word, "=");
    enum option option = find_option(word, length);
    if (option == OPTION_COUNT)
        return fail(error, "unknown option %.*s (a program's own arguments go after --)",
                    (int)length, word);
    if (!(allowed >> option & 1) && option != OPTION_HELP)
        return fail(error, "this command does not take %.*s", (int)length, word);

    const char *value = word[length] ? word + length + 1 : NULL;
    const char *next = (*cursor)[1];
    if (!value && descriptions[option].form != FORM_FLAG && next && strncmp(next, "--", 2) != 0)
        value = *++*cursor;
    if (!check_value(&descriptions[option], &options->given[option], value, error))
        return false;
    words_add(&options->given[option], value ? value : "");
    return true;
}

static bool check_operands(const struct command *command, const struct options *options,
                           struct error *error)
{
    const struct words *operands = &options->operands;
    if (operands->count > command->most_operands)
        return fail(error, "unexpected argument \"%s\"%s", operands->items[command->most_operands],
                    command->takes_rest ? " (a program's own arguments go after --)" : "");
    if (operands->count < command->least_operands)
        return fail(error, "%s takes %s", command->name, command->usage);
    if (command->takes_rest && !operands->count && !options->rest.count)
        return fail(error, "%s needs a spec, an image, or -- and a program", command->name);
    return true;
}

static _Noreturn void exit_with_help(const struct command *command)
{
    printf("Usage: cordon %s %s\n\n%s.\n\nOptions:\n", command->name, command->usage,
           command->summary);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (command->options >> i & 1 || i == OPTION_HELP)
            printf("  %s %-*s%s\n", descriptions[i].name, 24 - (int)strlen(descriptions[i].name),
                   descriptions[i].value, descriptions[i].help);
    exit(fflush(stdout) == 0 ? EXIT_SUCCESS : STATUS_REFUSED);
}

bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error)
{
    *options = (struct options){0};
    struct error later;
    bool valid = true;
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
        if ((*arguments)[0] != '-' || !(*arguments)[1])
            words_add(&options->operands, *arguments);
        else if (!take_option(options, &arguments, command->options, valid ? error : &later))
            valid = false;
    }
    while (*arguments && *++arguments)
        words_add(command->takes_rest ? &options->rest : &options->operands, *arguments);
    if (option_value(options, OPTION_HELP))
        exit_with_help(command);
    return (valid && check_operands(command, options, error)) ||
           fail(error, "%s; see `cordon %s --help`", error->text, command->name);
}

const char *option_value(const struct options *options, enum option option)
{
    return options->given[option].count ? options->given[option].items[0] : NULL;
}

const char *option_lookup(const struct options *options, enum option option, const char *name)
{
    return find_pair(&options->given[option], name, strlen(name));
}

bool option_digest(const struct options *options, enum option option, struct digest *digest)
{
    const char *text = option_value(options, option);
    return text && digest_parse(text, digest);
}
