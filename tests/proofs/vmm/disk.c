/*
 * The files behind disks. blk.request shows what a store is asked, and this what it then does.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Bound: BUS_DEVICES_MAX = 1
 * Bound: MACHINE_CPUS_MAX = 1
 * Unwind: 4
 */
#include "tests/proofs/models/error.h"

#include "vmm/disk.c"

static struct virtio device;
static struct blk_store store;
static struct disk_file file;
static struct root_disk root_disk;
static struct bus bus;
static bool is_writable_disk;

struct virtio *blk_new(const char *role, const struct blk_store *given, uint64_t size)
{
    store = *given;
    device.size = size;
    return &device;
}

const struct blk_store *blk_store_of(const struct virtio *asked)
{
    return &store;
}

void *xcalloc(size_t count, size_t size)
{
    REQUIRE(count == 1 && (size == sizeof file || size == sizeof root_disk));
    return size == sizeof file ? (void *)&file : &root_disk;
}

int strcmp(const char *a, const char *b)
{
    return ANY(int);
}

void *memset(void *bytes, int value, size_t size)
{
    REQUIRE(is_writable(bytes, size));
    return bytes;
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_writable(to, size) && is_readable(from, size));
    return to;
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    REQUIRE(offset >= 0 && is_writable(bytes, size));
    return any_transfer(size);
}

bool pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset)
{
    CLAIM(is_writable_disk, "a read-only disk is never written");
    CLAIM(is_readable(bytes, size) && offset + size <= device.size, "a write stays in the disk");
    return any_status() == 0;
}

int fdatasync(int fd)
{
    return any_status();
}

struct image_root *image_root_new(const struct image *image)
{
    return any_bytes(1);
}

bool image_root_read(struct image_root *root, void *out, size_t size, uint64_t offset,
                     struct error *error)
{
    REQUIRE(is_writable(out, size));
    if (bus.started != FIRST_CPU)
        CLAIM(out == root_disk.private && size <= sizeof root_disk.private,
              "while another vCPU may run, the root is checked outside the guest's memory");
    return any_bool();
}

static bool before_write(void *context, uint64_t offset, size_t size, struct error *error)
{
    return any_bool();
}

/*
 * Whatever is asked of the root or of a disk that was made read-only, nothing is written.
 *
 * Without: `if (disk->bus->started != FIRST_CPU)`
 * Mutant: `if (writable)` -> `if (1)`
 * Mutant: `memset(out + done, 0, size - done)` -> `memset(out + done, 0, size)`
 * Slow: it takes over two seconds
 */
void prove_stores(void)
{
    struct image image = ANY(struct image);
    if (any_bool()) {
        bus.started = ANY(uint64_t);
        disk_new_root(&image, &bus);
    } else {
        is_writable_disk = any_bool();
        disk_new_file(MACHINE_ROLE_DISK, ANY(int), ANY(uint64_t), is_writable_disk);
    }
    CLAIM((disk_writable_file(&device) != NULL) == is_writable_disk, "only such a disk has a file");
    file.before_write = any_bool() ? before_write : NULL;

    size_t size = any_up_to(512 * KIB - 1);
    uint64_t offset = any_up_to(COUNT_MAX - 1);
    ASSUME(offset + size <= device.size);
    struct error error;
    if (any_bool())
        store.read(store.context, any_bytes(size), size, offset, &error);
    else if (store.write && any_bool())
        store.write(store.context, any_bytes(size), size, offset, &error);
    else if (store.flush)
        store.flush(store.context, &error);
}
