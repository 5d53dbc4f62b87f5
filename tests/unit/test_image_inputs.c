/* What a build or a volume takes from strangers: names, ELF files, and files that change. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/abi/erofs.h"
#include "image/build/elf.h"
#include "image/build/host.h"
#include "image/erofs_writer.h"
#include "tests/unit/unit.h"

static struct error error;

START_TEST(a_tree_refuses_bad_entries)
{
    struct tree tree;
    tree_init(&tree);
    char name[EROFS_TARGET_MAX + 2] = "";
    memset(name, 'n', EROFS_TARGET_MAX + 1);
    const char *longest = name + sizeof name - 1 - EROFS_NAME_MAX;
    struct tree_node *file = tree_add(&tree, tree.root, longest, S_IFREG, NULL, &error);
    ck_assert_ptr_nonnull(file);
    const char *const names[] = {"", ".", "..", "a/b", longest - 1, longest};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        ck_assert_ptr_null(tree_add(&tree, tree.root, names[i], S_IFDIR, NULL, &error));
        ck_assert(!tree_link(&tree, tree.root, names[i], file, &error));
    }
    ck_assert_ptr_null(tree_add(&tree, file, "a", S_IFREG, NULL, &error));
    ck_assert_ptr_null(tree_add(&tree, tree.root, "a", S_IFIFO, NULL, &error));
    ck_assert_ptr_null(tree_add(&tree, tree.root, "a", S_IFLNK, "", &error));
    ck_assert_ptr_null(tree_add(&tree, tree.root, "a", S_IFLNK, name, &error));
    ck_assert(!tree_link(&tree, tree.root, "a", tree.root, &error));
    tree.entry_count = TREE_ENTRIES_MAX;
    ck_assert_ptr_null(tree_add(&tree, tree.root, "a", S_IFREG, NULL, &error));
    tree_free(&tree);
}

START_TEST(a_files_data_must_come_together)
{
    struct tree tree;
    tree_init(&tree);
    struct erofs_writer writer = {.fd = memfd_create("erofs", 0)};
    struct tree_node *a = tree_add(&tree, tree.root, "a", S_IFREG, NULL, &error);
    struct tree_node *b = tree_add(&tree, tree.root, "b", S_IFREG, NULL, &error);
    ck_assert(erofs_append(&writer, b, NULL, 5000, &error));
    ck_assert(erofs_append(&writer, b, "end", 3, &error));
    ck_assert(erofs_append(&writer, a, "a", 1, &error));
    ck_assert(!erofs_append(&writer, b, "more", 4, &error));
    ck_assert(!erofs_append(&writer, tree.root, "x", 1, &error));
    ck_assert(erofs_finish(&writer, &tree, &error));

    char bytes[4];
    ck_assert(pread_exactly(writer.fd, bytes, 4, b->first_block * EROFS_BLOCK_SIZE + 4999));
    ck_assert_mem_eq(bytes, "\0end", 4);
    ck_assert_uint_eq(a->first_block, b->first_block + 2);
    ck_assert_uint_eq(b->hole_count, 1);
    ck_assert_uint_eq(writer.size, 6 * EROFS_BLOCK_SIZE);
    tree_free(&tree);
}

struct sample {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    Elf64_Dyn dynamic[4];
    char strings[32];
};

static struct sample sample_program(void)
{
    const uint64_t base = 0x400000, strings = offsetof(struct sample, strings);
    return (struct sample){
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_phoff = offsetof(struct sample, segments),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 3},
        .segments = {{.p_type = PT_INTERP, .p_offset = strings, .p_filesz = 4},
                     {.p_type = PT_LOAD, .p_vaddr = base, .p_filesz = sizeof(struct sample)},
                     {.p_type = PT_DYNAMIC,
                      .p_offset = offsetof(struct sample, dynamic),
                      .p_filesz = 4 * sizeof(Elf64_Dyn)}},
        .dynamic = {{DT_NEEDED, {4}}, {DT_RUNPATH, {12}}, {DT_STRTAB, {base + strings}}},
        .strings = "/ld\0liba.so\0$ORIGIN",
    };
}

static struct elf parse(struct pool *pool, const struct sample *sample, size_t size)
{
    struct extent file = {memfd_create("elf", 0), 100, size};
    ck_assert(pwrite_all(file.fd, sample, sizeof *sample, file.offset));
    struct elf elf = elf_parse(pool, &file);
    close(file.fd);
    return elf;
}

START_TEST(elf_files_are_parsed_within_their_bounds)
{
    struct pool pool = {0};
    struct sample sample = sample_program();
    struct elf elf = parse(&pool, &sample, sizeof sample);
    ck_assert_str_eq(elf.interpreter, "/ld");
    ck_assert_uint_eq(elf.needed_count, 1);
    ck_assert_str_eq(elf.needed[0], "liba.so");
    ck_assert_str_eq(elf.runpath, "$ORIGIN");
    for (size_t size = SELFMAG; size < offsetof(struct sample, strings) + 20; size++)
        ck_assert_int_eq(parse(&pool, &sample, size).kind, ELF_DAMAGED);
    sample.header.e_machine = EM_AARCH64;
    ck_assert_str_eq(parse(&pool, &sample, sizeof sample).architecture, "arm64");

    unsigned seed = 1;
    for (int round = 0; round < 3000; round++) {
        sample = sample_program();
        for (int i = 0; i < 3; i++)
            ((char *)&sample)[(size_t)rand_r(&seed) % sizeof sample] = (char)rand_r(&seed);
        elf = parse(&pool, &sample, sizeof sample);
        for (size_t i = 0; i < elf.needed_count; i++)
            ck_assert_uint_lt(strlen(elf.needed[i]), sizeof sample);
    }
    pool_free(&pool);
}

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    ck_assert(write_all(fd, text, strlen(text)));
    close(fd);
}

static bool still_fresh(const struct host *host)
{
    struct buffer stamps = {0};
    uint64_t count = host_write_stamps(host, &stamps);
    bool fresh = stamps_hold(stamps.data, stamps.size, count);
    ck_assert(!stamps_hold(stamps.data, stamps.size - 1, count));
    ck_assert(!stamps_hold(stamps.data, stamps.size, count + 1));
    buffer_free(&stamps);
    return fresh;
}

/* Each change comes between the look at a file and the reading of it, with no pause before it. */
START_TEST(a_file_that_changes_after_the_look_is_not_read)
{
    char folder[] = "/tmp/cordon-test-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0 && mkdir("in", 0700) == 0);
    struct pool pool = {0};
    struct host host = {.pool = &pool};
    const char *allowed = pool_keep(&pool, realpath("in", NULL));
    list_add(&host.allowed, allowed);
    write_file("in/file", "old");
    const struct host_file *file = host_resolve(&host, path_join(&pool, allowed, "file"), NULL);
    uint64_t changed =
        (uint64_t)file->stamp.ctime.tv_sec * NS_PER_SECOND + (uint64_t)file->stamp.ctime.tv_nsec;
    ck_assert(host.unsettled || clock_ns(CLOCK_REALTIME) - changed >= 20 * NS_PER_MS);
    int fd = host_open(&host, file, &error);
    ck_assert(fd >= 0 && host_check_unchanged(file, fd, &error) && still_fresh(&host));

    if (_i == 0)
        write_file("in/file", "new");
    else /* the very same file, but now outside what is allowed */
        ck_assert(rename("in", "out") == 0 && symlink("out", "in") == 0);
    ck_assert_int_lt(host_open(&host, file, &error), 0);
    ck_assert(_i == 1 || !host_check_unchanged(file, fd, &error));
    ck_assert(!still_fresh(&host));

    ck_assert(unlink("in/file") == 0 && remove("in") == 0 && (_i == 0 || rmdir("out") == 0));
    ck_assert_int_eq(rmdir(folder), 0);
    host_free(&host);
    pool_free(&pool);
}

START_TEST(only_whole_folder_names_are_allowed)
{
    struct host host = {0};
    list_add(&host.allowed, "/home/a");
    ck_assert(host_allows(&host, "/home/a") && host_allows(&host, "/home/a/b"));
    ck_assert(host_allows(&host, "/usr/bin/env"));
    static const char *const outside[] = {"/", "/home", "/home/ab", "/usr2/x", "/etc/passwd"};
    for (size_t i = 0; i < ARRAY_COUNT(outside); i++)
        ck_assert(!host_allows(&host, outside[i]));
    list_free(&host.allowed);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_tree_refuses_bad_entries);
    tcase_add_test(tests, a_files_data_must_come_together);
    tcase_add_test(tests, elf_files_are_parsed_within_their_bounds);
    tcase_add_loop_test(tests, a_file_that_changes_after_the_look_is_not_read, 0, 2);
    tcase_add_test(tests, only_whole_folder_names_are_allowed);
}
