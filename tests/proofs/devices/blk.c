/*
 * The block device, for any request in up to two readable and two writable pieces, and any disk.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Unwind: 3
 */
#include "tests/proofs/models/device.h"
#include "tests/proofs/models/span.h"

#include "devices/blk.c"

static struct blk blk;

static bool use_range(const void *bytes, size_t size, uint64_t offset)
{
    CLAIM(is_writable(bytes, size), "the store is given only the chain's own memory");
    CLAIM(size <= MACHINE_DISK_REQUEST_MAX, "it is given no more than a request may move");
    CLAIM(offset + size <= blk.virtio.size, "the range lies within the disk");
    return any_bool();
}

static bool read_store(void *context, void *bytes, size_t size, uint64_t offset,
                       struct error *error)
{
    return use_range(bytes, size, offset);
}

static bool write_store(void *context, const void *bytes, size_t size, uint64_t offset,
                        struct error *error)
{
    return use_range(bytes, size, offset);
}

static bool flush_store(void *context, struct error *error)
{
    return any_bool();
}

/*
 * A request stays within its chain and its disk. A store that has no way to write is not asked to.
 *
 * Without: `if (writing && !store->write)`
 * Without: `if (chain->readable.size < sizeof header || chain->writable.size == 0)`
 * Mutant: `size / BLK_SECTOR <= capacity - sector` -> `1`
 * Mutant: `|| size > MACHINE_DISK_REQUEST_MAX` -> ``
 */
void prove_request(void)
{
    struct blk_store store = {
        .read = read_store,
        .write = any_bool() ? write_store : NULL,
        .flush = any_bool() ? flush_store : NULL,
    };
    device_memory = &blk.virtio;
    struct virtio *device = blk_new(MACHINE_ROLE_DISK, &store, ANY(uint64_t));
    put_to_use(device);
    struct virtq_chain chain = any_chain(UINT32_MAX);
    uint64_t room = chain.writable.size;

    device->kind->serve[0](device, &chain);

    CLAIM(chain.written <= room, "it claims to have written no more than there was room for");
}
