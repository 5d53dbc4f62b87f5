#include "devices/blk.h"

#include "guest/abi/machine.h"

struct blk {
    struct virtio virtio;
    struct blk_store store;
};

static uint8_t store_failed(struct virtio *device, const struct error *error)
{
    outcome_explain(device->outcome, OUTCOME_FAILED, "%s%s%s", device->path ?: "",
                    device->path ? ": " : "", error->text);
    return VIRTIO_BLK_S_IOERR;
}

static uint8_t transfer(struct virtio *device, uint64_t sector, struct virtq_chain *chain,
                        bool writing)
{
    const struct blk_store *store = blk_store_of(device);
    const struct span *data = writing ? &chain->readable : &chain->writable;
    uint64_t capacity = device->size / BLK_SECTOR;
    bool one_way = data->size == chain->readable.size + chain->writable.size;
    if (!one_way || data->size % BLK_SECTOR || data->size > MACHINE_DISK_REQUEST_MAX ||
        sector > capacity || data->size / BLK_SECTOR > capacity - sector ||
        (writing && !store->write))
        return VIRTIO_BLK_S_IOERR;

    for (const struct iovec *piece = data->pieces; piece < data->pieces + data->count; piece++) {
        struct error error;
        uint64_t offset = sector * BLK_SECTOR + chain->moved;
        if (writing ? !store->write(store->context, piece->iov_base, piece->iov_len, offset, &error)
                    : !store->read(store->context, piece->iov_base, piece->iov_len, offset, &error))
            return store_failed(device, &error);
        chain->moved += piece->iov_len;
    }
    *(writing ? &device->outcome->disk_written_bytes : &device->outcome->disk_read_bytes) +=
        data->size;
    chain->written += chain->writable.size;
    return VIRTIO_BLK_S_OK;
}

static bool serve(struct virtio *device, struct virtq_chain *chain)
{
    const struct blk_store *store = blk_store_of(device);
    struct virtio_blk_outhdr header;
    struct error error;
    struct span *writable = &chain->writable;
    if (!span_take(&chain->readable, &header, sizeof header) || writable->size == 0)
        return outcome_crash(device->outcome, "a disk request has no header or no writable status");
    const struct iovec *last = &writable->pieces[writable->count - 1];
    uint8_t *status = (uint8_t *)last->iov_base + last->iov_len - 1;
    span_truncate(writable, writable->size - 1);
    chain->written = sizeof *status;

    if (header.type == VIRTIO_BLK_T_IN || header.type == VIRTIO_BLK_T_OUT)
        *status = transfer(device, header.sector, chain, header.type == VIRTIO_BLK_T_OUT);
    else if (header.type != VIRTIO_BLK_T_FLUSH)
        *status = VIRTIO_BLK_S_UNSUPP;
    else if (store->flush && !store->flush(store->context, &error))
        *status = store_failed(device, &error);
    else
        *status = VIRTIO_BLK_S_OK;
    return true;
}

static const struct virtio_kind blk_kind = {
    .id = VIRTIO_ID_BLOCK,
    .queue_count = 1,
    .queue_size = MACHINE_DISK_QUEUE_SIZE,
    .config_size = offsetof(struct virtio_blk_config, geometry),
    .meter = METER_DISK,
    .serve = {serve},
};

struct virtio *blk_new(const char *role, const struct blk_store *store, uint64_t size)
{
    struct blk *blk = virtio_new(sizeof *blk, &blk_kind, role, -1, -1);
    blk->virtio.features = 1ULL << VIRTIO_BLK_F_SIZE_MAX | 1ULL << VIRTIO_BLK_F_SEG_MAX |
                           1ULL << (store->write ? VIRTIO_BLK_F_FLUSH : VIRTIO_BLK_F_RO);
    blk->virtio.size = size;
    /* Together they keep a standard driver under MACHINE_DISK_REQUEST_MAX. */
    blk->virtio.config.blk.seg_max = MACHINE_DISK_QUEUE_SIZE / 2;
    blk->virtio.config.blk.size_max = MACHINE_DISK_REQUEST_MAX / blk->virtio.config.blk.seg_max;
    blk->store = *store;
    return &blk->virtio;
}

const struct blk_store *blk_store_of(const struct virtio *device)
{
    return device->kind == &blk_kind ? &((const struct blk *)device)->store : NULL;
}
