/* TLS toward servers, and whom the broker believes. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "net/broker/broker.h"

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
static void add_roots(X509_STORE *store, const char *pem, STACK_OF(X509) * chain)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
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
    BIO_free(text);
}

/* Each handshake gets a store of its own, so one grant's roots never vouch for another's host. */
static int verify_chain(X509_STORE_CTX *verifying, void *host_roots)
{
    SSL *tls = X509_STORE_CTX_get_ex_data(verifying, SSL_get_ex_data_X509_STORE_CTX_idx());
    const char *ca = SSL_get_app_data(tls);
    ERR_set_mark();
    add_roots(X509_STORE_CTX_get0_store(verifying), ca ?: host_roots,
              ca ? NULL : X509_STORE_CTX_get0_untrusted(verifying));
    ERR_pop_to_mark();
    /* A grant's `ca` may be an intermediate, or the server's own certificate. */
    X509_STORE_CTX_set_flags(verifying, ca ? X509_V_FLAG_PARTIAL_CHAIN : 0);
    return X509_verify_cert(verifying) == 1;
}

/* A client session that accepts only `host`, or NULL. */
static SSL *make_session(struct broker *broker, const char *host, const char *ca)
{
    if (!broker->tls && (broker->tls = SSL_CTX_new(TLS_client_method()))) {
        SSL_CTX_set_verify(broker->tls, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_cert_verify_callback(broker->tls, verify_chain, broker->roots.data);
    }
    SSL *tls = broker->tls ? SSL_new(broker->tls) : NULL;
    X509_STORE *store = X509_STORE_new();
    bool ok = tls && store && SSL_set1_verify_cert_store(tls, store) && SSL_set1_host(tls, host) &&
              (address_parse(host, &(struct in6_addr){0}) || SSL_set_tlsext_host_name(tls, host)) &&
              SSL_set_alpn_protos(tls, (const unsigned char *)"\x08http/1.1", 9) == 0 &&
              SSL_set_app_data(tls, ca);
    X509_STORE_free(store);
    if (!ok) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(tls);
    return tls;
}

bool tls_connect(struct request *request)
{
    const char *host = request->connection->endpoint.host;
    SSL *tls = make_session(request->broker, host, request->route->grant->ca);
    if (stream_start_tls(request->upstream, tls))
        return true;
    long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
    if (verdict == X509_V_OK)
        return upstream_fail(request, "the TLS handshake with the server failed");
    return give_up(
        request, "the certificate of %s is not trusted: %s (a private CA goes in the grant's `ca`)",
        host, X509_verify_cert_error_string(verdict));
}
