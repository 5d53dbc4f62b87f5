/* Export streams that no honest guest sends, against the unpacker. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/abi/erofs.h"
#include "guest/abi/export.h"
#include "launcher/files/folder.h"
#include "launcher/files/helper.h"
#include "launcher/files/unpack.h"
#include "tests/unit/unit.h"

#define QUOTA MIB

static char root[] = "/tmp/cordon-test-XXXXXX";
static struct buffer stream;
static struct unpack_report report;

static void put(struct export_record record, const char *name, const char *payload)
{
    record.name_size = (uint8_t)strlen(name);
    buffer_append(&stream, &record, sizeof record);
    buffer_append_text(&stream, name);
    buffer_append_text(&stream, payload);
}

static void put_folder(const char *name)
{
    put((struct export_record){.type = EXPORT_FOLDER}, name, "");
}

static void put_file(const char *name, uint64_t size)
{
    put((struct export_record){EXPORT_FILE, .mode = 06755, .mtime = 1000, .size = size}, name, "");
}

static void put_data(uint64_t offset, const char *text)
{
    put((struct export_record){EXPORT_DATA, .offset = offset, .size = strlen(text)}, "", text);
}

static void put_symlink(const char *name, const char *target)
{
    put((struct export_record){EXPORT_SYMLINK, .size = strlen(target)}, name, target);
}

static void put_link(const char *name, uint64_t number)
{
    put((struct export_record){EXPORT_LINK, .offset = number}, name, "");
}

static void put_end(void)
{
    put((struct export_record){.type = EXPORT_END}, "", "");
}

static void begin_stream(void)
{
    stream.size = 0;
    buffer_append(&stream, &(struct export_header){EXPORT_MAGIC, EXPORT_VERSION},
                  sizeof(struct export_header));
}

static void set_up(void)
{
    memset(root + sizeof root - 7, 'X', 6);
    ck_assert(mkdtemp(root) && chdir(root) == 0);
    umask(022);
    begin_stream();
}

static void tear_down(void)
{
    ck_assert(chdir("/") == 0 && folder_remove(AT_FDCWD, root));
    buffer_free(&stream);
}

static int open_stream(void)
{
    int fd = memfd_create("stream", 0);
    ck_assert(pwrite_all(fd, stream.data, stream.size, 0));
    return fd;
}

static uint32_t unpack_as_volume(uint64_t quota)
{
    int input = open_stream(), file = memfd_create("volume", 0);
    report = (struct unpack_report){0};
    unpack_volume(&(struct export_source){input, quota, NULL}, -1, file, &report);
    close(input);
    close(file);
    return report.result;
}

/* Unpacks into "out". A volume must get the same verdict, and nothing may appear beside "out". */
static uint32_t unpack(void)
{
    uint32_t as_volume = unpack_as_volume(QUOTA);
    ck_assert(folder_remove(AT_FDCWD, "out") && mkdir("out", 0700) == 0);
    int input = open_stream(), folder = folder_open(AT_FDCWD, "out");
    report = (struct unpack_report){0};
    unpack_output(&(struct export_source){input, QUOTA, NULL}, folder, &report);
    close_range((unsigned)input, ~0U, 0); /* the helper leaves that to its exit */
    ck_assert_msg(report.result == as_volume, "%s", report.error.text);

    struct listing listing;
    ck_assert(folder_list(AT_FDCWD, &listing) && listing.count == 1);
    listing_free(&listing);
    return report.result;
}

static void expect_refusal(uint32_t result, const char *cause)
{
    put_end();
    ck_assert_uint_eq(unpack(), result);
    ck_assert_msg(strstr(report.error.text, cause), "%s, not %s", report.error.text, cause);
    begin_stream();
}

/* Ends the stream with one more file in the root, which must arrive. */
static void expect_loss(const char *cause)
{
    put_file("last", 1);
    put_data(0, "x");
    put_end();
    ck_assert_uint_eq(unpack(), EXPORT_WHOLE);
    ck_assert_uint_gt(report.lost, 0);
    ck_assert_msg(strstr(report.first_loss.text, cause), "%s", report.first_loss.text);
    ck_assert_int_eq(access("out/last", F_OK), 0);
    begin_stream();
}

