#include "guest/ipc/bytes.h"

#include "guest/mm/page.h"

size_t bytes_fill(struct bytes *queue, struct iter *in, size_t most)
{
    size_t done = 0;
    most = MIN(most, in->left);
    while (done < most) {
        struct byte_block *block = queue->last;
        bool fresh = !block || block->end == BYTE_BLOCK_CAPACITY;
        if (fresh) {
            block = page_alloc();
            *block = (struct byte_block){0};
        }
        size_t count = MIN(most - done, BYTE_BLOCK_CAPACITY - block->end);
        count = iter_take(in, block->data + block->end, count);
        if (!count) {
            if (fresh)
                page_put(block);
            break;
        }
        if (fresh) {
            *(queue->last ? &queue->last->next : &queue->first) = block;
            queue->last = block;
        }
        block->end += (u32)count;
        queue->size += count;
        done += count;
    }
    return done;
}

size_t bytes_peek(const struct bytes *queue, size_t offset, struct iter *out, size_t most)
{
    size_t done = 0;
    for (struct byte_block *block = queue->first; block && done < most; block = block->next) {
        size_t size = block->end - block->start;
        if (offset >= size) {
            offset -= size;
            continue;
        }
        size = MIN(size - offset, most - done);
        size_t count = iter_put(out, block->data + block->start + offset, size);
        done += count;
        if (count < size)
            break;
        offset = 0;
    }
    return done;
}

size_t bytes_drain(struct bytes *queue, struct iter *out, size_t most)
{
    size_t count = bytes_peek(queue, 0, out, most);
    bytes_drop(queue, count);
    return count;
}

void bytes_append(struct bytes *queue, const void *data, size_t size)
{
    struct iter in = iter_of_kernel((void *)data, size);
    bytes_fill(queue, &in, size);
}

size_t bytes_take(struct bytes *queue, void *data, size_t most)
{
    struct iter out = iter_of_kernel(data, most);
    return bytes_drain(queue, &out, most);
}

void bytes_drop(struct bytes *queue, size_t most)
{
    while (most && queue->first) {
        struct byte_block *block = queue->first;
        size_t count = MIN(most, block->end - block->start);
        block->start += (u32)count;
        queue->size -= count;
        most -= count;
        if (block->start == block->end) {
            queue->first = block->next;
            page_put(block);
        }
    }
    if (!queue->first)
        queue->last = NULL;
}
