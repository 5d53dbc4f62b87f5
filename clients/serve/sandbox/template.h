/*
 * Templates: the tasks that the operator offers. Each is built once, when the server starts, and
 * kept in the store under its digest. A request can choose among them, and can do nothing else to
 * the command line of a sandbox but take its network grants away.
 */
#pragma once

#include "cli/options.h"
#include "clients/serve/sandbox/store.h"
#include "clients/serve/sandbox/vm.h"

#define TEMPLATE_USER "user" /* whom E2B's programs expect to be */

struct template
{
    char name[TEMPLATE_NAME_MAX + 1];
    struct digest image;
    json_t *table;   /* its capability table */
    uint64_t memory; /* the limit, after --limit */
    bool has_user;   /* its image has the account TEMPLATE_USER */
    bool lacks_home; /* and no folder for it */

    const struct options *options;
    const struct store *store;
};

struct templates {
    struct template *items; /* the first is the default */
    size_t count;
};

/* Builds each, checks it against the options, and tries it out. `port` is the server's own. */
bool templates_pin(struct templates *templates, const struct options *options,
                   const struct store *store, unsigned port, struct error *error);

/* NULL if there is none of this name. */
const struct template *templates_find(const struct templates *templates, const char *name);

/* Whether it may name a template or a snapshot. */
bool template_name_is_valid(const char *name);

/* Starts the record's image, from its checkpoint if it has one, under this template's options. */
struct vm *template_boot(const struct template *template, const struct record *record,
                         struct failure *failure);

/* For pinning.c. */

bool template_grant_is_network(const json_t *grant);
/* Whether this value of an option names one of the template's grants or parameters. */
bool template_takes(const struct template *template, enum option option, const char *value);
/* Starts a sandbox, to see that it works and to set `has_user` and `lacks_home`. */
bool template_try(struct template *template, struct error *error);