static void put_sample(void)
{
    put_folder("d");
    put_file("f", 10);
    put_data(1, "ab");
    put_data(5, "c");
    put_symlink("up", "../l");
    put_end();
    put_link("l", 0);
    put_symlink("s", "d/f");
    put_end();
}

START_TEST(a_tree_arrives_without_setuid_bits)
{
    put_sample();
    ck_assert_uint_eq(unpack(), EXPORT_WHOLE);
    ck_assert(report.entries == 5 && report.bytes == 17 && !report.left_out);
    struct stat status;
    char bytes[10];
    int fd = open("out/d/up", O_RDONLY);
    ck_assert(fstat(fd, &status) == 0 && read_exactly(fd, bytes, sizeof bytes));
    ck_assert_mem_eq(bytes, "\0ab\0\0c\0\0\0\0", sizeof bytes);
    ck_assert(status.st_mode == (S_IFREG | 0755) && status.st_nlink == 2 &&
              status.st_mtime == 1000);
    ck_assert(stat("out/d", &status) == 0 && status.st_mode == (S_IFDIR | 0700));
}
END_TEST

START_TEST(a_stream_cut_anywhere_is_not_whole)
{
    put_sample();
    while (stream.size-- > 0)
        ck_assert_uint_eq(unpack_as_volume(QUOTA), EXPORT_CUT);
}
END_TEST

START_TEST(a_name_is_one_new_component)
{
    static const char *const names[] = {"", ".", "..", "../x", "/x", "a/b"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        put_file(names[i], 0);
        expect_refusal(EXPORT_FAILED, "is not a file name");
        put_file("f", 0);
        put_link(names[i], 0);
        expect_refusal(EXPORT_FAILED, "is not a file name");
    }
    put_file("a_b", 0);
    stream.data[stream.size - 2] = '\0';
    expect_refusal(EXPORT_FAILED, "NUL");
    put_symlink("x", ".");
    put_folder("x");
    expect_refusal(EXPORT_FAILED, "twice");
    put_symlink("x", "../elsewhere");
    put_file("x", 0);
    expect_refusal(EXPORT_FAILED, "twice");
}
END_TEST

START_TEST(an_output_cannot_pose_as_a_leftover)
{
    put_folder(_i ? OUTPUT_PARTIAL : OUTPUT_WHOLE);
    put_end();
    expect_loss("cordon's own");
    ck_assert(access("out/" OUTPUT_PARTIAL, F_OK) != 0 && access("out/" OUTPUT_WHOLE, F_OK) != 0);
}
END_TEST

START_TEST(malformed_records_are_refused)
{
    stream.data[4]++;
    expect_refusal(EXPORT_FAILED, "version");
    put((struct export_record){.type = 99}, "fifo", "");
    expect_refusal(EXPORT_FAILED, "no known type");
    put_file("f", 0);
    put((struct export_record){.type = EXPORT_UNCHANGED}, "", "");
    expect_refusal(EXPORT_FAILED, "no known type");
    put((struct export_record){EXPORT_FILE, .mtime_ns = 1000000000}, "f", "");
    expect_refusal(EXPORT_FAILED, "out of range");
    put_symlink("s", "t");
    put_link("l", 0);
    expect_refusal(EXPORT_FAILED, "not sent");
    put_symlink("s", "");
    expect_refusal(EXPORT_FAILED, "empty");
    put((struct export_record){EXPORT_SYMLINK, .size = EXPORT_TARGET_MAX + 1}, "s", "");
    expect_refusal(EXPORT_FAILED, "too long");
    put_end();
    expect_refusal(EXPORT_FAILED, "follow its end");
}
END_TEST

START_TEST(data_stays_inside_its_file)
{
    static const uint64_t offsets[] = {1, 9, 11, UINT64_MAX};
    put_data(0, "x");
    expect_refusal(EXPORT_FAILED, "outside its file");
    for (size_t i = 0; i < ARRAY_COUNT(offsets); i++) {
        put_file("f", 10);
        put_data(0, "ab");
        put_data(offsets[i], "cd");
        expect_refusal(EXPORT_FAILED, "outside its file");
    }
}
END_TEST

