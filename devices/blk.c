/*
 * A request is one chain: a header that the device reads, then the data, then one status byte that
 * the device writes. A chain without header or status ends the guest. Any other bad request only
 * gets an error status.
 *
 * The header is copied before it is looked at. is_allowed is the only check between the guest's
 * sector number and a host file.
 *
 * Numbers in comments are sections of virtio 1.2.
 */
#include "devices/blk.h"

#include "guest/abi/machine.h"

struct blk {
    struct virtio virtio;
    struct blk_store store;
};

/* The host's failure is not the guest's to handle, so it ends the task. */
static uint8_t store_failed(struct virtio *device, const struct error *error)
{
    if (device->path)
        outcome_explain(device->outcome, OUTCOME_FAILED, "%s: %s", device->path, error->text);
    else
        outcome_explain(device->outcome, OUTCOME_FAILED, "%s", error->text);
    return VIRTIO_BLK_S_IOERR;
}

static bool is_allowed(const struct virtio *device, uint64_t sector, uint64_t size)
{
    /* Descriptors may overlap, so a small guest could otherwise ask for gigabytes at once. */
    if (size % BLK_SECTOR != 0 || size > MACHINE_DISK_REQUEST_MAX)
        return false;

    /* In sectors, and by subtraction, so that nothing can overflow. */
    uint64_t capacity = device->size / BLK_SECTOR;
    return sector <= capacity && size / BLK_SECTOR <= capacity - sector;
}

static bool move_piece(const struct blk_store *store, const struct iovec *piece, uint64_t offset,
                       bool writing, struct error *error)
{
    if (writing)
        return store->write(store->context, piece->iov_base, piece->iov_len, offset, error);
    return store->read(store->context, piece->iov_base, piece->iov_len, offset, error);
}

static uint8_t flush(struct virtio *device)
{
    const struct blk_store *store = blk_store_of(device);
    if (!store->flush)
        return VIRTIO_BLK_S_OK;

    struct error error;
    if (!store->flush(store->context, &error))
        return store_failed(device, &error);
    return VIRTIO_BLK_S_OK;
}

static uint8_t transfer(struct virtio *device, uint64_t sector, struct virtq_chain *chain,
                        bool writing)
{
    const struct blk_store *store = blk_store_of(device);
    const struct span *data = writing ? &chain->readable : &chain->writable;
    bool all_one_way = data->size == chain->readable.size + chain->writable.size;
    /* Guard: header-copy */
    if (!all_one_way || !is_allowed(device, sector, data->size))
        return VIRTIO_BLK_S_IOERR;
    if (writing && !store->write)
        return VIRTIO_BLK_S_IOERR;

    for (int i = 0; i < data->count; i++) {
        struct error error;
        if (!move_piece(store, &data->pieces[i], sector * BLK_SECTOR + chain->moved, writing,
                        &error))
            return store_failed(device, &error);
        chain->moved += data->pieces[i].iov_len;
    }

    chain->written = chain->writable.size;
    device->outcome->disk_read_bytes += chain->writable.size;
    device->outcome->disk_written_bytes += chain->readable.size;

    /* 5.2.6.2: a driver that has declined to send flushes counts on each write being stable. */
    if (writing && !(device->registers.driver_features & VIRTIO_FEATURE(VIRTIO_BLK_F_FLUSH)))
        return flush(device);
    return VIRTIO_BLK_S_OK;
}

/* Takes the last byte off a span that is not empty, and returns where it is. */
static uint8_t *take_last_byte(struct span *span)
{
    const struct iovec *last = &span->pieces[span->count - 1];
    uint8_t *byte = (uint8_t *)last->iov_base + last->iov_len - 1;
    span_truncate(span, span->size - 1);
    return byte;
}

static bool serve(struct virtio *device, struct virtq_chain *chain)
{
    struct virtio_blk_outhdr header;
    if (chain->readable.size < sizeof header || chain->writable.size == 0)
        return outcome_crash(device->outcome, "a disk request has no header or no writable status");

    span_take(&chain->readable, &header, sizeof header);
    uint8_t *status = take_last_byte(&chain->writable);

    switch (header.type) {
    case VIRTIO_BLK_T_IN:
    case VIRTIO_BLK_T_OUT:
        *status = transfer(device, header.sector, chain, header.type == VIRTIO_BLK_T_OUT);
        break;
    case VIRTIO_BLK_T_FLUSH:
        *status = flush(device);
        break;
    default:
        *status = VIRTIO_BLK_S_UNSUPP;
        break;
    }

    /* 2.7.8.2: the length counts from the first writable byte, and stops at unfilled data. */
    if (chain->written == chain->writable.size)
        chain->written += sizeof *status;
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
    blk->store = *store;

    struct virtio *device = &blk->virtio;
    device->size = size;
    device->features = VIRTIO_FEATURE(VIRTIO_BLK_F_SIZE_MAX) |
                       VIRTIO_FEATURE(VIRTIO_BLK_F_SEG_MAX) | VIRTIO_FEATURE(VIRTIO_BLK_F_FLUSH);
    if (!store->write)
        device->features |= VIRTIO_FEATURE(VIRTIO_BLK_F_RO);

    /* Together they keep a standard driver under MACHINE_DISK_REQUEST_MAX. */
    device->config.blk.seg_max = MACHINE_DISK_QUEUE_SIZE / 2;
    device->config.blk.size_max = MACHINE_DISK_REQUEST_MAX / device->config.blk.seg_max;
    return device;
}

const struct blk_store *blk_store_of(const struct virtio *device)
{
    if (device->kind != &blk_kind)
        return NULL;
    return &((const struct blk *)device)->store;
}
