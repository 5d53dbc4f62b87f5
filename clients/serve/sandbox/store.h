/*
 * What the server keeps on disk, in a folder that only its user can enter:
 *
 *   key                 the API's key
 *   HEX.img             an image that a template, a paused sandbox or a snapshot needs
 *   ID.json             the record of a paused sandbox or a snapshot
 *   NAME.checkpoint     the memory that a record names
 *
 * A checkpoint is whole and synced before its record is renamed into place, and the one that it
 * replaces is removed only afterwards. So after a crash at any moment each record is the old one or
 * the new one, and whatever no record names is litter.
 */
#pragma once

#include "base/json.h"
#include "base/sha256.h"
#include "clients/serve/token.h"

#define TEMPLATE_NAME_MAX 128

struct store {
    char *path;
    int folder; /* locked */
};

/* What is known of a sandbox or a snapshot. Its JSON values never change, and may be shared. */
struct record {
    struct token id;
    bool is_snapshot;
    struct token source;              /* the sandbox that a snapshot was made of */
    char name[TEMPLATE_NAME_MAX + 1]; /* a snapshot's, or "" */

    char template[TEMPLATE_NAME_MAX + 1];
    struct digest image;
    struct token checkpoint; /* "" if none is stored */
    json_t *metadata, *variables;

    struct token access_token, traffic_token;
    bool is_offline;         /* it is without the template's network grants */
    bool began_offline;      /* and never had them, so its checkpoint has no network device */
    bool is_private;         /* its ports need the traffic token */
    bool pauses_at_timeout;  /* and is not killed */
    bool resumes_by_traffic; /* when it is paused */
    int64_t started_ms, ends_ms, timeout_ms;
};

struct record record_copy(const struct record *record);
void record_free(struct record *record);

/* `path` is NULL for the default. One server at a time may have the folder. */
bool store_acquire(struct store *store, const char *path, struct error *error);

/* Reads the key, and makes one the first time. */
bool store_key(const struct store *store, struct token *key, struct error *error);

/* Hands each record to `take`, which then owns it. One that cannot be read is an error. */
bool store_load(const struct store *store, void (*take)(void *context, struct record *record),
                void *context, struct error *error);

/* Removes each image and checkpoint whose file name is not a key of `needed`, and all drafts. */
void store_sweep(const struct store *store, const json_t *needed);

bool store_write(const struct store *store, const struct record *record, struct error *error);
/* Removes the record and its checkpoint. */
void store_remove(const struct store *store, const struct record *record);
void store_remove_checkpoint(const struct store *store, const struct token *name);

/* Copies a file to a draft's path. */
bool store_copy(const char *from, const char *draft, struct error *error);
/* Gives a draft its name as an image, once it is on the disk. */
bool store_keep_image(const struct store *store, const char *draft, const struct digest *image,
                      struct error *error);

/* These allocate. */
char *store_image_path(const struct store *store, const struct digest *image);
char *store_checkpoint_path(const struct store *store, const struct token *name);
char *store_draft_path(const struct store *store);
