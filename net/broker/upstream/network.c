#include "net/broker/upstream/network.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/upstream/names.h"
#include "policy/target.h"

#define SYSTEM_FILE_MAX (16 * MIB)

/* A file that cannot be read is empty. */
static void read_system_file(const char *path, struct buffer *out)
{
    read_path(path, out, SYSTEM_FILE_MAX);
    buffer_append(out, "", 0);
}

void network_read_files(struct network *network)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < ARRAY_COUNT(bundles) && !network->roots.size; i++)
        read_system_file(bundles[i], &network->roots);

    read_system_file("/etc/hosts", &network->hosts);
    read_system_file("/etc/resolv.conf", &network->resolv);

    /* libc has the same default. */
    char first[HOST_MAX + 1];
    if (!names_setting(network->resolv.data, "nameserver", 0, first))
        buffer_append_text(&network->resolv, "\nnameserver 127.0.0.1\n");
}

static void set_proxy_login(struct network *network, const char *login, size_t size)
{
    CLEANUP(free_text) char *pair = xstrndup(login, size);
    size_t pair_size = percent_decode(pair, size);

    buffer_append_text(&network->proxy_header, "Proxy-Authorization: Basic ");
    base64_encode(&network->proxy_header, pair, pair_size);
    buffer_append_text(&network->proxy_header, "\r\n");
    explicit_bzero(pair, size);
}

bool network_set_proxy(struct network *network, const char *url, struct error *error)
{
    static const char scheme[] = "http://";
    static const char usage[] = "--proxy takes http://HOST:PORT or http://USER:PASSWORD@HOST:PORT";
    if (strncmp(url, scheme, strlen(scheme)) != 0)
        return fail(error, usage);
    const char *rest = url + strlen(scheme);

    buffer_append_text(&network->proxy_header, "");
    const char *login_end = strrchr(rest, '@');
    if (login_end) {
        set_proxy_login(network, rest, (size_t)(login_end - rest));
        rest = login_end + 1;
    }

    size_t size = strcspn(rest, "/");
    if (strlen(rest) > size + 1)
        return fail(error, usage);

    network->proxy.scheme = SCHEME_HTTP;
    if (!authority_parse(rest, size, &network->proxy))
        return fail(error, usage);
    return true;
}
