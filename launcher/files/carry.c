#include "launcher/files/carry.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"

#define PIECE_SIZE (256 * KIB)

bool copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size)
{
    CLEANUP(free_text) char *piece = xcalloc(1, PIECE_SIZE);
    for (uint64_t done = 0; done < size; done += PIECE_SIZE) {
        size_t piece_size = MIN(size - done, PIECE_SIZE);
        if (!pread_exactly(from, piece, piece_size, from_offset + done))
            return false;
        if (bytes_are_zeros(piece, piece_size))
            continue;
        if (!pwrite_all(to, piece, piece_size, to_offset + done))
            return false;
    }
    return ftruncate(to, (off_t)(to_offset + size)) == 0;
}

bool carry_append(int checkpoint, json_t *places, const char *name, int lower, uint64_t size,
                  struct error *error)
{
    uint64_t offset = (uint64_t)file_status(checkpoint).st_size;
    if (!copy_range(lower, 0, checkpoint, offset, size))
        return fail_errno(error, "cannot copy the files of %s into the checkpoint", name);

    json_t *place = json_object();
    json_set_integer(place, "offset", offset);
    json_set_integer(place, "size", size);
    json_object_set_new(places, name, place);
    return true;
}

bool carry_has(const struct carried *carried, const char *name)
{
    return json_object_get(carried->places, name) != NULL;
}

/* A place that is not within the checkpoint fails to be read. Only the guest parses the bytes. */
bool carry_extract(const struct carried *carried, const char *name, int out, uint64_t *size,
                   struct error *error)
{
    const json_t *place = json_object_get(carried->places, name);
    uint64_t offset = (uint64_t)json_get_integer(place, "offset");
    *size = (uint64_t)json_get_integer(place, "size");

    if (!copy_range(carried->fd, offset, out, 0, *size))
        return fail_errno(error, "cannot copy its files out of the checkpoint");
    return true;
}
