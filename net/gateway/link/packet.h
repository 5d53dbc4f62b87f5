/* The only way to read what the guest sent: from the front, with the size checked each time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct packet {
    const uint8_t *bytes;
    size_t size;
};

/* Moves the first `size` bytes to `part`. False, and nothing changes, if there are too few. */
static inline bool packet_split(struct packet *packet, size_t size, struct packet *part)
{
    if (size > packet->size)
        return false;
    *part = (struct packet){packet->bytes, size};
    *packet = (struct packet){packet->bytes + size, packet->size - size};
    return true;
}

/* The same, but copies them. */
static inline bool packet_read(struct packet *packet, void *out, size_t size)
{
    struct packet part;
    if (!packet_split(packet, size, &part))
        return false;
    memcpy(out, part.bytes, size);
    return true;
}

/* Skips what follows a header of `fixed` bytes, whose whole length is `words` 32-bit words. */
static inline bool packet_skip_options(struct packet *packet, size_t fixed, size_t words)
{
    struct packet options;
    return 4 * words >= fixed && packet_split(packet, 4 * words - fixed, &options);
}
