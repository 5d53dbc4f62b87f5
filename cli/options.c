#include "cli/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define REST_ADVICE " (a program's own arguments go after --)"

const struct option_syntax option_syntax[OPTION_COUNT] = {
    [OPTION_BIND] = {"--bind", FORM_PAIRS, "NAME=PATH"},
    [OPTION_WITHOUT] = {"--without", FORM_MANY, "GRANT"},
    [OPTION_ENV] = {"--env", FORM_PAIRS, "NAME=VALUE"},
    [OPTION_LIMIT] = {"--limit", FORM_PAIRS, "NAME=VALUE"},
    [OPTION_SOURCE] = {"--source", FORM_MANY, "DIR"},
    [OPTION_IMAGE] = {"--image", FORM_ONE, "NAME"},
    [OPTION_PULL] = {"--pull", FORM_FLAG, ""},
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
    [OPTION_SUGGEST] = {"--suggest", FORM_ONE, "FILE"},
    [OPTION_TRACE] = {"--trace", FORM_FLAG, ""},
    [OPTION_TIMINGS] = {"--timings", FORM_FLAG, ""},
    [OPTION_CONTROL_FD] = {"--control-fd", FORM_ONE, "NUMBER"},
    [OPTION_FORWARD_SIGNALS] = {"--forward-signals", FORM_FLAG, ""},
    [OPTION_PLAN_DIGEST] = {"--plan-digest", FORM_DIGEST, "DIGEST"},
    [OPTION_RESEND] = {"--resend", FORM_MANY, "ID"},
    [OPTION_DROP] = {"--drop", FORM_MANY, "ID"},
    [OPTION_OUTPUT] = {"--output", FORM_ONE, "IMAGE"},
    [OPTION_LOCKED] = {"--locked", FORM_FLAG, ""},
    [OPTION_SPEC] = {"--spec", FORM_ONE, "SPEC"},
    [OPTION_JSON] = {"--json", FORM_FLAG, ""},
    [OPTION_HEAD] = {"--head", FORM_DIGEST, "HASH"},
    [OPTION_KEY] = {"--key", FORM_ONE, "JWKS"},
    [OPTION_LISTEN] = {"--listen", FORM_ONE, "ADDRESS:PORT"},
    [OPTION_STATE] = {"--state", FORM_ONE, "DIR"},
    [OPTION_DOMAIN] = {"--domain", FORM_ONE, "NAME"},
    [OPTION_TLS_CERTIFICATE] = {"--tls-certificate", FORM_ONE, "PEM"},
    [OPTION_TLS_KEY] = {"--tls-key", FORM_ONE, "PEM"},
    [OPTION_PLAIN_HTTP] = {"--plain-http", FORM_FLAG, ""},
    [OPTION_MAX_SANDBOXES] = {"--max-sandboxes", FORM_ONE, "COUNT"},
    [OPTION_MAX_MEMORY] = {"--max-memory", FORM_ONE, "SIZE"},
    [OPTION_HELP] = {"--help", FORM_FLAG, ""},
};

/* The name is the first `length` bytes of the word. Returns OPTION_COUNT if there is none such. */
static enum option find_option(const char *word, size_t length)
{
    if (strcmp(word, "-o") == 0)
        return OPTION_OUTPUT;
    if (strcmp(word, "-h") == 0)
        return OPTION_HELP;

    for (enum option option = 0; option < OPTION_COUNT; option++) {
        const char *name = option_syntax[option].name;
        if (strlen(name) == length && memcmp(name, word, length) == 0)
            return option;
    }
    return OPTION_COUNT;
}

static bool check_pair(const struct option_syntax *syntax, const struct words *earlier,
                       const char *pair, struct error *error)
{
    size_t length = strcspn(pair, "=");
    if (length == 0 || pair[length] != '=')
        return fail(error, "%s takes %s", syntax->name, syntax->value);
    if (pairs_find(earlier->items, earlier->count, pair))
        return fail(error, "%s %.*s is given twice", syntax->name, (int)length, pair);
    return true;
}

/* `value` is NULL if there is none. No message repeats it, since it may be a misplaced secret. */
static bool add_value(struct options *options, enum option option, const char *value,
                      struct error *error)
{
    const struct option_syntax *syntax = &option_syntax[option];
    struct words *given = &options->given[option];

