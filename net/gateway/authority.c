/*
 * The guest trusts one root certificate, made for its task alone. For each host that it dials, the
 * gateway signs a leaf under that root, and so can read the requests. The keys are worth nothing
 * outside the task: nobody else trusts the root.
 *
 * The host in a leaf is the one that was dialled, which the broker has opened. The name that the
 * client asks for in its handshake is only compared with it.
 */
#include "net/gateway/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "policy/address.h"

/* The guest's clock may lag. A checkpoint keeps trusting the root that it first saw. */
#define DAYS_BEFORE 1
#define ROOT_DAYS   3650
#define LEAF_DAYS   365

struct extension {
    int id; /* 0 ends a list */
    const char *value;
};

struct profile {
    const char *name;
    int days;
    const struct signer *key;
    const struct extension *extensions;
};

static bool set_serial_and_dates(X509 *certificate, int days)
{
    uint64_t serial;
    random_fill(&serial, sizeof serial);

    /* RFC 5280 §4.1.2.2: it may not be 0. */
    if (!ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1))
        return false;
    if (!X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL))
        return false;
    return X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) != NULL;
}

static bool set_names(X509 *certificate, const X509 *issuer, const char *name)
{
    if (!X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                    MBSTRING_ASC, (const unsigned char *)name, -1, -1, 0))
        return false;
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
}

/* X509_set_pubkey goes by way of OpenSSL's encoders, which take milliseconds to load. */
static bool set_public_key(X509 *certificate, const struct signer *key)
{
    unsigned char *point = NULL;
    int size = (int)EVP_PKEY_get1_encoded_public_key(key->pair, &point);
    if (!size)
        return false;

    return X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
                                  OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                  OBJ_nid2obj(NID_X9_62_prime256v1), point, size);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);

    for (const struct extension *each = extensions; each->id; each++) {
        X509_EXTENSION *made = X509V3_EXT_conf_nid(NULL, &context, each->id, each->value);
        if (!made)
            return false;

        bool added = X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!added)
            return false;
    }
    return true;
}

/* Fills in a new certificate, and signs it as the authority's root, which it may itself be. */
static bool certify(const struct authority *authority, X509 *certificate,
                    const struct profile *profile)
{
    if (!X509_set_version(certificate, X509_VERSION_3))
        return false;
    if (!set_serial_and_dates(certificate, profile->days))
        return false;
    if (!set_names(certificate, authority->root, profile->name))
        return false;
    if (!set_public_key(certificate, profile->key))
        return false;
    if (!add_extensions(certificate, authority->root, profile->extensions))
        return false;

    return X509_sign(certificate, authority->root_key.pair, EVP_sha256()) > 0;
}

static json_t *encode_pem(X509 *certificate)
{
    BIO *text = BIO_new(BIO_s_mem());
    json_t *pem = NULL;

    if (text && PEM_write_bio_X509(text, certificate)) {
        char *bytes;
        long size = BIO_get_mem_data(text, &bytes);
        pem = json_stringn(bytes, (size_t)size);
    }

    BIO_free(text);
    return pem;
}

json_t *authority_open(struct authority *authority, const struct key *seed)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    const struct profile profile = {"cordon task CA", ROOT_DAYS, &authority->root_key, extensions};

    struct error unused;
    if (!signer_open(&authority->root_key, seed, &unused))
        return NULL;

    authority->root = X509_new();
    if (!authority->root || !certify(authority, authority->root, &profile))
        return NULL;
    return encode_pem(authority->root);
}

static X509 *issue_leaf(const struct authority *authority, const char *host)
{
    struct in6_addr address;
    const char *kind = address_parse(host, &address) ? "IP" : "DNS";
    CLEANUP(free_text) char *name = xasprintf("%s:%s", kind, host);

    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, name},
        {0},
    };
    const struct profile profile = {"cordon gateway", LEAF_DAYS, &authority->leaf_key, extensions};

    /* OpenSSL can use the key that set_public_key wrote only in a certificate that it has read. */
    X509 *leaf = X509_new();
    X509 *copy = NULL;
    if (leaf && certify(authority, leaf, &profile))
        copy = X509_dup(leaf);

    X509_free(leaf);
    return copy;
}

/* The certificate stays the cache's. NULL on failure. */
static X509 *find_leaf(struct authority *authority, const char *host)
{
    struct leaf *leaf = &authority->leaves[OPENSSL_LH_strhash(host) % AUTHORITY_LEAVES];

    if (!leaf->certificate || strcmp(leaf->host, host) != 0) {
        X509_free(leaf->certificate);
        leaf->certificate = issue_leaf(authority, host);
        snprintf(leaf->host, sizeof leaf->host, "%s", host);
    }
    return leaf->certificate;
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
    (void)alert;
    (void)unused;
    const struct handshake *handshake = SSL_get_app_data(tls);

    /* RFC 6066 §3: a client that dials an address sends no name. */
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    if (!name)
        return SSL_TLSEXT_ERR_OK;

    char host[HOST_MAX + 1];
    if (!host_parse(name, strlen(name), host) || strcmp(host, handshake->host) != 0)
        return refuse(tls, "the TLS server name is not the host that was dialled");
    return SSL_TLSEXT_ERR_OK;
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned size, void *unused)
{
    (void)unused;
    static const unsigned char spoken[] = "\x08http/1.1\x08http/1.0";

    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_size, spoken,
                                       sizeof spoken - 1, offered, size);
    if (result == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    return refuse(tls, "the client does not offer HTTP/1.1; HTTP/2 and gRPC need a `tcp` grant");
}

static bool make_leaf_key(struct signer *leaf_key)
{
    CLEANUP(key_wipe) struct key random;
    struct error unused;

    random_fill(&random, sizeof random);
    return signer_open(leaf_key, &random, &unused);
}

/* This waits for the first handshake, so that it does not delay the task's start. */
static bool make_context(struct authority *authority)
{
    if (!make_leaf_key(&authority->leaf_key))
        return false;

    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return false;

    /* No session is resumed, so every connection has its name checked. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_num_tickets(context, 0);

    SSL_CTX_set_tlsext_servername_callback(context, check_server_name);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    authority->context = context;
    return true;
}

SSL *authority_accept(struct authority *authority, struct handshake *handshake)
{
    if (!authority->context && !make_context(authority))
        return NULL;

    X509 *leaf = find_leaf(authority, handshake->host);
    if (!leaf)
        return NULL;

    SSL *tls = SSL_new(authority->context);
    if (!tls)
        return NULL;
    if (!SSL_use_cert_and_key(tls, leaf, authority->leaf_key.pair, NULL, 1)) {
        SSL_free(tls);
        return NULL;
    }

    SSL_set_app_data(tls, handshake);
    SSL_set_accept_state(tls);
    return tls;
}
