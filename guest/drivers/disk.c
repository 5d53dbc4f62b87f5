/* virtio-blk (virtio 1.2 §5.2). The host finishes requests during the exit that announces them. */
#include "guest/drivers/disk.h"

#define SECTOR_SIZE 512

static void offer(struct virtq *queue, struct disk_request *request)
{
    struct segment segments[3] = {{&request->header, sizeof request->header, false}};
    size_t count = 1;
    if (request->size)
        segments[count++] = (struct segment){request->bytes, request->size,
                                             request->header.type == VIRTIO_BLK_T_IN};
    segments[count++] = (struct segment){&request->status, 1, true};
    virtq_add(queue, segments, count, request);
}

static void submit(struct disk_batch *batch)
{
    struct virtq *queue = &batch->disk->queues[0];
    for (size_t i = 0; i < batch->count; i++)
        offer(queue, &batch->requests[i]);
    virtq_notify(queue);
    for (; batch->count; batch->count--) {
        const struct disk_request *request = virtq_take(queue, NULL);
        if (!request)
            panic("the %s disk left a request unfinished", batch->disk->role);
        if (request->status != VIRTIO_BLK_S_OK)
            batch->error = -EIO;
    }
}

void disk_batch_begin(struct disk_batch *batch, struct virtio_device *disk, bool write)
{
    batch->disk = disk;
    batch->type = write ? VIRTIO_BLK_T_OUT : VIRTIO_BLK_T_IN;
    batch->error = 0;
    batch->count = 0;
}

static bool extend(struct disk_request *request, u64 offset, const char *bytes, size_t size)
{
    bool follows = request->header.sector * SECTOR_SIZE + request->size == offset &&
                   request->bytes + request->size == bytes &&
                   request->size + size <= MACHINE_DISK_REQUEST_MAX;
    if (follows)
        request->size += (u32)size;
    return follows;
}

void disk_batch_add(struct disk_batch *batch, u64 offset, void *bytes, size_t size)
{
    if (batch->count && extend(&batch->requests[batch->count - 1], offset, bytes, size))
        return;
    if (batch->count == DISK_BATCH_MAX)
        submit(batch);
    batch->requests[batch->count++] = (struct disk_request){
        .header = {.type = batch->type, .sector = offset / SECTOR_SIZE},
        .bytes = bytes,
        .size = (u32)size,
        .status = VIRTIO_BLK_S_IOERR,
    };
}

int disk_batch_end(struct disk_batch *batch)
{
    if (batch->count)
        submit(batch);
    return batch->error;
}

static int transfer(struct virtio_device *disk, u32 type, u64 offset, void *bytes, size_t size)
{
    struct disk_batch batch;
    disk_batch_begin(&batch, disk, false);
    batch.type = type;
    disk_batch_add(&batch, offset, bytes, size);
    return disk_batch_end(&batch);
}

int disk_read(struct virtio_device *disk, u64 offset, void *bytes, size_t size)
{
    return transfer(disk, VIRTIO_BLK_T_IN, offset, bytes, size);
}

int disk_write(struct virtio_device *disk, u64 offset, void *bytes, size_t size)
{
    return transfer(disk, VIRTIO_BLK_T_OUT, offset, bytes, size);
}

int disk_flush(struct virtio_device *disk)
{
    return transfer(disk, VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
}
