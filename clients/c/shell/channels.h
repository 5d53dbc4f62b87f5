/* What link.c gives to events.c: the table of open channels, and the sending of frames. */
#pragma once

#include "clients/c/shell/link.h"

/* NULL if it has ended. The pointer lasts until a channel is added or removed. */
struct shell_channel *shell_channel_find(const struct shell_link *link, uint32_t number);
struct shell_channel *shell_channel_add(struct shell_link *link, uint32_t number,
                                        enum shell_type type);
void shell_channel_remove(struct shell_link *link, struct shell_channel *channel);

/* Tops its credit up, if half is used and it may have more. */
void shell_channel_grant(struct shell_link *link, struct shell_channel *channel);
