#include "devices/span.h"

#include <assert.h>
#include <string.h>

#include "base/macros.h"

void span_skip(struct span *span, uint64_t size)
{
    assert(size <= span->size);
    span->size -= size;
    while (size > 0 && size >= span->pieces->iov_len) {
        size -= span->pieces->iov_len;
        span->pieces++;
        span->count--;
    }
    if (size > 0) {
        span->pieces->iov_base = (char *)span->pieces->iov_base + size;
        span->pieces->iov_len -= size;
    }
}

void span_truncate(struct span *span, uint64_t size)
{
    assert(size <= span->size);
    while (span->size > size) {
        struct iovec *last = &span->pieces[span->count - 1];
        uint64_t cut = MIN(last->iov_len, span->size - size);
        last->iov_len -= cut;
        span->size -= cut;
        if (last->iov_len == 0)
            span->count--;
    }
}

bool span_take(struct span *span, void *bytes, uint64_t size)
{
    if (size > span->size)
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = MIN(span->pieces->iov_len, size - done);
        memcpy((char *)bytes + done, span->pieces->iov_base, part);
        span_skip(span, part);
    }
    return true;
}

bool span_put(struct span *span, const void *bytes, uint64_t size)
{
    if (size > span->size)
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = MIN(span->pieces->iov_len, size - done);
        memcpy(span->pieces->iov_base, (const char *)bytes + done, part);
        span_skip(span, part);
    }
    return true;
}
