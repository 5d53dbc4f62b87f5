#include "cli/options.h"

#include <string.h>

#include "base/alloc.h"

#define STEPS_OPTIONS (OPTION_BIT(TIMINGS) - 1) /* all that come before it */
#define STEPS_USAGE   "[OPTION...] SPEC|IMAGE [-- ARG...]"
#define RUN_OPTIONS   (STEPS_OPTIONS | OPTION_BIT(TIMINGS))
#define RUN_USAGE     STEPS_USAGE "\n       cordon run [OPTION...] -- PROGRAM [ARG...]"

const struct option_syntax option_syntax[OPTION_COUNT] = {
    [OPTION_BIND] = {"--bind", FORM_PAIRS, "NAME=PATH"},
    [OPTION_WITHOUT] = {"--without", FORM_MANY, "GRANT"},
    [OPTION_ENV] = {"--env", FORM_PAIRS, "NAME=VALUE"},
    [OPTION_LIMIT] = {"--limit", FORM_PAIRS, "NAME=VALUE"},
    [OPTION_SOURCE] = {"--source", FORM_MANY, "DIR"},
    [OPTION_DIGEST] = {"--digest", FORM_DIGEST, "DIGEST"},
    [OPTION_TRUST] = {"--trust", FORM_FLAG, ""},
    [OPTION_REQUIRE_HARDWARE] = {"--require-hardware", FORM_FLAG, ""},
    [OPTION_SECRET] = {"--secret", FORM_PAIRS, "NAME=SOURCE"},
    [OPTION_PROXY] = {"--proxy", FORM_ONE, "URL"},
    [OPTION_LOG] = {"--log", FORM_ONE, "FILE"},
    [OPTION_RESULT] = {"--result", FORM_ONE, "FILE"},
    [OPTION_RECEIPT] = {"--receipt", FORM_ONE, "FILE"},
    [OPTION_APPROVER] = {"--approver", FORM_ONE, "PROGRAM"},
    [OPTION_APPROVAL_TIMEOUT] = {"--approval-timeout", FORM_ONE, "TIME"},
    [OPTION_PLAN] = {"--plan", FORM_ONE, "FILE"},
    [OPTION_CONTROL] = {"--control", FORM_ONE, "SOCKET"},
    [OPTION_WARM] = {"--warm", FORM_FLAG, ""},
    [OPTION_FROM] = {"--from", FORM_ONE, "CHECKPOINT"},
    [OPTION_FROM_DIGEST] = {"--from-digest", FORM_DIGEST, "DIGEST"},
    [OPTION_TRACE] = {"--trace", FORM_FLAG, ""},
    [OPTION_TIMINGS] = {"--timings", FORM_FLAG, ""},
    [OPTION_PLAN_DIGEST] = {"--plan-digest", FORM_DIGEST, "DIGEST"},
    [OPTION_RESEND] = {"--resend", FORM_MANY, "ID"},
    [OPTION_OUTPUT] = {"--output", FORM_ONE, "IMAGE"},
    [OPTION_LOCKED] = {"--locked", FORM_FLAG, ""},
    [OPTION_SPEC] = {"--spec", FORM_ONE, "SPEC"},
    [OPTION_JSON] = {"--json", FORM_FLAG, ""},
    [OPTION_HEAD] = {"--head", FORM_ONE, "HASH"},
    [OPTION_KEY] = {"--key", FORM_ONE, "JWKS"},
    [OPTION_HELP] = {"--help", FORM_FLAG, ""},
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

const char *pairs_find(const char *const *pairs, size_t count, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < count; i++)
        if (strcspn(pairs[i], "=") == length && memcmp(pairs[i], name, length) == 0)
            return pairs[i];
    return NULL;
}

/* Returns OPTION_COUNT if there is no such option. */
static enum option find_option(const char *word, size_t length)
{
    if (strcmp(word, "-o") == 0 || strcmp(word, "-h") == 0)
        return word[1] == 'o' ? OPTION_OUTPUT : OPTION_HELP;
    enum option option = 0;
    while (option < OPTION_COUNT && (strncmp(option_syntax[option].name, word, length) != 0 ||
                                     option_syntax[option].name[length]))
        option++;
    return option;
}

/* No message repeats a value, which may be a secret typed in the wrong place. */
static bool check_value(const struct option_syntax *option, const struct words *earlier,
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
        return !pairs_find(earlier->items, earlier->count, value) ||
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
    if (!value && option_syntax[option].form != FORM_FLAG && next && strncmp(next, "--", 2) != 0)
        value = *++*cursor;
    if (!check_value(&option_syntax[option], &options->given[option], value, error))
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
    return !command->takes_rest || operands->count || options->rest.count ||
           fail(error, "%s needs a spec, an image, or -- and a program", command->name);
}

bool options_parse(const struct command *command, char **arguments, struct options *options,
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
    return (valid && check_operands(command, options, error)) ||
           fail(error, "%s; see `cordon %s --help`", error->text, command->name);
}

const char *option_value(const struct options *options, enum option option)
{
    return options->given[option].count ? options->given[option].items[0] : NULL;
}

bool option_digest(const struct options *options, enum option option, struct digest *digest)
{
    const char *text = option_value(options, option);
    return text && digest_parse(text, digest);
}
