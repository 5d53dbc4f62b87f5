#include <openssl/pem.h>
#include <time.h>

#include "net/gateway/authority.h"
#include "tests/unit/unit.h"

#define HOUR 3600L

/* An authority lasts as long as its process, so nothing frees one. */
static struct authority authorities[3];

static X509 *open_root(size_t index, uint8_t seed)
{
    json_auto_t *pem = authority_open(&authorities[index], &(struct key){{seed}});
    ck_assert_ptr_nonnull(pem);
    BIO *text = BIO_new_mem_buf(json_string_value(pem), -1);
    X509 *root = PEM_read_bio_X509(text, NULL, NULL, NULL);
    BIO_free(text);
    return root;
}

/* Whether a strict client that trusts `root`, with its clock `skew` seconds off, accepts it. */
static bool trusts(X509 *root, struct authority *authority, const char *host, const char *wanted,
                   long skew)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_X509_STRICT);
    X509_VERIFY_PARAM_set_time(SSL_CTX_get0_param(context), time(NULL) + skew);
    struct handshake handshake = {.host = host};
    SSL *client = SSL_new(context), *server = authority_accept(authority, &handshake);
    BIO *near, *far;
    ck_assert(server && SSL_set1_host(client, wanted) && BIO_new_bio_pair(&near, 0, &far, 0));
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    SSL_connect(client);
    SSL_do_handshake(server);
    bool trusted = SSL_connect(client) == 1;
    SSL_free(client);
    SSL_free(server);
    SSL_CTX_free(context);
    return trusted;
}

START_TEST(a_root_vouches_for_later_gateways_of_its_own_seed_only)
{
    X509 *root = open_root(0, 1);
    X509_free(open_root(1, 1));
    X509_free(open_root(2, 2));
    ck_assert(trusts(root, &authorities[1], "a.test", "a.test", 0));
    ck_assert(!trusts(root, &authorities[2], "a.test", "a.test", 0));
    X509_free(root);
}

START_TEST(a_leaf_is_for_one_host_and_valid_a_little_in_the_past)
{
    X509 *root = open_root(0, 1);
    ck_assert(trusts(root, authorities, "a.test", "a.test", -HOUR));
    ck_assert(!trusts(root, authorities, "a.test", "b.test", 0));
    for (int i = 0; i <= AUTHORITY_LEAVES; i++) {
        char host[32];
        snprintf(host, sizeof host, "192.0.2.%d", i);
        ck_assert(trusts(root, authorities, host, host, 0));
    }
    ck_assert(trusts(root, authorities, "a.test", "a.test", 0));
    X509_free(root);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_root_vouches_for_later_gateways_of_its_own_seed_only);
    tcase_add_test(tests, a_leaf_is_for_one_host_and_valid_a_little_in_the_past);
}
