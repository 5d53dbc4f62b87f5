/* `cordon keys`: the user's public keys, for servers and for whoever checks a receipt. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/envelope.h"

int command_keys(const struct options *options)
{
    const char *purpose = KEY_IDENTITY;
    if (options->operands.count > 0)
        purpose = options->operands.items[0];
    if (strcmp(purpose, KEY_IDENTITY) != 0 && strcmp(purpose, KEY_RECEIPT) != 0) {
        say("there is no public key \"%s\": ask for identity or receipt", purpose);
        return STATUS_REFUSED;
    }

    struct error error;
    json_auto_t *jwks = public_keys(purpose, &error);
    if (!jwks)
        return print_refusal(&error);

    struct buffer out = {0};
    json_append_line(&out, jwks);
    return print_and_free(&out, EXIT_SUCCESS);
}