    if (syntax->form == FORM_FLAG && value)
        return fail(error, "%s takes no value", syntax->name);
    if (syntax->form != FORM_FLAG && (!value || !*value))
        return fail(error, "%s needs a value: %s %s", syntax->name, syntax->name, syntax->value);

    bool takes_one = syntax->form == FORM_ONE || syntax->form == FORM_DIGEST;
    if (takes_one && given->count > 0)
        return fail(error, "%s is given twice", syntax->name);
    if (syntax->form == FORM_PAIRS && !check_pair(syntax, given, value, error))
        return false;
    if (syntax->form == FORM_DIGEST && !digest_parse(value, &options->digests[option]))
        return fail(error, "%s takes sha256: and 64 hexadecimal digits", syntax->name);

    words_add(given, value ?: "");
    return true;
}

/* Takes the option at arguments[*at], and moves *at past the words that it used. */
static bool take_option(struct options *options, uint64_t allowed, char **arguments, size_t *at,
                        struct error *error)
{
    const char *word = arguments[(*at)++];
    size_t length = strcspn(word, "=");
    enum option option = find_option(word, length);

    /* Guard: known-options */
    if (option == OPTION_COUNT)
        return fail(error, "unknown option %.*s" REST_ADVICE, (int)length, word);
    if (!(allowed & 1ULL << option) && option != OPTION_HELP)
        return fail(error, "this command does not take %.*s", (int)length, word);

    if (word[length] == '=')
        return add_value(options, option, word + length + 1, error);

    const char *next = arguments[*at];
    if (option_syntax[option].form == FORM_FLAG || !next || strncmp(next, "--", 2) == 0)
        return add_value(options, option, NULL, error);

    (*at)++;
    return add_value(options, option, next, error);
}

static bool is_operand(const char *word)
{
    return word[0] != '-' || strcmp(word, "-") == 0;
}

/* It goes on after a mistake, so that --help and --result are heeded. The first one is reported. */
static bool take_words(const struct command *command, char **arguments, struct options *options,
                       struct error *error)
{
    bool valid = true;
    size_t at = 0;
    while (arguments[at] && strcmp(arguments[at], "--") != 0) {
        struct error later;
        if (is_operand(arguments[at]))
            words_add(&options->operands, arguments[at++]);
        else if (!take_option(options, command->options, arguments, &at, valid ? error : &later))
            valid = false;
    }

    if (arguments[at]) {
        struct words *rest = command->takes_rest ? &options->rest : &options->operands;
        for (at++; arguments[at]; at++)
            words_add(rest, arguments[at]);
    }
    return valid;
}

static bool check_operands(const struct command *command, const struct options *options,
                           struct error *error)
{
    const struct words *operands = &options->operands;
    if (operands->count > command->most_operands)
        return fail(error, "unexpected argument \"%s\"%s", operands->items[command->most_operands],
                    command->takes_rest ? REST_ADVICE : "");

    /* A container image stands in for the spec, and so can a checkpoint, which names its image. */
    bool has_container = option_is_given(options, OPTION_IMAGE);
    if (has_container && command->takes_rest && operands->count > 0)
        return fail(error, "give either --image or a spec (the program goes after --)");
    if (has_container || option_is_given(options, OPTION_FROM))
        return true;

    if (operands->count < command->least_operands)
        return fail(error, "%s takes %s", command->name, command->usage);
    if (command->takes_rest && operands->count == 0 && options->rest.count == 0)
        return fail(error, "%s needs a spec, an image, or -- and a program", command->name);
    return true;
}

bool options_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error)
{
    *options = (struct options){.operands.items = xcalloc(1, sizeof(char *))};
    bool valid = take_words(command, arguments, options, error);
    if (valid)
        valid = check_operands(command, options, error);

    if (!valid)
        return fail(error, "%s; see `cordon %s --help`", error->text, command->name);
    return true;
}

void options_free(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        free(options->given[i].items);
    free(options->operands.items);
    free(options->rest.items);
}

bool option_is_given(const struct options *options, enum option option)
{
    return options->given[option].count > 0;
}

const char *option_value(const struct options *options, enum option option)
{
    if (!option_is_given(options, option))
        return NULL;
    return options->given[option].items[0];
}

const struct digest *option_digest(const struct options *options, enum option option)
{
    if (!option_is_given(options, option))
        return NULL;
    return &options->digests[option];
}
