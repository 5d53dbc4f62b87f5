/*
 * The capability table: what a task runs, and all that it may do. It is canonical JSON inside the
 * image (docs/spec.md has the format). An image may come from a stranger, so table_decode checks
 * every field, and is the only way to make a table: the spec reader goes through it too.
 *
 * Every string is UTF-8 without NUL, and lives as long as the table. An absent one is NULL.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/words.h"
#include "policy/address.h"
#include "policy/host.h"

#define TABLE_VERSION         1
#define TABLE_JSON_FORM       (JSON_COMPACT | JSON_SORT_KEYS) /* the canonical text */
#define TABLE_SIZE_MAX        (4 * MIB)
#define TABLE_GRANTS_MAX      64 /* so a set of grants is a uint64_t, with bit i for grants[i] */
#define TABLE_FILE_GRANTS_MAX 16
#define TABLE_USER_GROUPS_MAX 64
#define TABLE_CPUS_MAX        64
#define TABLE_NAME_MAX        64 /* names of grants and bands: letters, digits, _ and - */
#define TABLE_CA_BEGIN        "-----BEGIN CERTIFICATE-----"
#define TABLE_CA_END          "-----END CERTIFICATE-----"

struct limits {
    uint64_t cpus;
    uint64_t memory; /* bytes */
    uint64_t time_ms;
    uint64_t output;  /* bytes of stdout plus stderr */
    uint64_t scratch; /* bytes of the host's disk, for file data with no other place */
    /* In these, 0 is no limit. */
    uint64_t cpu_time_ms;
    uint64_t cpu_percent;         /* of one core */
    uint64_t disk_rate, net_rate; /* bytes a second */
};

enum grant_kind {
    GRANT_INPUT,
    GRANT_OUTPUT,
    GRANT_VOLUME,
    GRANT_DISK,
    GRANT_TCP,
    GRANT_URL,
    GRANT_LISTEN,
};

struct grant_rule {
    const char *text;    /* "POST /repos/acme/issues" */
    const char *dry_run; /* on a write: the NAME=VALUE query parameter that makes it a dry run */
};

struct grant_rules {
    struct grant_rule *items;
    size_t count;
};

enum credential_kind {
    CREDENTIAL_NONE,
    CREDENTIAL_HEADER,   /* secret: {header: NAME, format: "Bearer {}"} */
    CREDENTIAL_BASIC,    /* secret: {basic: USER}; the secret is the password */
    CREDENTIAL_SIGV4,    /* secret: {sigv4: SERVICE, region: REGION} */
    CREDENTIAL_IDENTITY, /* identity: {audience: TEXT, lifetime: 5m, header: …, format: …} */
};

/* A grant's secret is the one that --secret gives under the grant's name. */
struct credential {
    enum credential_kind kind;
    const char *header; /* the one that is replaced */
    const char *format; /* printable ASCII, with "{}" exactly once. SigV4 has none. */
    const char *user, *service, *region, *audience;
    uint64_t lifetime_ms;
};

struct grant {
    const char *name;
    enum grant_kind kind;

    /* File grants. No path is inside another. */
    const char *path; /* in the guest: absolute, normal, and not "/" */
    uint64_t size;    /* output and volume: the quota in bytes */
    bool writable;    /* output, volume, and a disk with `write: true` */

    /* Network grants. A listen grant dials nothing, and has none of the first four. */
    const char *endpoint;        /* the value of `url` or `tcp` */
    struct endpoint server;      /* the same, parsed */
    const char *address;         /* an address to dial, or a range */
    struct address_range *range; /* the same, parsed. NULL stands for the public addresses. */
    uint16_t port;               /* listen: the guest's */
    uint64_t timeout_ms;         /* how long a server may take to answer; 0 for the default */
    uint64_t expires_ms;         /* from the task's start. In these three, 0 is no bound. */
    uint64_t most_requests;      /* budget: {requests: N}; for tcp and listen, connections */
    uint64_t most_bytes;         /* budget: {bytes: SIZE}; both directions together */

    /* url grants. The rules have passed rule_check. */
    const char *ca; /* PEM: the only roots trusted upstream */
    struct grant_rules read, write;
    struct words websocket; /* path patterns */
    const char *graphql;    /* a path */
    struct credential credential;
};

/* A member "NAME" is in both sets, "NAME.read" and "NAME.write" in one. Only url has parts. */
struct band {
    const char *name;
    uint64_t read; /* reads and WebSockets */
    uint64_t write;
};

/* narrow: [{after_denials: 3, to: BAND}, {after_use: GRANT, to: BAND}] */
struct narrowing {
    uint64_t after_denials;        /* or 0 */
    const struct grant *after_use; /* or NULL. A network grant. */
    const struct band *to;
};

struct table {
    json_t *json;         /* owns the strings */
    struct buffer blocks; /* pointers to all else that the table owns */

    const char *program; /* an absolute path in the guest, and argv[0] */
    struct words args;   /* from argv[1] */
    struct words env;    /* NAME=VALUE, sorted by name */
    struct words params;
    const char *workdir;
    const char *user; /* UID:GID[,GID...]:HOME, or NULL for root */
    bool spawn;
    struct limits limits;

    struct grant *grants; /* sorted by name */
    size_t grant_count;
    struct band *bands; /* sorted by name */
    size_t band_count;
    const struct band *start_band; /* NULL without bands: then every grant is open */
    struct narrowing *narrowings;
    size_t narrowing_count;
};

/* Takes only the canonical text. On failure there is nothing to free. */
bool table_decode(const void *bytes, size_t size, struct table *table, struct error *error);
void table_free(struct table *table);

/*
 * For the spec reader: takes a reference to `json`, and on failure names the value at fault. The
 * keys of env, grants and bands must be in order, as they are in the canonical text.
 */
bool table_from_json(json_t *json, struct table *table, const json_t **culprit,
                     struct error *error);

/* Both are NULL if there is none of that name. */
const struct grant *table_grant(const struct table *table, const char *name);
const struct band *table_band(const struct table *table, const char *name);

/* The key that declares a grant of this kind: "input", "url" and so on. */
const char *grant_kind_name(enum grant_kind kind);

static inline bool grant_is_network(const struct grant *grant)
{
    return grant->kind == GRANT_TCP || grant->kind == GRANT_URL || grant->kind == GRANT_LISTEN;
}

static inline bool grant_needs_secret(const struct grant *grant)
{
    enum credential_kind kind = grant->credential.kind;
    return kind != CREDENTIAL_NONE && kind != CREDENTIAL_IDENTITY;
}

static inline uint64_t grant_bit(const struct table *table, const struct grant *grant)
{
    return 1ULL << (grant - table->grants);
}

/* Applies one --limit NAME=VALUE. Refuses an unknown name, and a value above the present one. */
bool limits_lower(struct limits *limits, const char *assignment, struct error *error);
