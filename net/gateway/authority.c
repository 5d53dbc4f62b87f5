#include "net/gateway/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "policy/address.h"

/* The guest's clock may lag. A checkpoint keeps trusting the root that it first saw. */
#define DAYS_BEFORE 1
#define ROOT_DAYS   3650
#define LEAF_DAYS   365

static bool extend(X509 *certificate, X509 *issuer, int id, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Fills in all but the extensions and the signature. */
static bool describe(X509 *certificate, const X509 *issuer, const char *name,
                     const struct signer *key, int days)
{
    uint64_t serial;
    random_fill(&serial, sizeof serial);
    unsigned char *point = NULL;
    int size = (int)EVP_PKEY_get1_encoded_public_key(key->pair, &point);
    return size && certificate && X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                      MBSTRING_ASC, (const unsigned char *)name, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           /* X509_set_pubkey goes by way of OpenSSL's encoders, which take milliseconds to load. */
           X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
                                  OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                  OBJ_nid2obj(NID_X9_62_prime256v1), point, size);
}

json_t *authority_open(struct authority *authority, const struct key *seed)
{
    X509 *root = authority->root = X509_new();
    BIO *text = BIO_new(BIO_s_mem());
    bool made = text && signer_open(&authority->root_key, seed, &(struct error){""}) &&
                describe(root, root, "cordon task CA", &authority->root_key, ROOT_DAYS) &&
                extend(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
                extend(root, root, NID_key_usage, "critical,keyCertSign") &&
                extend(root, root, NID_subject_key_identifier, "hash") &&
                X509_sign(root, authority->root_key.pair, EVP_sha256()) &&
                PEM_write_bio_X509(text, root);
    char *bytes = NULL;
    size_t size = made ? (size_t)BIO_get_mem_data(text, &bytes) : 0;
    json_t *pem = json_stringn(bytes, size);
    BIO_free(text);
    return pem;
}

static X509 *issue(const struct authority *authority, const char *host)
{
    char name[sizeof "DNS:" + HOST_MAX];
    snprintf(name, sizeof name, "%s:%s", address_parse(host, &(struct in6_addr){0}) ? "IP" : "DNS",
             host);
    X509 *root = authority->root, *leaf = X509_new();
    bool made = describe(leaf, root, "cordon gateway", &authority->leaf_key, LEAF_DAYS) &&
                extend(leaf, root, NID_basic_constraints, "critical,CA:FALSE") &&
                extend(leaf, root, NID_key_usage, "critical,digitalSignature") &&
                extend(leaf, root, NID_ext_key_usage, "serverAuth") &&
                extend(leaf, root, NID_authority_key_identifier, "keyid") &&
                extend(leaf, root, NID_subject_alt_name, name) &&
                X509_sign(leaf, authority->root_key.pair, EVP_sha256());
    /* OpenSSL can use the key that `describe` wrote only in a certificate that it has read. */
    X509 *copy = made ? X509_dup(leaf) : NULL;
    X509_free(leaf);
    return copy;
}

static int refuse(const SSL *tls, const char *reason)
{
    const struct handshake *handshake = SSL_get_app_data(tls);
    exchange_report_fault(handshake->broker, reason);
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* The alert is unrecognized_name unless this changes it. */
static int check_server_name(SSL *tls, int *alert, void *unused)
{
    (void)alert, (void)unused;
    const struct handshake *handshake = SSL_get_app_data(tls);
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    char host[HOST_MAX + 1];
    if (!name || (host_parse(name, strlen(name), host) && strcmp(host, handshake->host) == 0))
        return SSL_TLSEXT_ERR_OK;
    return refuse(tls, "the TLS server name is not the host that was dialled");
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned size, void *unused)
{
    (void)unused;
    static const unsigned char spoken[] = "\x08http/1.1\x08http/1.0";
    if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, spoken, sizeof spoken - 1,
                              offered, size) == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    return refuse(tls, "the client does not offer HTTP/1.1; HTTP/2 and gRPC need a `tcp` grant");
}

/* This comes after the root, so that it does not delay the task's start. */
static bool make_context(struct authority *authority)
{
    struct key random;
    random_fill(&random, sizeof random);
    if (!signer_open(&authority->leaf_key, &random, &(struct error){""}) ||
        !(authority->context = SSL_CTX_new(TLS_server_method())))
        return false;
    /* No session is resumed, so every connection has its name checked. */
    SSL_CTX_set_session_cache_mode(authority->context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(authority->context, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_num_tickets(authority->context, 0);
    SSL_CTX_set_tlsext_servername_callback(authority->context, check_server_name);
    SSL_CTX_set_alpn_select_cb(authority->context, choose_protocol, NULL);
    return true;
}

SSL *authority_accept(struct authority *authority, struct handshake *handshake)
{
    if (!authority->context && !make_context(authority))
        return NULL;
    struct leaf *leaf = &authority->leaves[OPENSSL_LH_strhash(handshake->host) % AUTHORITY_LEAVES];
    if (!leaf->certificate || strcmp(leaf->host, handshake->host) != 0) {
        X509_free(leaf->certificate);
        leaf->certificate = issue(authority, handshake->host);
        snprintf(leaf->host, sizeof leaf->host, "%s", handshake->host);
    }
    SSL *tls = leaf->certificate ? SSL_new(authority->context) : NULL;
    if (!tls || !SSL_use_cert_and_key(tls, leaf->certificate, authority->leaf_key.pair, NULL, 1)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_app_data(tls, handshake);
    SSL_set_accept_state(tls);
    return tls;
}
