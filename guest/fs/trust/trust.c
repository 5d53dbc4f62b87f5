/*
 * The system's bundle, and any that a variable names, get the CA at the start. The other stores
 * can lie anywhere, and most tasks open none. So those are known by their names, and get the CA
 * when they are first looked up. Only files of the image are changed, and never those of a grant.
 */
#include "guest/fs/trust/trust.h"

#include "guest/fs/entry.h"
#include "guest/fs/regular.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/trust/java.h"
#include "guest/kernel/boot.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/proc/environment.h"

enum store_form {
    STORE_PEM,
    STORE_JAVA,
};

/* Of Debian and Alpine, Fedora, SUSE, and LibreSSL. The first is made if the image has none. */
static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static const char *const bundle_variables[] = {
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

static const struct {
    const char *folder, *name;
    enum store_form form;
} known_stores[] = {
    {"certs", "ca-bundle.crt", STORE_PEM},
    {"certs", "ca-certificates.crt", STORE_PEM},
    {"pem", "tls-ca-bundle.pem", STORE_PEM},
    {"extracted", "tls-ca-bundle.pem", STORE_PEM},
    {"ca-certificates", "ca-bundle.pem", STORE_PEM},
    {"ssl", "cert.pem", STORE_PEM},
    {"ssl", "cacert.pem", STORE_PEM},
    {"certifi", "cacert.pem", STORE_PEM},
    {"java", "cacerts", STORE_JAVA},
    {"security", "cacerts", STORE_JAVA},
    {"security", "jssecacerts", STORE_JAVA},
};

struct store {
    struct inode *inode;
    enum store_form form;
    struct store *next;
};

static struct store *stores;    /* each has every CA so far */
static struct text authorities; /* their PEM texts, each with its NUL */
static const char *system_bundle;

static void add_to_store(const struct store *store, const char *pem)
{
    if (store->form == STORE_JAVA)
        java_store_add(store->inode, pem);
    else
        regular_append(store->inode, pem, strlen(pem));
}

static void adopt(struct inode *inode, enum store_form form)
{
    if (!S_ISREG(inode->mode) || inode->mount != tree_root->inode->mount)
        return;
    for (const struct store *store = stores; store; store = store->next)
        if (store->inode == inode)
            return;

    struct store *store = kalloc(sizeof *store);
    *store = (struct store){inode_get(inode), form, stores};
    stores = store;

    for (size_t at = 0; at < authorities.size; at += strlen(authorities.data + at) + 1)
        add_to_store(store, authorities.data + at);
}

void trust_notice(struct dentry *dentry)
{
    if (!authorities.size || !S_ISREG(dentry->inode->mode))
        return;

    for (size_t i = 0; i < ARRAY_COUNT(known_stores); i++)
        if (strcmp(dentry->name, known_stores[i].name) == 0 &&
            strcmp(dentry->parent->name, known_stores[i].folder) == 0)
            adopt(dentry->inode, known_stores[i].form);
}

/* Links are followed, and stay. False if the path leads to no regular file. */
static bool adopt_bundle(const char *path)
{
    SCOPED_PLACE(place);
    if (walk(AT_FDCWD, path, 0, &place) != 0 || !S_ISREG(place.dentry->inode->mode))
        return false;

    adopt(place.dentry->inode, STORE_PEM);
    return true;
}

static void find_bundles(void)
{
    for (size_t i = 0; i < ARRAY_COUNT(system_bundles) && !system_bundle; i++)
        if (adopt_bundle(system_bundles[i]))
            system_bundle = system_bundles[i];

    if (!system_bundle) {
        system_bundle = system_bundles[0];
        adopt(root_replace_file(system_bundle), STORE_PEM);
    }

    for (size_t i = 0; i < ARRAY_COUNT(bundle_variables); i++) {
        const char *path = environment_find(boot.env.data, boot.env.size, bundle_variables[i]);
        if (path)
            adopt_bundle(path);
    }
}

void trust_add_ca(const char *pem)
{
    for (const struct store *store = stores; store; store = store->next)
        add_to_store(store, pem);
    text_append(&authorities, pem, strlen(pem) + 1);

    if (!system_bundle)
        find_bundles();
}

void trust_add_variables(struct text *env)
{
    if (!system_bundle)
        return;
    for (size_t i = 0; i < ARRAY_COUNT(bundle_variables); i++)
        environment_add_default(env, bundle_variables[i], system_bundle);
}
