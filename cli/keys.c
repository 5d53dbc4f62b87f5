#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/envelope.h"

int command_keys(const struct options *options)
{
    const char *name = options->operands.count ? options->operands.items[0] : "identity";
    bool identity = strcmp(name, "identity") == 0;
    if (!identity && strcmp(name, "receipt") != 0) {
        say("there is no public key \"%s\": ask for identity or receipt", name);
        return STATUS_REFUSED;
    }
    struct error error;
    json_t *jwks = public_keys(identity ? KEY_IDENTITY : KEY_RECEIPT, &error);
    if (!jwks) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    struct buffer out = {0};
    json_append_line(&out, jwks);
    json_decref(jwks);
    return print_and_free(&out, EXIT_SUCCESS);
}