START_TEST(bytes_and_entries_are_capped)
{
    put_file("a", QUOTA);
    put_end();
    ck_assert_uint_eq(unpack(), EXPORT_WHOLE);
    stream.size -= sizeof(struct export_record);
    put_symlink("b", "a");
    expect_refusal(EXPORT_OVER_QUOTA, "larger");
    put_file("a", 1);
    put_file("b", UINT64_MAX);
    expect_refusal(EXPORT_OVER_QUOTA, "larger");

    char name[16];
    for (unsigned i = 0; i <= export_entries_allowed(1); i++)
        put_file(gcvt(i, 8, name), 0);
    ck_assert_uint_eq(unpack_as_volume(1), EXPORT_OVER_QUOTA);

    char target[EXPORT_TARGET_MAX + 1] = "";
    memset(target, 'x', EXPORT_TARGET_MAX);
    begin_stream();
    for (unsigned i = 0; i <= EXPORT_TARGETS_MAX / EXPORT_TARGET_MAX; i++)
        put_symlink(gcvt(i, 8, name), target);
    put_end();
    ck_assert_uint_eq(unpack_as_volume(GIB), EXPORT_WHOLE);
    ck_assert_uint_eq(report.lost, 1);
}
END_TEST

START_TEST(depth_and_path_length_are_capped)
{
    for (int i = 0; i < 10000; i++)
        put_folder("d");
    put_file("deep", 2);
    put_data(0, "ab");
    for (int i = 0; i < 10000; i++)
        put_end();
    put_link("to-deep", 0);
    expect_loss("folders deep");
    ck_assert_uint_eq(report.lost, 2);

    char name[EXPORT_NAME_MAX + 1] = "";
    memset(name, 'n', EXPORT_NAME_MAX);
    for (int i = 0; i <= EXPORT_PATH_MAX / EXPORT_NAME_MAX; i++)
        put_folder(name);
    for (int i = 0; i <= EXPORT_PATH_MAX / EXPORT_NAME_MAX; i++)
        put_end();
    expect_loss("longer than");
}
END_TEST

START_TEST(what_is_left_out_still_counts_against_the_quota)
{
    for (int i = 0; i <= EXPORT_DEPTH_MAX; i++)
        put_folder("d");
    put_file("deep", QUOTA + 1);
    expect_refusal(EXPORT_OVER_QUOTA, "larger");
}
END_TEST

START_TEST(links_that_could_lead_outside_are_left_out)
{
    static const char *const outside[] = {"/", "../..", ".././../x", "root/..", "a/../b", "..//.."};
    static const char *const inside[] = {"..", "./../d/", "...", "..x/y", "."};
    size_t total = ARRAY_COUNT(outside) + ARRAY_COUNT(inside);
    char name[] = "a";
    put_folder("d");
    put_symlink("root", "..");
    for (size_t i = 0; i < total; i++, name[0]++)
        put_symlink(name, i < ARRAY_COUNT(outside) ? outside[i] : inside[i - ARRAY_COUNT(outside)]);
    put_end();
    put_end();
    ck_assert_uint_eq(unpack(), EXPORT_WHOLE);
    ck_assert_uint_eq(report.left_out, ARRAY_COUNT(outside));
    ck_assert_ptr_nonnull(strstr(report.left_out_links[0], "d/a -> /"));
    char path[] = "out/d/a";
    struct stat status;
    for (size_t i = 0; i < total; i++, path[6]++)
        ck_assert_int_eq(lstat(path, &status) == 0, i >= ARRAY_COUNT(outside));
}
END_TEST

static int check_inside(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)type, (void)place;
    char *real = realpath(path, NULL), *out = realpath("out", NULL);
    ck_assert_msg(!real || path_is_within(real, out), "%s leads to %s", path, real);
    ck_assert(!(status->st_mode & (S_ISUID | S_ISGID)));
    free(real);
    free(out);
    return 0;
}

