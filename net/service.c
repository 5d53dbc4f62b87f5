#include "net/service.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/json.h"
#include "base/status.h"
#include "net/launcher_protocol.h"

json_t *service_start(const char *name, int *file)
{
    /* The usual soft limit of 1024 descriptors is too few for every connection. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    /* Each of these would otherwise open a file when first used. */
    tzset();
    json_object_seed(0);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);

    json_t *start = json_receive(NET_FD_LAUNCHER, file);
    if (json_integer_value(json_object_get(start, "version")) != NET_PROTOCOL_VERSION ||
        fcntl(NET_FD_LAUNCHER, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(NET_FD_EXCHANGES, F_SETFL, O_NONBLOCK) != 0)
        service_fail(name, "only a cordon of the same version can start this program");
    return start;
}

bool service_read_key(const json_t *message, const char *name, struct key *key)
{
    const char *text = json_get_text(message, name);
    size_t size = 0;
    return text && OPENSSL_hexstr2buf_ex(key->bytes, sizeof key->bytes, &size, text, '\0') &&
           size == sizeof key->bytes;
}

void service_fail(const char *name, const char *reason)
{
    say("%s: %s", name, reason);
    _exit(STATUS_REFUSED);
}
