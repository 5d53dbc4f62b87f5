/*
 * The console, for any buffer in up to two readable and two writable pieces, on any kind of stream.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Unwind: 3
 */
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/device.h"
#include "tests/proofs/models/libc.h"
#include "tests/proofs/models/signals.h"
#include "tests/proofs/models/span.h"

#include "devices/console.c"

static struct console console;
static struct buffer transcript;
static uint64_t bytes_written;

ssize_t preadv2(int fd, const struct iovec *pieces, int count, off_t offset, int flags)
{
    return any_transfer(checked_size_of(pieces, (size_t)count));
}

ssize_t pwritev2(int fd, const struct iovec *pieces, int count, off_t offset, int flags)
{
    ssize_t size = any_transfer(checked_size_of(pieces, (size_t)count));
    bytes_written += size > 0 ? (uint64_t)size : 0;
    return size;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    bytes_written += size;
    return any_status() == 0;
}

int ppoll(struct pollfd *watches, nfds_t count, const struct timespec *timeout, const sigset_t *set)
{
    REQUIRE(is_writable(watches, count * sizeof *watches));
    return ANY(int);
}

int setitimer(__itimer_which_t which, const struct itimerval *value, struct itimerval *old)
{
    return 0;
}

struct stat file_status(int fd)
{
    return ANY(struct stat);
}

static struct virtio *any_console(void)
{
    device_memory = &console.virtio;
    struct virtio *device = console_new(MACHINE_ROLE_STDIO, ANY(int), ANY(int), ANY(uint64_t));
    put_to_use(device);
    console.input_method = any_up_to(STREAM_GUARDED);
    console.output_method = any_up_to(STREAM_GUARDED);
    console.moved[VIRTIO_RECEIVE] = any_up_to(COUNT_MAX);
    console.moved[VIRTIO_TRANSMIT] = any_up_to(COUNT_MAX);
    console_leave_uncounted(device, ANY(uint64_t));
    console_resize(device, ANY(struct console_size));

    transcript = any_buffer(CONSOLE_TRANSCRIPT_MAX + 1);
    console_record(device, any_bool() ? &transcript : NULL);
    return device;
}

/*
 * Input goes only into the chain, and no more is reported than fits there.
 *
 * Mutant: `if (size >= 0) {` -> `if (1) {`
 */
void prove_receive(void)
{
    struct virtio *device = any_console();
    struct virtq_chain chain = any_chain(UINT32_MAX);
    uint64_t room = chain.writable.size, before = console_bytes_moved(device, VIRTIO_RECEIVE);

    device->kind->serve[VIRTIO_RECEIVE](device, &chain);

    CLAIM(chain.written <= room, "it claims to have written no more than there was room for");
    CLAIM(console.moved[VIRTIO_RECEIVE] >= before, "the count of bytes only grows");
}

/* All that the rest of the file relies on in move(): it moves a part of the span. */
ssize_t contract_move(int fd, enum stream_method *method, const struct span *span, short direction)
{
    *method = any_between(STREAM_FILE, STREAM_GUARDED);
    static bool was_called;
    if (was_called)
        return any_failure();
    was_called = true;

    ssize_t size = any_transfer(span->size);
    bytes_written += size > 0 ? (uint64_t)size : 0;
    return size;
}

/*
 * Whichever way a stream is written, it is given only the span, and at most all of that moves.
 *
 * Mutant: `pwritev2(fd, span->pieces, span->count,` -> `pwritev2(fd, span->pieces, 2,`
 */
void prove_move(void)
{
    struct span span = any_span_in(readable_pieces, UINT32_MAX);
    enum stream_method method = any_up_to(STREAM_GUARDED);

    ssize_t size = move(ANY(int), &method, &span, POLLOUT);

    CLAIM(size >= -1 && size <= (ssize_t)span.size, "at most the span has moved");
}

/*
 * One write, of any part of a span of up to 510 bytes, passes over just that part and counts it.
 * The next write fails here, since it would only repeat this step.
 *
 * Contract: move
 * Unwind: write_what_fits.0:2
 * Mutant: `MIN(size, CONSOLE_TRANSCRIPT_MAX + 1 - transcript->size)` -> `size`
 */
void prove_writing(void)
{
    struct virtio *device = any_console();
    struct virtq_chain chain = {.readable = any_span_in(readable_pieces, 255)};
    uint64_t size = chain.readable.size;
    device->registers.progress = (uint32_t)any_up_to(UINT32_MAX - 510);

    write_what_fits(&console, &chain);

    CLAIM(bytes_written <= size && chain.moved == bytes_written, "it writes at most the span");
    CLAIM(transcript.size <= CONSOLE_TRANSCRIPT_MAX + 1, "the transcript keeps to its limit");
}

bool contract_write_what_fits(struct console *writer, struct virtq_chain *chain)
{
    CLAIM(chain->readable.size <= output_room(writer), "no more is written than the limit allows");
    CLAIM(writer->virtio.registers.progress + chain->readable.size <= UINT32_MAX,
          "the count of its progress cannot overflow");
    return any_bool();
}

/*
 * Output stops at the limit, even if the chain has changed since a part of it was written.
 *
 * Contract: write_what_fits
 * Without: `span_truncate(rest, output_room(console));`
 * Slow: it takes over two seconds
 */
void prove_transmit(void)
{
    struct virtio *device = any_console();
    struct virtq_chain chain = any_chain(UINT32_MAX);

    device->kind->serve[VIRTIO_TRANSMIT](device, &chain);

    PROBE("it returns");
}

/*
 * What a warm start repeats stops at the limit too.
 *
 * Mutant: `MIN(transcript->size, output_room(console))` -> `transcript->size`
 */
void prove_repeat(void)
{
    struct virtio *device = any_console();
    uint64_t room = output_room(&console);

    console_repeat(device, &transcript);

    CLAIM(bytes_written <= room, "no more is repeated than the limit has room for");
}
