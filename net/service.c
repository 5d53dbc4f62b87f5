#include "net/service.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "net/fiber.h"
#include "net/launcher_protocol.h"

/* No guest can take either process near this (docs/network.md). It binds one that is taken over. */
#define ADDRESS_SPACE_MAX (2 * GIB)

static void set_resource_limits(void)
{
    const struct rlimit address_space = {ADDRESS_SPACE_MAX, ADDRESS_SPACE_MAX};
    setrlimit(RLIMIT_AS, &address_space);

    /* The usual soft limit of 1024 descriptors is too few for every connection. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void prepare_libraries(void)
{
    /* Each of these would otherwise open a file when first used, which the jail forbids. */
    tzset();
    json_object_seed(0);

    /*
     * So would OpenSSL's configuration. The rest is for speed, since the guest waits for the root
     * certificate: TLS does without the old table of cipher names, and a generator on SHA-256
     * without any cipher. Each would take a millisecond to load.
     */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
                            OPENSSL_INIT_NO_ADD_ALL_CIPHERS,
                        NULL);
    RAND_set_DRBG_type(NULL, "HASH-DRBG", NULL, NULL, "SHA256");
}

static _Noreturn void refuse_launcher(void)
{
    service_fail("only a cordon of the same version can start this program");
}

static void stop_blocking(int channel)
{
    if (fcntl(channel, F_SETFL, O_NONBLOCK) != 0)
        refuse_launcher();
}

json_t *service_start(int *file)
{
    set_resource_limits();
    signal(SIGPIPE, SIG_IGN);
    prepare_libraries();
    json_wipe_on_free();

    json_t *start = json_receive(NET_FD_LAUNCHER, file);
    if (json_get_integer(start, "version") != NET_PROTOCOL_VERSION)
        refuse_launcher();

    stop_blocking(NET_FD_LAUNCHER);
    stop_blocking(NET_FD_EXCHANGES);
    return start;
}

bool service_read_key(const json_t *message, const char *name, struct key *key)
{
    const char *text = json_get_text(message, name);
    if (!text)
        return false;

    size_t size = 0;
    int result = OPENSSL_hexstr2buf_ex(key->bytes, sizeof key->bytes, &size, text, '\0');

    /* The message is kept for as long as the process lives, and the key must not be. */
    explicit_bzero((char *)text, strlen(text));
    return result == 1 && size == sizeof key->bytes;
}

void service_run(const struct jail *jail)
{
    struct error error;

    /* No byte of the guest's, or of a server's, has been read before this. */
    if (!jail_enter(jail, &error))
        service_fail(error.text);

    for (;;)
        loop_turn(fiber_loop());
}

void service_fail(const char *reason)
{
    say("%s: %s", program_invocation_short_name, reason);
    _exit(STATUS_REFUSED);
}
