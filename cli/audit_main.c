/* cordon-audit: signs receipts for the launcher, and carries out `cordon log` and `cordon keys`. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/confine.h"
#include "launcher/log/envelope.h"
#include "launcher/log/receipt.h"

static bool read_signer(struct signer *signer, struct error *error)
{
    CLEANUP(key_wipe) struct key key;

    if (!read_exactly(STDIN_FILENO, &key, sizeof key))
        return fail_errno(error, "cannot read the key for the receipt");
    return signer_open(signer, &key, error);
}

static bool sign_receipt(struct error *error)
{
    /* The facts have not been read yet. */
    if (!audit_confine(error))
        return false;

    CLEANUP(signer_close) struct signer signer = {0};
    if (!read_signer(&signer, error))
        return false;

    /* base64 and the envelope must fit too. */
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_to_end(STDIN_FILENO, &text, RECEIPT_SIZE_MAX / 2))
        return fail_errno(error, "cannot read the facts for the receipt");
    json_auto_t *facts = json_parse_object(text.data, text.size, error);
    if (!facts)
        return false;

    json_auto_t *envelope = envelope_make(&signer, facts, error);
    if (!envelope)
        return false;
    if (!json_write_line(STDOUT_FILENO, envelope))
        return fail_errno(error, "cannot write the receipt");
    return true;
}

static int run_command(char **argv, int (*run)(const struct options *options))
{
    CLEANUP(options_free) struct options options = {0};
    struct error error;

    if (!command_parse(command_find(argv[1]), argv + 2, &options, &error))
        return print_refusal(&error);
    return run(&options);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    struct error error = {"this program is for `cordon log` and `cordon keys`"};

    if (strcmp(name, "log") == 0)
        return run_command(argv, command_log);
    if (strcmp(name, "keys") == 0)
        return run_command(argv, command_keys);
    if (strcmp(name, RECEIPT_COMMAND) == 0 && sign_receipt(&error))
        return EXIT_SUCCESS;
    return print_refusal(&error);
}
