/* What the fuzz targets share. docs/fuzzing.md describes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "policy/table.h"

struct input {
    const char *data;
    size_t size;
};

/* A target runs one input, aborts if an invariant breaks, and leaves nothing behind. */
struct target {
    const char *name; /* its seeds are in seeds/NAME.txt */
    void (*run)(struct input input);
};

extern const struct target fuzz_targets[];
extern const size_t fuzz_target_count;

void fuzz_answer(struct input input);
void fuzz_base(struct input input);
void fuzz_blk(struct input input);
void fuzz_broker(struct input input);
void fuzz_checkpoint(struct input input);
void fuzz_chunks(struct input input);
void fuzz_console(struct input input);
void fuzz_control(struct input input);
void fuzz_dns(struct input input);
void fuzz_elf(struct input input);
void fuzz_export(struct input input);
void fuzz_form(struct input input);
void fuzz_frames(struct input input);
void fuzz_graphql(struct input input);
void fuzz_hints(struct input input);
void fuzz_hosts(struct input input);
void fuzz_http(struct input input);
void fuzz_image(struct input input);
void fuzz_kernel(struct input input);
void fuzz_launcher(struct input input);
void fuzz_live(struct input input);
void fuzz_log(struct input input);
void fuzz_messages(struct input input);
void fuzz_monitor(struct input input);
void fuzz_net(struct input input);
void fuzz_notes(struct input input);
void fuzz_plan(struct input input);
void fuzz_redact(struct input input);
void fuzz_reference(struct input input);
void fuzz_resolver(struct input input);
void fuzz_rules(struct input input);
void fuzz_screen(struct input input);
void fuzz_serve(struct input input);
void fuzz_shell(struct input input);
void fuzz_spec(struct input input);
void fuzz_table(struct input input);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_abort(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_abort(const char *file, int line, const char *condition);

/* These take from the front. Past the end there are no bytes, and numbers are 0. */
struct input input_bytes(struct input *input, size_t most);
uint64_t input_number(struct input *input, size_t width);
uint8_t input_byte(struct input *input);
/* Up to the next such byte, which is dropped. */
struct input input_until(struct input *input, char end);
/* Up to the next newline, as a string that the caller frees. */
char *input_line(struct input *input);

/* A new file in memory with these bytes, open at its start. */
int file_of(struct input content);
/* Appends all of a file, and closes it. */
void file_take(int fd, struct buffer *out);

/* Returns one end of a non-blocking channel. Both are clear of the numbers that a helper expects.
 */
#define FIRST_OWN_FD 10
int channel_of_own(int *far_end);

void table_from_spec(struct table *table, const char *text);

/* Whether a turn would return at once. */
bool loop_is_ready(const struct loop *loop);

bool same_bytes(const struct buffer *a, const struct buffer *b);
/* Whether it is UTF-8 with no control character but the newline. */
bool is_safe_to_show(const struct buffer *text);
