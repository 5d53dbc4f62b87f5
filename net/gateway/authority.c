#include "net/gateway/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>

#include "policy/address.h"

/* The guest's clock may lag. A checkpoint keeps trusting the root that it first saw. */
#define DAYS_BEFORE 1
#define ROOT_DAYS   3650
#define LEAF_DAYS   365

struct extension {
    int id;
    const char *value;
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool ok = true;
    for (; ok && extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extensions->id, extensions->value);
        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return ok;
}

/* X509_set_pubkey does the same by way of OpenSSL's encoders, which take milliseconds to load. */
static bool set_key(X509 *certificate, const EVP_PKEY *key)
{
    unsigned char *point = NULL;
    size_t size = EVP_PKEY_get1_encoded_public_key((EVP_PKEY *)key, &point);
    return size && X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
                                          OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                          OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)size);
}

/* While there is no root, this makes it. */
static X509 *issue(const struct authority *authority, const char *name, const struct signer *key,
                   int days, const struct extension *extensions)
{
    X509 *certificate = X509_new();
    X509 *issuer = authority->root ? authority->root : certificate;
    uint64_t serial;
    if (certificate && X509_set_version(certificate, X509_VERSION_3) &&
        RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
        X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_ASC,
                                   (const unsigned char *)name, -1, -1, 0) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
        set_key(certificate, key->pair) && add_extensions(certificate, issuer, extensions) &&
        X509_sign(certificate, authority->root_key.pair, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

bool authority_open(struct authority *authority, const struct key *seed, struct buffer *pem,
                    struct error *error)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {0}};
    *authority = (struct authority){0};
    if (!signer_open(&authority->root_key, seed, error))
        return false;
    authority->root =
        issue(authority, "cordon task CA", &authority->root_key, ROOT_DAYS, extensions);
    BIO *text = BIO_new(BIO_s_mem());
    bool ok = authority->root && text && PEM_write_bio_X509(text, authority->root);
    if (ok) {
        char *bytes;
        long size = BIO_get_mem_data(text, &bytes);
        buffer_append(pem, bytes, (size_t)size);
    }
    BIO_free(text);
    return ok || fail(error, "cannot make the task's certificate authority");
}

static X509 *leaf_for(struct authority *authority, const char *host)
{
    for (size_t i = 0; i < AUTHORITY_LEAVES; i++)
        if (authority->leaves[i].certificate && strcmp(authority->leaves[i].host, host) == 0)
            return authority->leaves[i].certificate;

    char name[sizeof "DNS:" + HOST_MAX];
    struct in6_addr address;
    snprintf(name, sizeof name, "%s:%s", address_parse(host, &address) ? "IP" : "DNS", host);
    const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                           {NID_key_usage, "critical,digitalSignature"},
                                           {NID_ext_key_usage, "serverAuth"},
                                           {NID_authority_key_identifier, "keyid"},
                                           {NID_subject_alt_name, name},
                                           {0}};
    X509 *made = issue(authority, "cordon gateway", &authority->leaf_key, LEAF_DAYS, extensions);

    struct leaf *leaf = &authority->leaves[authority->next_leaf++ % AUTHORITY_LEAVES];
    X509_free(leaf->certificate);
    snprintf(leaf->host, sizeof leaf->host, "%s", host);
    /* OpenSSL can use the key that set_key wrote only in a certificate that it has read. */
    leaf->certificate = made ? X509_dup(made) : NULL;
    X509_free(made);
    return leaf->certificate;
}

static int check_server_name(SSL *tls, int *alert, void *unused)
{
    (void)unused;
    struct handshake *handshake = SSL_get_app_data(tls);
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    char host[HOST_MAX + 1];
    if (!name || (host_parse(name, strlen(name), host) && strcmp(host, handshake->host) == 0))
        return SSL_TLSEXT_ERR_OK;
    handshake->refused(handshake->context, "the TLS server name is not the host that was dialled");
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned size, void *unused)
{
    (void)unused;
    static const unsigned char spoken[] = "\x08http/1.1\x08http/1.0";
    if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, spoken, sizeof spoken - 1,
                              offered, size) == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    struct handshake *handshake = SSL_get_app_data(tls);
    handshake->refused(handshake->context,
                       "the client does not offer HTTP/1.1; HTTP/2 and gRPC need a `tcp` grant");
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *make_context(struct authority *authority)
{
    struct key random;
    struct error error;
    if (RAND_bytes(random.bytes, sizeof random.bytes) != 1 ||
        !signer_open(&authority->leaf_key, &random, &error))
        return NULL;
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return NULL;
    /* No session is resumed, so every connection has its name checked. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_tlsext_servername_callback(context, check_server_name);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

SSL *authority_accept(struct authority *authority, struct handshake *handshake)
{
    if (!authority->context && !(authority->context = make_context(authority)))
        return NULL;
    X509 *leaf = leaf_for(authority, handshake->host);
    SSL *tls = leaf ? SSL_new(authority->context) : NULL;
    if (!tls || !SSL_use_cert_and_key(tls, leaf, authority->leaf_key.pair, NULL, 1)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_app_data(tls, handshake);
    SSL_set_accept_state(tls);
    return tls;
}
