#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "policy/spec.h"
#include "tests/fuzz/lifetime.h"

const struct target fuzz_targets[] = {
    {"answer", fuzz_answer},
    {"base", fuzz_base},
    {"blk", fuzz_blk},
    {"broker", fuzz_broker},
    {"checkpoint", fuzz_checkpoint},
    {"chunks", fuzz_chunks},
    {"console", fuzz_console},
    {"control", fuzz_control},
    {"dns", fuzz_dns},
    {"elf", fuzz_elf},
    {"export", fuzz_export},
    {"form", fuzz_form},
    {"frames", fuzz_frames},
    {"graphql", fuzz_graphql},
    {"hints", fuzz_hints},
    {"hosts", fuzz_hosts},
    {"http", fuzz_http},
    {"image", fuzz_image},
    {"kernel", fuzz_kernel},
    {"launcher", fuzz_launcher},
    {"live", fuzz_live},
    {"log", fuzz_log},
    {"messages", fuzz_messages},
    {"monitor", fuzz_monitor},
    {"net", fuzz_net},
    {"notes", fuzz_notes},
    {"plan", fuzz_plan},
    {"redact", fuzz_redact},
    {"reference", fuzz_reference},
    {"resolver", fuzz_resolver},
    {"rules", fuzz_rules},
    {"screen", fuzz_screen},
    {"serve", fuzz_serve},
    {"shell", fuzz_shell},
    {"spec", fuzz_spec},
    {"table", fuzz_table},
};
const size_t fuzz_target_count = ARRAY_COUNT(fuzz_targets);

void fuzz_abort(const char *file, int line, const char *condition)
{
    lifetime_restore_streams();
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

struct input input_bytes(struct input *input, size_t most)
{
    struct input front = {input->data, MIN(most, input->size)};
    input->data += front.size;
    input->size -= front.size;
    return front;
}

uint64_t input_number(struct input *input, size_t width)
{
    uint64_t number = 0;
    struct input bytes = input_bytes(input, width);
    memcpy(&number, bytes.data, bytes.size);
    return number;
}

uint8_t input_byte(struct input *input)
{
    return (uint8_t)input_number(input, 1);
}

struct input input_until(struct input *input, char end)
{
    const char *found = memchr(input->data, end, input->size);
    struct input front = input_bytes(input, found ? (size_t)(found - input->data) : input->size);
    input_bytes(input, 1);
    return front;
}

char *input_line(struct input *input)
{
    struct input line = input_until(input, '\n');
    return xstrndup(line.data, line.size);
}

int file_of(struct input content)
{
    int fd = memfd_create("fuzz", 0);
    REQUIRE(fd >= 0 && pwrite_all(fd, content.data, content.size, 0));
    return fd;
}

void file_take(int fd, struct buffer *out)
{
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0 && read_to_end(fd, out, GIB));
    buffer_append_text(out, "");
    close(fd);
}

int channel_of_own(int *far_end)
{
    int ends[2], moved[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    for (size_t i = 0; i < 2; i++) {
        moved[i] = fcntl(ends[i], F_DUPFD, FIRST_OWN_FD);
        close(ends[i]);
    }
    *far_end = moved[1];
    return moved[0];
}

void table_from_spec(struct table *table, const char *text)
{
    struct spec spec;
    struct error error;
    REQUIRE(spec_parse("spec", text, strlen(text), &spec, &error));
    REQUIRE(spec_make_table(&spec, &(struct spec_resolved){.program = "/p"}, table, &error));
    spec_free(&spec);
}

bool loop_is_ready(const struct loop *loop)
{
    struct pollfd fds[64];
    nfds_t count = 0;
    uint64_t now = loop_now();
    for (size_t i = 0; i < loop->count; i++) {
        const struct watch *watch = loop->watches[i];
        if (watch && watch->deadline && watch->deadline <= now)
            return true;
        if (watch && watch->events)
            fds[count++] = (struct pollfd){watch->fd, watch->events, 0};
        if (count == ARRAY_COUNT(fds) && TEMP_FAILURE_RETRY(poll(fds, count, 0)) > 0)
            return true;
        count %= ARRAY_COUNT(fds);
    }
    return TEMP_FAILURE_RETRY(poll(fds, count, 0)) > 0;
}

bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

bool is_safe_to_show(const struct buffer *text)
{
    for (size_t i = 0; i < text->size; i++) {
        uint8_t byte = (uint8_t)text->data[i];
        bool c1_control = byte == 0xc2 && (uint8_t)text->data[i + 1] < 0xa0;
        if ((byte < ' ' && byte != '\n') || byte == 0x7f || c1_control)
            return false;
    }
    return text_is_utf8(text->data, text->size);
}