START_TEST(a_damaged_stream_stays_inside)
{
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        begin_stream();
        put_sample();
        for (int i = 0; i < 2; i++)
            stream.data[(size_t)rand_r(&seed) % stream.size] =
                "./d\1\2\3\4\5\6\xff"[rand_r(&seed) % 11];
        unpack();
        ck_assert_int_eq(nftw("out", check_inside, 8, FTW_PHYS), 0);
    }
}
END_TEST

/* The volume that changes apply to: d/f of one byte in block 1, a link, and the metadata in
 * block 2. */
#define BASE_SIZE  (3 * EROFS_BLOCK_SIZE)
#define FOLDER_NID "06"
#define FILE_NID   "13"

static uint32_t change_volume(uint64_t quota, char kept[3])
{
    struct buffer changes = stream;
    stream = (struct buffer){0};
    begin_stream();
    put_folder("d");
    put_file("f", 1);
    put_data(0, "x");
    put_end();
    put_symlink("s", "d");
    put_end();

    int old = memfd_create("old", 0), draft = memfd_create("draft", 0);
    report = (struct unpack_report){0};
    unpack_volume(&(struct export_source){open_stream(), QUOTA, NULL}, -1, old, &report);
    ck_assert_int_eq(file_status(old).st_size, BASE_SIZE);

    buffer_free(&stream);
    stream = changes;
    put_end();
    report = (struct unpack_report){0};
    unpack_volume(&(struct export_source){open_stream(), quota, NULL}, old, draft, &report);
    if (kept)
        ck_assert(pread_exactly(draft, kept, 3, (uint64_t)file_status(draft).st_size - 3));

    close_range((unsigned)old, ~0U, 0);
    begin_stream();
    return report.result;
}

static void expect_refused_change(const char *cause)
{
    ck_assert_uint_eq(change_volume(QUOTA, NULL), EXPORT_FAILED);
    ck_assert_msg(strstr(report.error.text, cause), "%s, not %s", report.error.text, cause);
}

static void put_base(uint64_t size, uint64_t form)
{
    put((struct export_record){EXPORT_BASE, .size = size, .offset = form}, "", "");
}

static void put_kept(const char *name, uint64_t block, uint64_t size)
{
    put((struct export_record){EXPORT_FILE, .size = size, .offset = block}, name, "");
    put((struct export_record){EXPORT_DATA, .size = size}, "", "");
}

START_TEST(only_a_volume_keeps_files_and_only_within_its_base)
{
    char kept[3];
    put_base(BASE_SIZE, 0);
    put_kept("f", 1, 1);
    ck_assert_uint_eq(change_volume(QUOTA, kept), EXPORT_WHOLE);
    ck_assert_mem_eq(kept, "\0\1\0", 3);

    static const uint64_t outside[][2] = {{3, 1}, {2, EROFS_BLOCK_SIZE + 1}, {1ULL << 52, 1}};
    for (size_t i = 0; i < ARRAY_COUNT(outside); i++) {
        put_base(BASE_SIZE, 0);
        put_kept("f", outside[i][0], outside[i][1]);
        expect_refused_change("out of range");
    }

    put_base(BASE_SIZE, 0);
    put((struct export_record){EXPORT_FOLDER, .offset = 1}, "d", "");
    expect_refused_change("out of range");
    put_base(BASE_SIZE + 1, 0);
    expect_refused_change("out of range");
    put_base(export_base_max(QUOTA) + EROFS_BLOCK_SIZE, 0);
    expect_refused_change("out of range");
    put_kept("f", 1, 1);
    expect_refusal(EXPORT_FAILED, "out of range");

    put_base(BASE_SIZE, 0);
    put_end();
    report = (struct unpack_report){0};
    unpack_output(&(struct export_source){open_stream(), QUOTA, NULL}, -1, &report);
    ck_assert_ptr_nonnull(strstr(report.error.text, "no known type"));
}
END_TEST

