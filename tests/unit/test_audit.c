#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "launcher/log/reader.h"
#include "policy/audit.h"
#include "tests/unit/unit.h"

static char path[] = "/tmp/cordon-test-XXXXXX";
static struct audit audit;
static struct error error;

static void set_up(void)
{
    memset(path + sizeof path - 7, 'X', 6);
    ck_assert(close(mkstemp(path)) == 0 && audit_open(&audit, path, &error));
    ck_assert(audit_append(&audit, "start", json_object(), &error));
}

static void close_log(void)
{
    close(audit.fd);
    free(audit.path);
}

static void tear_down(void)
{
    close_log();
    unlink(path);
}

static json_t *fields_of_size(size_t size)
{
    char *text = memset(xcalloc(size + 1, 1), 'x', size);
    json_t *fields = json_pack("{ss}", "text", text);
    free(text);
    return fields;
}

static void expect_log(enum log_state state, uint64_t count)
{
    struct log_reader reader = {.fd = open(path, O_RDONLY)};
    enum log_state found;
    while ((found = log_next(&reader, &error)) == LOG_RECORD)
        continue;
    ck_assert_msg(found == state, "%s", error.text);
    ck_assert(reader.count == count && !reader.input.size &&
              digest_equal(&reader.head, &audit.head));
    close(reader.fd);
    log_reader_free(&reader);
}

START_TEST(fields_cannot_replace_the_frame)
{
    json_t *fields = json_pack("{si si ss ss ss}", "version", 9, "seq", 9, "event", "end", "prev",
                               "x", "hash", "x");
    ck_assert(audit_append(&audit, "request", fields, &error));
    expect_log(LOG_CUT, 2);
}
END_TEST

START_TEST(a_full_log_still_gets_its_end)
{
    ck_assert(!audit_append(&audit, "request", fields_of_size(AUDIT_RECORD_MAX), &error));
    audit.written = AUDIT_TASK_MAX - 400;
    ck_assert(audit_append(&audit, "request", json_object(), &error));
    ck_assert(!audit_append(&audit, "request", json_object(), &error));
    ck_assert_ptr_nonnull(strstr(error.text, "is full"));
    ck_assert(audit_finish(&audit, json_object(), &error));
    expect_log(LOG_FINISHED, 3);
}
END_TEST

START_TEST(a_failed_write_leaves_whole_records_and_ends_the_log)
{
    struct rlimit usual;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    bool written = audit_append(&audit, "request", fields_of_size(2000), &error);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert(!written && !audit_sync(&audit, &error));
    ck_assert(!audit_finish(&audit, json_object(), &error));
    expect_log(LOG_CUT, 1);
}
END_TEST

START_TEST(the_chain_goes_on_after_the_longest_record)
{
    uint64_t before = audit.size;
    ck_assert(audit_append(&audit, "any", fields_of_size(0), &error));
    uint64_t frame = audit.size - before;
    before = audit.size;
    ck_assert(audit_finish(&audit, fields_of_size(AUDIT_RECORD_MAX - frame), &error));
    ck_assert_uint_eq(audit.size - before, AUDIT_RECORD_MAX);
    close_log();
    ck_assert_msg(audit_open(&audit, path, &error), "%s", error.text);
    ck_assert(audit_append(&audit, "start", json_object(), &error));
    ck_assert(audit_finish(&audit, json_object(), &error));
    expect_log(LOG_FINISHED, 5);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, fields_cannot_replace_the_frame);
    tcase_add_test(tests, a_full_log_still_gets_its_end);
    tcase_add_test(tests, a_failed_write_leaves_whole_records_and_ends_the_log);
    tcase_add_test(tests, the_chain_goes_on_after_the_longest_record);
}
