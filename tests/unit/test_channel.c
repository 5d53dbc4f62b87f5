#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/json.h"
#include "tests/unit/unit.h"

static int ends[2];

static void open_channel(void)
{
    ck_assert(channel_pair(ends));
}

static int lowest_free_fd(void)
{
    int fd = dup(0);
    close(fd);
    return fd;
}

static bool receives(int channel, uint32_t type, void *data, size_t size)
{
    struct message message = {.data = data, .size = size};
    return channel_receive(channel, &message) && message.type == type && message.size == size;
}

START_TEST(carries_the_largest_message)
{
    static char sent[CHANNEL_SIZE_MAX + 1] = {[CHANNEL_SIZE_MAX - 1] = 7}, got[CHANNEL_SIZE_MAX];
    ck_assert(channel_send(ends[0], 5, sent, sizeof got));
    ck_assert(receives(ends[1], 5, got, sizeof got));
    ck_assert_mem_eq(sent, got, sizeof got);
    ck_assert(!channel_send(ends[0], 5, sent, sizeof sent) && errno == EMSGSIZE);
}
END_TEST

START_TEST(refuses_too_much_and_too_little)
{
    char got[4];
    ck_assert(channel_send(ends[0], 1, "12345", 5) && send(ends[0], "1", 1, 0) == 1);
    for (int i = 0; i < 2; i++)
        ck_assert(!receives(ends[1], 1, got, sizeof got) && errno == EBADMSG);
}
END_TEST

START_TEST(takes_no_more_descriptors_than_asked_for)
{
    int fds[4], before = lowest_free_fd();
    struct message message = {.fds = fds, .fd_count = (size_t)_i};
    ck_assert(
        channel_send_message(ends[0], &(struct message){.fds = (int[]){0, 1}, .fd_count = 2}));
    if (_i < 2) {
        ck_assert(!channel_receive(ends[1], &message) && errno == EBADMSG);
        ck_assert_int_eq(lowest_free_fd(), before);
    } else {
        ck_assert(channel_receive(ends[1], &message));
        ck_assert_uint_eq(message.fd_count, 2);
        ck_assert_int_eq(fcntl(fds[1], F_GETFD), FD_CLOEXEC);
    }
}
END_TEST

START_TEST(last_words_outlive_a_peer_that_did_not_read)
{
    ck_assert(channel_send(ends[0], 1, NULL, 0) && channel_send(ends[1], 2, NULL, 0));
    close(ends[1]);
    ck_assert(receives(ends[0], 2, NULL, 0));
    ck_assert(!receives(ends[0], 2, NULL, 0) && errno == EPIPE);
    ck_assert(!channel_send(ends[0], 1, NULL, 0) && errno == EPIPE);
}
END_TEST

START_TEST(carries_only_json_objects)
{
    int fd;
    ck_assert(json_send(ends[0], json_pack("{si}", "a", 1), 0));
    json_t *got = json_receive(ends[1], &fd);
    ck_assert_int_eq(json_integer_value(json_object_get(got, "a")), 1);
    ck_assert_int_gt(fd, 2);
    json_decref(got);
    int before = lowest_free_fd();
    ck_assert(json_send(ends[0], json_array(), 0));
    ck_assert(!json_receive(ends[1], &fd) && errno == EBADMSG);
    ck_assert_int_eq(lowest_free_fd(), before);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_channel, NULL);
    tcase_add_test(tests, carries_the_largest_message);
    tcase_add_test(tests, refuses_too_much_and_too_little);
    tcase_add_loop_test(tests, takes_no_more_descriptors_than_asked_for, 0, 4);
    tcase_add_test(tests, last_words_outlive_a_peer_that_did_not_read);
    tcase_add_test(tests, carries_only_json_objects);
}
