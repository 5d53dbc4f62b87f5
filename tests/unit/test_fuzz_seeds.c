/* Replays the fuzzers' seeds, and prefixes of each. docs/fuzzing.md has their format. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "tests/fuzz/confine.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

#define PREFIXES_MAX 64

static void unescape(const char *text, struct buffer *out)
{
    while (*text) {
        char byte = *text++;
        if (byte == '\\' && *text == 'x') {
            byte = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 3;
        } else if (byte == '\\') {
            ck_assert_msg(*text && strchr("nr\\", *text), "unknown escape: \\%s", text);
            byte = (char)(*text == 'n' ? '\n' : *text == 'r' ? '\r' : '\\');
            text++;
        }
        buffer_append(out, &byte, 1);
    }
}

/* Each run has an allocation of its exact size, so that ASan sees a read beyond it. */
static void replay(const struct target *target, const struct buffer *seed)
{
    for (size_t cut = 0; cut < seed->size; cut += seed->size / PREFIXES_MAX + 1) {
        size_t size = seed->size - cut;
        char *copy = memcpy(xcalloc(size, 1), seed->data, size);
        target->run((struct input){copy, size});
        free(copy);
    }
}

/* LeakSanitizer does not see mappings, and a fuzzer that leaks one for each input soon dies. */
static size_t count_mapped_inputs(void)
{
    struct buffer maps = {0};
    size_t count = 0;
    ck_assert(read_path("/proc/self/maps", &maps, MIB));
    for (const char *at = maps.data; (at = strstr(at, "/memfd:")); at++)
        count++;
    buffer_free(&maps);
    return count;
}

START_TEST(seeds_keep_every_invariant)
{
    const struct target *target = &fuzz_targets[_i];
    char *path = xasprintf("tests/fuzz/seeds/%s.txt", target->name);
    int fd = open(path, O_RDONLY);
    ck_assert_msg(fd >= 0, "cannot open %s: run this from the repository's root", path);
    struct buffer text = {0}, seed = {0};
    file_take(fd, &text);
    size_t count = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (*line != '#')
            unescape(line, &seed);
        if (!*line && seed.size) {
            replay(target, &seed);
            seed.size = 0;
            count++;
        }
    }
    ck_assert_msg(count && !seed.size, "%s has no seed, or no final newline", path);
    ck_assert_msg(count_mapped_inputs() == 0, "%s leaves a file mapped", target->name);
    buffer_free(&text);
    buffer_free(&seed);
    free(path);
}

static rlim_t hard_limit(__rlimit_resource_t resource)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(resource, &limit), 0);
    return limit.rlim_max;
}

START_TEST(a_fuzzer_is_no_root_and_cannot_lift_its_caps)
{
    rlim_t processes = hard_limit(RLIMIT_NPROC);
    confine(100);

    ck_assert(getuid() != 0 && geteuid() != 0 && setuid(0) != 0);
    ck_assert_uint_le(hard_limit(RLIMIT_CPU), 100);
    ck_assert_uint_le(hard_limit(RLIMIT_FSIZE), CONFINED_FILE_SIZE);
    ck_assert_uint_lt(hard_limit(RLIMIT_NPROC), processes);
    ck_assert_int_ne(setrlimit(RLIMIT_CPU, &(struct rlimit){200, 200}), 0);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_fuzzer_is_no_root_and_cannot_lift_its_caps);
    tcase_add_loop_test(tests, seeds_keep_every_invariant, 0, (int)fuzz_target_count);
}
