/*
 * What cordon adds to jansson. In all of its JSON, bytes that are UTF-8 are a string under their
 * own name, and any others are base64 under that name plus "_base64".
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* From now on jansson wipes whatever it frees. For a process whose messages carry keys or secrets.
 */
void json_wipe_on_free(void);

void json_set_integer(json_t *object, const char *name, uint64_t value);
void json_set_bytes(json_t *object, const char *name, const void *bytes, size_t size);
void json_set_text(json_t *object, const char *name, const char *text);
/* A list of strings. If one is not UTF-8, all are base64. */
void json_set_texts(json_t *object, const char *name, const char *const *texts, size_t count);

/* Appends the field's bytes. False if it is missing, in both forms, no string, or bad base64. */
bool json_get_bytes(const json_t *object, const char *name, struct buffer *out);
/* The field if it is a string with no NUL in it, or else NULL. */
const char *json_get_text(const json_t *object, const char *name);
bool json_text_is(const json_t *object, const char *name, const char *expected);
/* The field if it is an integer, or else 0. */
json_int_t json_get_integer(const json_t *object, const char *name);

/* Parses one object, in which no key is repeated. NULL on failure. */
json_t *json_parse_object(const void *bytes, size_t size, struct error *error);

/* Appends the value as one line of ASCII, with its newline. */
void json_append_line(struct buffer *out, const json_t *value);
/* Writes that line, with write_all. */
bool json_write_line(int fd, const json_t *value);

/*
 * Sends an object over a channel (base/channel.h), and takes the reference. `fd` goes with it, or
 * is -1, and stays open. Fails as channel_send.
 */
bool json_send(int channel, json_t *object, int fd);
/*
 * Returns a new object, or NULL with errno as from channel_receive. *fd becomes the descriptor that
 * came with it, or -1. If `fd` is NULL, a descriptor is an error.
 */
json_t *json_receive(int channel, int *fd);
