/*
 * To parse all of the host's roots takes 50 ms. So they stay as text until a server has shown its
 * chain, and then only those that the chain names are parsed. That is no more than a filter:
 * OpenSSL still decides whether any of them signed anything.
 */
#include "net/broker/upstream/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "policy/address.h"

#define FIRST_ROOT_SIZE (4 * KIB)

static bool may_have_issued(const unsigned char *root, long size, STACK_OF(X509) * chain)
{
    for (int i = 0; i < sk_X509_num(chain); i++) {
        const X509_NAME *issuer = X509_get_issuer_name(sk_X509_value(chain, i));
        const unsigned char *name;
        size_t name_size;
        if (X509_NAME_get0_der(issuer, &name, &name_size) != 1)
            continue;
        if (memmem(root, (size_t)size, name, name_size))
            return true;
    }
    return false;
}

/* A root that cannot be parsed vouches for nothing, and is passed over. */
static bool add_root(X509_STORE *store, const unsigned char *bytes, long size)
{
    X509 *root = d2i_X509(NULL, &bytes, size);
    if (!root)
        return true;

    bool added = X509_STORE_add_cert(store, root) == 1;
    X509_free(root);
    return added;
}

/* Reads at most `most` bytes of the text. With a chain, adds only the roots that it names. */
static bool add_roots(X509_STORE *store, const char *pem, size_t most, STACK_OF(X509) * chain)
{
    BIO *text = BIO_new_mem_buf(pem, (int)strnlen(pem, most));
    if (!text)
        return false;

    /* To reach the end of the text is an error to OpenSSL. */
    ERR_set_mark();
    bool added = true;
    unsigned char *bytes;
    long size;
    while (added && PEM_bytes_read_bio(&bytes, &size, NULL, PEM_STRING_X509, text, NULL, NULL)) {
        if (!chain || may_have_issued(bytes, size, chain))
            added = add_root(store, bytes, size);
        OPENSSL_free(bytes);
    }
    ERR_pop_to_mark();

    BIO_free(text);
    return added;
}

static int verify_under_host_roots(X509_STORE_CTX *verifying, void *argument)
{
    const struct tls_client *client = argument;
    X509_STORE *store = X509_STORE_CTX_get0_store(verifying);

    if (!add_roots(store, client->host_roots, SIZE_MAX, X509_STORE_CTX_get0_untrusted(verifying)))
        return 0;
    return X509_verify_cert(verifying) == 1;
}

static bool set_trust(struct tls_client *client, SSL_CTX *context)
{
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);

    if (client->ca) {
        /* It may be an intermediate, or the server's own certificate. */
        if (X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN) != 1)
            return false;
        return add_roots(store, client->ca, SIZE_MAX, NULL);
    }

    /* Parsing one root now loads OpenSSL's decoders, which would delay the first handshake. */
    SSL_CTX_set_cert_verify_callback(context, verify_under_host_roots, client);
    return add_roots(store, client->host_roots, FIRST_ROOT_SIZE, NULL);
}

bool tls_prepare(struct tls_client *client)
{
    if (client->context)
        return true;

    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        return false;
    if (!set_trust(client, context)) {
        SSL_CTX_free(context);
        return false;
    }
    client->context = context;
    return true;
}

static bool configure_session(SSL *tls, const char *host)
{
    if (SSL_set1_host(tls, host) != 1)
        return false;

    /* RFC 6066 §3: an address is no server name. */
    struct in6_addr unused;
    if (!address_parse(host, &unused) && SSL_set_tlsext_host_name(tls, host) != 1)
        return false;

    static const unsigned char protocols[] = "\x08http/1.1";
    if (SSL_set_alpn_protos(tls, protocols, sizeof protocols - 1) != 0)
        return false;

    SSL_set_connect_state(tls);
    return true;
}

static SSL *make_session(struct tls_client *client, const char *host)
{
    if (!tls_prepare(client))
        return NULL;

    SSL *tls = SSL_new(client->context);
    if (tls && !configure_session(tls, host)) {
        SSL_free(tls);
        return NULL;
    }
    return tls;
}

bool tls_connect(struct tls_client *client, struct stream *stream, const char *host,
                 struct failure *failure)
{
    SSL *tls = make_session(client, host);
    if (stream_start_tls(stream, tls))
        return true;

    long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
    if (verdict != X509_V_OK)
        return give_up(failure,
                       "the certificate of %s is not trusted: %s (a private CA goes in the "
                       "grant's `ca`)",
                       host, X509_verify_cert_error_string(verdict));
    return give_up_for(stream->cause, failure, "the TLS handshake with the server failed: %s",
                       stream->problem);
}
