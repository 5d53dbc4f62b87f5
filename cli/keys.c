/* `cordon keys` */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/envelope.h"
#include "policy/keys.h"

int command_keys(const struct options *options)
{
    const char *name = options->operands.count ? options->operands.items[0] : KEY_IDENTITY;
    if (strcmp(name, KEY_IDENTITY) != 0 && strcmp(name, KEY_RECEIPT) != 0) {
        say("there is no public key \"%s\": ask for identity or receipt", name);
        return STATUS_REFUSED;
    }

    struct error error;
    CLEANUP(buffer_free) struct buffer out = {0};
    if (!public_keys(name, &out, &error))
        return print_refusal(&error);
    return print_and_free(&out, EXIT_SUCCESS);
}
