/* The contents of regular files: reading, writing, sizing, mapping and copying. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "tests/linux/files.h"

CASE(positions_and_append)
{
    int fd = make_file("file", "abcdef");
    char bytes[8] = "";
    CHECK_EQ(read(fd, bytes, 2), 2);
    CHECK_EQ(pread(fd, bytes + 2, 5, 4), 2);
    CHECK_STR(bytes, "abef");
    CHECK_EQ(lseek(dup(fd), 1, SEEK_CUR), 3);
    CHECK_EQ(write(fd, "X", 1), 1);
    CHECK_EQ(lseek(fd, -1, SEEK_END), 5);
    CHECK_FAILS(lseek(fd, -7, SEEK_END), EINVAL);
    CHECK_FAILS(lseek(fd, 0, 99), EINVAL);
    CHECK_FAILS(pread(fd, bytes, 1, -1), EINVAL);

    int appender = CHECK_OK(open("file", O_WRONLY | O_APPEND));
    CHECK_EQ(write(appender, "g", 1), 1);
    CHECK_EQ(pwrite(appender, "h", 1, 0), 1);
    CHECK_EQ(lseek(appender, 0, SEEK_CUR), 7);
    CHECK_STR(text_of("file"), "abcXefgh");
    CHECK_FAILS(read(appender, bytes, 1), EBADF);
    CHECK_FAILS(write(open("file", O_RDONLY), "x", 1), EBADF);
    CHECK_FAILS(read(open(".", O_RDONLY), bytes, 1), EISDIR);
}

CASE(vectors)
{
    int fd = make_file("file", "");
    struct iovec parts[] = {{"ab", 2}, {"", 0}, {"cde", 3}};
    CHECK_EQ(writev(fd, parts, 3), 5);
    CHECK_EQ(pwritev2(fd, parts, 1, 0, RWF_APPEND), 2);
    CHECK_FAILS(pwritev2(fd, parts, 1, 0, 1 << 20), EOPNOTSUPP);
    char first[4] = "", second[9] = "";
    struct iovec room[] = {{first, 3}, {second, 8}};
    CHECK_EQ(preadv(fd, room, 2, 1), 6);
    CHECK_STR(first, "bcd");
    CHECK_STR(second, "eab");
}

CASE(bad_addresses)
{
    char *pages = CHECK_OK(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK_OK(munmap(pages + PAGE, PAGE));
    int fd = make_file("file", "abc");
    CHECK_FAILS(read(fd, pages, 3), EFAULT);
    CHECK_FAILS(write(fd, pages + PAGE, 9), EFAULT);
    CHECK_EQ(status_of("file").st_size, 3);
    CHECK_EQ(write(fd, pages, 2 * PAGE), PAGE);
    CHECK_FAILS(open(pages + PAGE, O_RDONLY), EFAULT);
}

CASE(holes)
{
    const off_t far = 1L << 36;
    int fd = make_file("file", "a");
    CHECK_EQ(pwrite(fd, "z", 1, far), 1);
    CHECK_OK(ftruncate(fd, 2 * far));
    CHECK(status_of("file").st_blocks < 64);
    CHECK_EQ(lseek(fd, 0, SEEK_HOLE), PAGE);
    CHECK_EQ(lseek(fd, PAGE, SEEK_DATA), far);
    CHECK_EQ(lseek(fd, far, SEEK_HOLE), far + PAGE);
    CHECK_FAILS(lseek(fd, far + PAGE, SEEK_DATA), ENXIO);
    CHECK_FAILS(lseek(fd, 2 * far, SEEK_HOLE), ENXIO);
    char bytes[3];
    CHECK_EQ(pread(fd, bytes, 3, far - 1), 3);
    CHECK_EQ(memcmp(bytes, "\0z\0", 3), 0);
}

CASE(allocation)
{
    int fd = make_file("file", "abc");
    CHECK_OK(fallocate(fd, 0, 0, 8 * PAGE));
    CHECK_OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 16 * PAGE));
    CHECK_EQ(status_of("file").st_size, 8 * PAGE);
    CHECK(status_of("file").st_blocks >= 16 * PAGE / 512);
    CHECK_STR(text_of("file"), "abc");
    CHECK_FAILS(fallocate(fd, 0, 0, 0), EINVAL);
    CHECK_FAILS(ftruncate(open("file", O_RDONLY), 0), EINVAL);
    CHECK_FAILS(truncate(".", 0), EISDIR);
}

/* Random edits, through every way in, against a copy in memory. */
CASE(contents_follow_a_model)
{
    enum {
        MOST = 80 * PAGE
    };
    static char model[MOST], seen[MOST + 1];
    int fd = make_file("file", "");
    char *mapped = CHECK_OK(mmap(NULL, MOST, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    long size = 0;
    srandom(1);
    for (int round = 0; round < 400; round++) {
        long start = random() % MOST, count = 1 + random() % (MOST - start) % (5 * PAGE);
        switch (random() % 5) {
        case 0:
            CHECK_OK(ftruncate(fd, size = start));
            memset(model + size, 0, MOST - size);
            break;
        case 1:
            CHECK_OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, count));
            memset(model + start, 0, count);
            break;
        case 2:
            if (start < size)
                mapped[start] = model[start] = (char)round;
            break;
        default:
            CHECK_EQ(pwrite(fd, memset(model + start, round, count), count, start), count);
            size = start + count > size ? start + count : size;
        }
        CHECK_EQ(pread(fd, seen, sizeof seen, 0), size);
        CHECK_EQ(memcmp(seen, model, size), 0);
        CHECK_EQ(memcmp(mapped, model, size), 0);
    }
}

