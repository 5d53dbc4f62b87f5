/* JSON objects over a channel (base/channel.h), each with at most one descriptor. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Takes the reference to `object`. `fd` is -1 for none, and stays open. Fails as channel_send. */
bool json_send(int channel, json_t *object, int fd);

/*
 * Returns a new object, or NULL with errno as from channel_receive. *fd becomes the descriptor that
 * came with it, or -1. If `fd` is NULL, a descriptor is an error.
 */
json_t *json_receive(int channel, int *fd);
