/* virtio-blk (virtio 1.2 §5.2). The host finishes a request during the exit that announces it. */
#include <linux/virtio_blk.h>

#include "guest/drivers/virtio.h"

#define SECTOR_SIZE 512

struct request {
    struct virtio_blk_outhdr header;
    u8 status;
    struct segment segments[MACHINE_DISK_QUEUE_SIZE];
    size_t count, bytes;
};

static void begin(struct request *request, u32 type, u64 offset)
{
    request->header = (struct virtio_blk_outhdr){.type = type, .sector = offset / SECTOR_SIZE};
    request->status = VIRTIO_BLK_S_IOERR;
    request->segments[0] = (struct segment){&request->header, sizeof request->header, false};
    request->count = 1;
    request->bytes = 0;
}

static int submit(struct virtio_device *disk, struct request *request)
{
    struct virtq *queue = &disk->queues[0];
    request->segments[request->count++] = (struct segment){&request->status, 1, true};
    virtq_add(queue, request->segments, request->count, request);
    virtq_notify(queue);
    if (virtq_take(queue, NULL) != request)
        panic("the %s disk left a request unfinished", disk->role);
    return request->status == VIRTIO_BLK_S_OK ? 0 : -EIO;
}

/* Returns how many of the bytes fit. */
static size_t extend(struct request *request, char *bytes, size_t size)
{
    struct segment *last = &request->segments[request->count - 1];
    size = MIN(size, MACHINE_DISK_REQUEST_MAX - request->bytes);
    if (request->bytes && (char *)last->bytes + last->size == bytes)
        last->size += size;
    else if (size && request->count < ARRAY_COUNT(request->segments) - 1)
        request->segments[request->count++] =
            (struct segment){bytes, size, request->header.type == VIRTIO_BLK_T_IN};
    else
        return 0;
    request->bytes += size;
    return size;
}

static int transfer(struct virtio_device *disk, u32 type, u64 offset,
                    const struct segment *segments, size_t count)
{
    struct request request;
    begin(&request, type, offset);
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < segments[i].size;) {
            size_t taken =
                extend(&request, (char *)segments[i].bytes + done, segments[i].size - done);
            done += taken;
            offset += taken;
            if (taken)
                continue;
            if (submit(disk, &request))
                return -EIO;
            begin(&request, type, offset);
        }
    }
    return request.bytes ? submit(disk, &request) : 0;
}

int disk_read(struct virtio_device *disk, u64 offset, const struct segment *segments, size_t count)
{
    return transfer(disk, VIRTIO_BLK_T_IN, offset, segments, count);
}

int disk_write(struct virtio_device *disk, u64 offset, const struct segment *segments, size_t count)
{
    return transfer(disk, VIRTIO_BLK_T_OUT, offset, segments, count);
}

int disk_flush(struct virtio_device *disk)
{
    struct request request;
    begin(&request, VIRTIO_BLK_T_FLUSH, 0);
    return submit(disk, &request);
}