CASE(a_mapping_outlives_its_name_but_not_its_data)
{
    int fd = make_file("file", "abc");
    volatile char *mapped = CHECK_OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
    CHECK_OK(unlink("file"));
    CHECK_EQ(mapped[1], 'b');
    CHECK_OK(ftruncate(fd, 0));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(mapped[1]);
    CHECK_DIES(child, SIGBUS);
}

CASE(file_size_limit)
{
    int fd = make_file("file", "");
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4}));
        signal(SIGXFSZ, SIG_IGN);
        CHECK_EQ(write(fd, "abcdef", 6), 4);
        CHECK_FAILS(write(fd, "g", 1), EFBIG);
        CHECK_FAILS(ftruncate(fd, 5), EFBIG);
        signal(SIGXFSZ, SIG_DFL);
        _exit(write(fd, "g", 1) < 0);
    }
    CHECK_DIES(child, SIGXFSZ);
    CHECK_STR(text_of("file"), "abcd");
}

CASE(copies_between_descriptors)
{
    int from = make_file("from", "0123456789"), to = make_file("to", ""), ends[2];
    off_t offset = 8;
    CHECK_EQ(sendfile(to, from, &offset, 99), 2);
    CHECK_EQ(offset, 10);
    CHECK_EQ(sendfile(to, from, NULL, 2), 2);
    CHECK_EQ(copy_file_range(from, NULL, to, NULL, 3, 0), 3);
    CHECK_OK(pipe(ends));
    CHECK_FAILS(splice(ends[0], NULL, to, NULL, 9, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_EQ(splice(from, NULL, ends[1], NULL, 2, 0), 2);
    CHECK_FAILS(splice(ends[0], &offset, to, NULL, 9, 0), ESPIPE);
    CHECK_EQ(splice(ends[0], NULL, to, NULL, 9, 0), 2);
    CHECK_STR(text_of("to"), "890123456");
    CHECK_FAILS(splice(from, NULL, to, NULL, 1, 0), EINVAL);
    CHECK_FAILS(copy_file_range(from, &(off_t){0}, from, &(off_t){1}, 5, 0), EINVAL);
    CHECK_FAILS(copy_file_range(from, NULL, ends[1], NULL, 1, 0), EINVAL);
}

CASE(sendfile_stops_at_a_full_pipe)
{
    int from = make_file("from", ""), ends[2];
    CHECK_OK(ftruncate(from, 1 << 20));
    CHECK_OK(pipe(ends));
    CHECK_EQ(sendfile(ends[1], from, NULL, 1 << 20), fcntl(ends[1], F_GETPIPE_SZ));
}

CASE(seals)
{
    CHECK_FAILS(fcntl(memfd_create("plain", 0), F_ADD_SEALS, F_SEAL_GROW), EPERM);
    int fd = CHECK_OK(memfd_create("sealed", MFD_ALLOW_SEALING));
    CHECK_STR(target_of(fd_path(fd)), "/memfd:sealed (deleted)");
    CHECK_EQ(write(fd, "abc", 3), 3);
    CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK));
    CHECK_FAILS(write(fd, "d", 1), EPERM);
    CHECK_FAILS(ftruncate(fd, 1), EPERM);
    void *mapped = CHECK_OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    CHECK_FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    CHECK_OK(munmap(mapped, PAGE));
    CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    CHECK_FAILS(pwrite(fd, "x", 1, 0), EPERM);
    CHECK_FAILS(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
    CHECK_EQ(fcntl(fd, F_GET_SEALS), F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_WRITE);
    CHECK_STR(text_of(fd_path(fd)), "abc");
}

/* The guest's kernel copies in another way when the target lies just past the source's offset. */
CASE(reads_are_exact_at_every_small_offset_into_a_page)
{
    static _Alignas(PAGE) unsigned char bytes[2 * PAGE], room[3 * PAGE];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(1 + i % 251);
    int fd = make_file("bytes", "");
    CHECK_EQ(write(fd, bytes, sizeof bytes), sizeof bytes);

    for (size_t offset = 1; offset < 40; offset++) {
        size_t size = PAGE + 3 * offset;
        memset(room, 0, sizeof room);
        CHECK_EQ(pread(fd, room + offset, size, 0), size);
        CHECK_EQ(memcmp(room + offset, bytes, size), 0);
        CHECK_EQ(room[offset - 1] | room[offset + size], 0);
    }
}
