/* `cordon keys` */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/envelope.h"

int command_keys(const struct options *options)
{
    const char *name = options->operands.count ? options->operands.items[0] : KEY_IDENTITY;
    if (strcmp(name, KEY_IDENTITY) != 0 && strcmp(name, KEY_RECEIPT) != 0) {
        say("there is no public key \"%s\": ask for identity or receipt", name);
        return STATUS_REFUSED;
    }

    struct error error;
    json_auto_t *jwks = public_keys(name, &error);
    if (!jwks) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }

    struct buffer out = {0};
    json_append_line(&out, jwks);
    return print_and_free(&out, EXIT_SUCCESS);
}
