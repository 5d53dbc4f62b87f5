#include "image/base/reference.h"

#include <string.h>

#define NAME_SIZE_MAX    512
#define DEFAULT_REGISTRY "docker.io"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@[]"

static const struct transport {
    const char *prefix;
    enum reference_kind kind;
} transports[] = {
    {REFERENCE_REGISTRY_PREFIX, REFERENCE_REGISTRY},
    {"oci:", REFERENCE_FILE},
    {"oci-archive:", REFERENCE_FILE},
    {"docker-archive:", REFERENCE_FILE},
    {"docker-daemon:", REFERENCE_ENGINE},
    {"containers-storage:", REFERENCE_ENGINE},
};

static const struct transport *find_transport(const char *text)
{
    for (size_t i = 0; i < ARRAY_COUNT(transports); i++)
        if (strncmp(text, transports[i].prefix, strlen(transports[i].prefix)) == 0)
            return &transports[i];
    return NULL;
}

/* Ends the text at `separator`, which points into it or is NULL. Returns what came after. */
static const char *cut_at(char *separator)
{
    if (!separator)
        return NULL;
    *separator = '\0';
    return separator + 1;
}

/* Docker's rule: the first part names a registry only if it looks like a host. */
static const char *full_repository(struct pool *pool, const char *name)
{
    size_t length = strcspn(name, "/");
    const char *first = pool_printf(pool, "%.*s", (int)length, name);
    bool is_host = strpbrk(first, ".:") || strcmp(first, "localhost") == 0;

    if (is_host && name[length] == '/') {
        if (strcmp(first, DEFAULT_REGISTRY) != 0 && strcmp(first, "index." DEFAULT_REGISTRY) != 0)
            return name;
        name += length + 1;
    }
    return pool_printf(pool, DEFAULT_REGISTRY "/%s%s", strchr(name, '/') ? "" : "library/", name);
}

static bool parse_registry_name(struct pool *pool, char *name, struct reference *reference,
                                struct error *error)
{
    if (strlen(name) > NAME_SIZE_MAX || name[strspn(name, NAME_CHARACTERS)] != '\0')
        return fail(error, "an image's name has up to %d letters, digits and . _ - / : @",
                    NAME_SIZE_MAX);

    const char *digest = cut_at(strchr(name, '@'));
    reference->has_digest = digest != NULL;
    if (digest && !digest_parse(digest, &reference->digest))
        return fail(error, "after @ comes sha256: and 64 hexadecimal digits");

    /* A colon before the last slash is that of a port. */
    const char *tag = cut_at(strchr(path_name(name), ':'));
    reference->tag = tag ? tag : "latest";
    bool has_empty_part = *name == '/' || strstr(name, "//") || *path_name(name) == '\0';
    if (has_empty_part || *reference->tag == '\0')
        return fail(error, "an image's name is like python:3.12-slim or example.com/team/app:1");

    reference->repository = full_repository(pool, name);
    return true;
}

bool reference_parse(struct pool *pool, const char *text, struct reference *reference,
                     struct error *error)
{
    *reference = (struct reference){.kind = REFERENCE_FILE, .text = text, .tag = "", .path = text};
    const struct transport *transport = find_transport(text);
    if (!transport)
        return true;

    char *rest = pool_printf(pool, "%s", text + strlen(transport->prefix));
    reference->kind = transport->kind;
    reference->path = NULL;
    if (*rest == '\0' || *rest == ':')
        return fail(error, "a name must follow %s", transport->prefix);

    if (transport->kind == REFERENCE_REGISTRY)
        return parse_registry_name(pool, rest, reference, error);
    if (transport->kind == REFERENCE_FILE) {
        const char *tag = cut_at(strchr(rest, ':'));
        reference->path = rest;
        reference->tag = tag ? tag : "";
    }
    return true;
}

const char *reference_from_option(struct pool *pool, const char *text)
{
    if (find_transport(text) || *text == '/' || *text == '.')
        return text;
    return pool_printf(pool, REFERENCE_REGISTRY_PREFIX "%s", text);
}

const char *reference_locator(struct pool *pool, const struct reference *reference)
{
    if (reference->kind == REFERENCE_ENGINE) {
        /* Docker's own commands take a name without its tag, and skopeo does not. */
        const char *name = strchr(reference->text, ':') + 1;
        bool lacks_tag =
            strncmp(reference->text, "docker-daemon:", strlen("docker-daemon:")) == 0 &&
            !strchr(path_name(name), ':');
        return pool_printf(pool, "%s%s", reference->text, lacks_tag ? ":latest" : "");
    }

    if (reference->has_digest)
        return pool_printf(pool, REFERENCE_REGISTRY_PREFIX "%s@%s", reference->repository,
                           digest_format(&reference->digest).text);
    return pool_printf(pool, REFERENCE_REGISTRY_PREFIX "%s:%s", reference->repository,
                       reference->tag);
}
