#include "launcher/log/confine.h"

#include <errno.h>
#include <jansson.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "base/jail.h"

static const struct jail_rule rules[] = {
    JAIL_ALLOW(read),                       /* the files that it was given */
    JAIL_ALLOW_IF(write, 0, STDOUT_FILENO), /* what it prints */
    JAIL_ALLOW(poll),                       /* write_all, on a stdout that does not block */
    JAIL_ALLOW(ppoll),                      /* the same */
    JAIL_ALLOW(getpid),                     /* OpenSSL's generator looks for a fork */
    JAIL_ALLOW(futex),                      /* pthread_once, in OpenSSL */
    JAIL_ALLOW(sysinfo),                    /* qsort sizes its scratch space */
    JAIL_REFUSE(openat, EACCES),            /* libraries look for files that they can do without */
};

bool audit_confine(struct error *error)
{
    /* Each would otherwise open a file when first used. */
    json_object_seed(0);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);

    const struct jail jail = {.rules = rules, .count = ARRAY_COUNT(rules), .outlives_parent = true};
    return jail_enter(&jail, error);
}
