/* TLS toward servers, and whom the broker believes. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "net/broker/broker.h"

#define FIRST_ROOT_SIZE (4 * KIB)

/* Only a filter: OpenSSL still decides whether this root signed anything. */
static bool may_have_issued(const unsigned char *root, long size, STACK_OF(X509) * chain)
{
    for (int i = 0; i < sk_X509_num(chain); i++) {
        const unsigned char *name;
        size_t name_size;
        if (X509_NAME_get0_der(X509_get_issuer_name(sk_X509_value(chain, i)), &name, &name_size) &&
            memmem(root, (size_t)size, name, name_size))
            return true;
    }
    return false;
}

/* With a chain, passes over the roots that it does not name: all of a bundle takes 50 ms. */
static void add_roots(X509_STORE *store, const char *pem, size_t most, STACK_OF(X509) * chain)
{
    BIO *text = BIO_new_mem_buf(pem, (int)strnlen(pem, most));
    ERR_set_mark();
    unsigned char *bytes;
    long size;
    while (text && PEM_bytes_read_bio(&bytes, &size, NULL, PEM_STRING_X509, text, NULL, NULL)) {
        const unsigned char *at = bytes;
        X509 *root =
            !chain || may_have_issued(bytes, size, chain) ? d2i_X509(NULL, &at, size) : NULL;
        if (root)
            X509_STORE_add_cert(store, root);
        X509_free(root);
        OPENSSL_free(bytes);
    }
    ERR_pop_to_mark();
    BIO_free(text);
}

static int verify_under_host_roots(X509_STORE_CTX *verifying, void *roots)
{
    add_roots(X509_STORE_CTX_get0_store(verifying), roots, SIZE_MAX,
              X509_STORE_CTX_get0_untrusted(verifying));
    return X509_verify_cert(verifying) == 1;
}

/* Each grant has a store of its own, so one's roots never vouch for another's host. */
void tls_prepare(void *argument)
{
    struct route *route = argument;
    if (route->tls || !(route->tls = SSL_CTX_new(TLS_client_method())))
        return;
    SSL_CTX_set_verify(route->tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_alpn_protos(route->tls, (const unsigned char *)"\x08http/1.1", 9);
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(route->tls);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    X509_STORE *store = SSL_CTX_get_cert_store(route->tls);
    char *host_roots = route->broker->roots.data;
    if (route->grant->ca) {
        /* It may be an intermediate, or the server's own certificate. */
        X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
        add_roots(store, route->grant->ca, SIZE_MAX, NULL);
    } else {
        SSL_CTX_set_cert_verify_callback(route->tls, verify_under_host_roots, host_roots);
        add_roots(store, host_roots, FIRST_ROOT_SIZE, NULL); /* loads OpenSSL's decoders */
    }
}

/* A client session that accepts only `host`, or NULL. */
static SSL *make_session(struct route *route, const char *host)
{
    tls_prepare(route);
    SSL *tls = route->tls ? SSL_new(route->tls) : NULL;
    if (!tls || !SSL_set1_host(tls, host) ||
        !(address_parse(host, &(struct in6_addr){0}) || SSL_set_tlsext_host_name(tls, host))) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}

bool tls_connect(struct request *request)
{
    const char *host = request->connection->endpoint.host;
    SSL *tls = make_session(request->route, host);
    if (stream_start_tls(request->upstream, tls))
        return true;
    long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
    if (verdict == X509_V_OK)
        return upstream_fail(request, "the TLS handshake with the server failed");
    return give_up(
        request, "the certificate of %s is not trusted: %s (a private CA goes in the grant's `ca`)",
        host, X509_verify_cert_error_string(verdict));
}
