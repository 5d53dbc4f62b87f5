#include "devices/blk.h"

#include <linux/virtio_ids.h>

#include "base/alloc.h"
#include "guest/abi/machine.h"

struct blk {
    struct virtio virtio;
    struct blk_store store;
};

static uint8_t store_failed(struct virtio *device, const struct error *error)
{
    if (device->path)
        outcome_explain(device->outcome, OUTCOME_FAILED, "%s: %s", device->path, error->text);
    else
        outcome_explain(device->outcome, OUTCOME_FAILED, "%s", error->text);
    return VIRTIO_BLK_S_IOERR;
}

static uint8_t transfer(struct blk *blk, uint64_t sector, const struct span *data, bool writing)
{
    struct virtio *device = &blk->virtio;
    const struct blk_store *store = &blk->store;
    uint64_t capacity = device->size / BLK_SECTOR;
    if (data->size % BLK_SECTOR || data->size > MACHINE_DISK_REQUEST_MAX || sector > capacity ||
        data->size / BLK_SECTOR > capacity - sector || (writing && !store->write))
        return VIRTIO_BLK_S_IOERR;

    uint64_t offset = sector * BLK_SECTOR;
    for (const struct iovec *piece = data->pieces; piece < data->pieces + data->count; piece++) {
        struct error error;
        bool moved =
            writing ? store->write(store->context, piece->iov_base, piece->iov_len, offset, &error)
                    : store->read(store->context, piece->iov_base, piece->iov_len, offset, &error);
        if (!moved)
            return store_failed(device, &error);
        offset += piece->iov_len;
    }
    *(writing ? &device->outcome->disk_written_bytes : &device->outcome->disk_read_bytes) +=
        data->size;
    virtio_charge(device, data->size);
    return VIRTIO_BLK_S_OK;
}

static uint8_t perform(struct blk *blk, const struct virtio_blk_outhdr *header,
                       const struct virtq_chain *chain)
{
    struct error error;
    switch (header->type) {
    case VIRTIO_BLK_T_IN:
        return chain->readable.size > 0 ? VIRTIO_BLK_S_IOERR
                                        : transfer(blk, header->sector, &chain->writable, false);
    case VIRTIO_BLK_T_OUT:
        return chain->writable.size > 0 ? VIRTIO_BLK_S_IOERR
                                        : transfer(blk, header->sector, &chain->readable, true);
    case VIRTIO_BLK_T_FLUSH:
        return !blk->store.flush || blk->store.flush(blk->store.context, &error)
                   ? VIRTIO_BLK_S_OK
                   : store_failed(&blk->virtio, &error);
    default:
        return VIRTIO_BLK_S_UNSUPP;
    }
}

static bool serve(struct virtio *device, unsigned queue, struct virtq_chain *chain)
{
    struct virtio_blk_outhdr header;
    struct span *writable = &chain->writable;
    if (!span_take(&chain->readable, &header, sizeof header) || writable->size == 0)
        return outcome_crash(device->outcome, "a disk request has no header or no writable status");
    const struct iovec *last = &writable->pieces[writable->count - 1];
    uint8_t *status_byte = (uint8_t *)last->iov_base + last->iov_len - 1;
    span_truncate(writable, writable->size - 1);

    uint8_t status = perform((struct blk *)device, &header, chain);
    *status_byte = status;
    bool filled = header.type == VIRTIO_BLK_T_IN && status == VIRTIO_BLK_S_OK;
    virtq_finish(&device->queues[queue], (filled ? writable->size : 0) + sizeof status);
    return true;
}

static void read_config(const struct virtio *device, union virtio_config *config)
{
    config->blk.capacity = virtio_shown_size(device) / BLK_SECTOR;
    /* Together they keep a standard driver under MACHINE_DISK_REQUEST_MAX. */
    config->blk.seg_max = MACHINE_DISK_QUEUE_SIZE / 2;
    config->blk.size_max = MACHINE_DISK_REQUEST_MAX / config->blk.seg_max;
}

static const struct virtio_kind blk_kind = {
    .id = VIRTIO_ID_BLOCK,
    .queue_count = 1,
    .queue_size = MACHINE_DISK_QUEUE_SIZE,
    .config_size = offsetof(struct virtio_blk_config, geometry),
    .read_config = read_config,
    .serve = serve,
};

struct virtio *blk_new(const char *role, const struct blk_store *store, uint64_t size)
{
    struct blk *blk = xcalloc(1, sizeof *blk);
    blk->virtio.kind = &blk_kind;
    blk->virtio.features = 1ULL << VIRTIO_BLK_F_SIZE_MAX | 1ULL << VIRTIO_BLK_F_SEG_MAX |
                           1ULL << (store->write ? VIRTIO_BLK_F_FLUSH : VIRTIO_BLK_F_RO);
    blk->virtio.role = role;
    blk->virtio.size = size;
    blk->virtio.fds[0] = -1;
    blk->store = *store;
    return &blk->virtio;
}

const struct blk_store *blk_store_of(const struct virtio *device)
{
    return device->kind == &blk_kind ? &((const struct blk *)device)->store : NULL;
}