START_TEST(a_patch_fits_an_inode_of_its_own_type)
{
    char kept[3];
    put_base(BASE_SIZE, EXPORT_PATCHES);
    put_folder(FOLDER_NID);
    put_end();
    ck_assert_uint_eq(change_volume(QUOTA, kept), EXPORT_WHOLE);
    ck_assert_mem_eq(kept + 1, "\1\0", 2);

    put_base(BASE_SIZE, EXPORT_PATCHES);
    put_file(FILE_NID, 5);
    ck_assert_uint_eq(change_volume(QUOTA, kept), EXPORT_WHOLE);
    ck_assert(report.entries == 3 && report.bytes == 6 && !kept[1]);

    /* A folder, the middle of an inode, and what lies past the table. */
    static const char *const no_files[] = {FOLDER_NID, "14", "99", "x"};
    for (size_t i = 0; i < ARRAY_COUNT(no_files); i++) {
        put_base(BASE_SIZE, EXPORT_PATCHES);
        put_file(no_files[i], 0);
        expect_refused_change("do not fit");
    }

    put_base(BASE_SIZE, EXPORT_PATCHES);
    put_kept(FILE_NID, 2, 1);
    expect_refused_change("do not fit");
    put_base(BASE_SIZE + EROFS_BLOCK_SIZE, EXPORT_PATCHES);
    expect_refused_change("another volume");

    /* The link's target takes the last byte. */
    put_base(BASE_SIZE, EXPORT_PATCHES);
    put_file(FILE_NID, QUOTA);
    ck_assert_uint_eq(change_volume(QUOTA, NULL), EXPORT_OVER_QUOTA);
}
END_TEST

static bool hide_landlock(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {ARRAY_COUNT(code), code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

/* Confines a child to "out", where it opens a file. Returns errno, or 128 plus a signal. */
static int open_when_confined(bool is_output, const char *path, int flags)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        bool confined = dup2(folder_open(AT_FDCWD, "out"), HELPER_TARGET_FD) >= 0 &&
                        helper_confine(is_output ? GRANT_OUTPUT : GRANT_VOLUME, &error);
        errno = 0;
        if (confined)
            syscall(SYS_openat, HELPER_TARGET_FD, path, flags, 0600);
        syscall(SYS_exit_group, confined ? errno : 99);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

START_TEST(the_unpacker_can_only_make_files_under_its_folder)
{
    const int create = O_WRONLY | O_CREAT | O_EXCL;
    ck_assert(mkdir("out", 0700) == 0 && (_i == 0 || hide_landlock()));
    ck_assert_int_eq(open_when_confined(true, "new", create), 0);
    ck_assert_int_eq(open_when_confined(true, "new", O_RDONLY), 128 + SIGSYS);
    ck_assert_int_eq(open_when_confined(true, "new", O_WRONLY), 128 + SIGSYS);
    ck_assert_int_eq(open_when_confined(false, "other", create), 128 + SIGSYS);
    open_when_confined(true, "../beside", create);
    ck_assert_int_ne(access("beside", F_OK), 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_tree_arrives_without_setuid_bits);
    tcase_add_test(tests, a_stream_cut_anywhere_is_not_whole);
    tcase_add_test(tests, a_name_is_one_new_component);
    tcase_add_loop_test(tests, an_output_cannot_pose_as_a_leftover, 0, 2);
    tcase_add_test(tests, malformed_records_are_refused);
    tcase_add_test(tests, data_stays_inside_its_file);
    tcase_add_test(tests, bytes_and_entries_are_capped);
    tcase_add_test(tests, depth_and_path_length_are_capped);
    tcase_add_test(tests, what_is_left_out_still_counts_against_the_quota);
    tcase_add_test(tests, links_that_could_lead_outside_are_left_out);
    tcase_add_test(tests, a_damaged_stream_stays_inside);
    tcase_add_test(tests, only_a_volume_keeps_files_and_only_within_its_base);
    tcase_add_test(tests, a_patch_fits_an_inode_of_its_own_type);
    tcase_add_loop_test(tests, the_unpacker_can_only_make_files_under_its_folder, 0, 2);
}
