/* What users get from strangers as text: specs, capability tables, audit logs and plans. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "launcher/apply/courier/plan.h"
#include "launcher/log/reader.h"
#include "launcher/log/story.h"
#include "policy/audit.h"
#include "policy/review/describe.h"
#include "policy/spec.h"
#include "tests/fuzz/fuzz.h"

/* A table that was accepted has a text that is accepted too, and is safe to describe. */
static void require_sound(const struct table *table)
{
    struct buffer text = {0}, shown = {0};
    struct table again;
    struct error error;
    table_encode(table, &text);
    REQUIRE(table_decode(text.data, text.size, &again, &error));
    REQUIRE(json_equal(table->json, again.json));
    for (size_t i = 0; i < table->grant_count; i++)
        describe_grant(&shown, table, &table->grants[i]);
    REQUIRE(is_safe_to_show(&shown));
    table_free(&again);
    buffer_free(&text);
    buffer_free(&shown);
}

static bool read_ca(void *context, const char *path, struct buffer *out, struct error *error)
{
    (void)context, (void)error;
    buffer_printf(out, TABLE_CA_BEGIN "\n%s\n-----END CERTIFICATE-----\n", path);
    return true;
}

void fuzz_spec(struct input input)
{
    struct spec_resolved resolved = {.program = "/program", .read_file = read_ca};
    struct spec spec;
    struct table table;
    struct error error;
    if (!spec_parse("spec", input.data, input.size, &spec, &error)) {
        REQUIRE(strncmp(error.text, "spec:", 5) == 0);
        return;
    }
    bool made = spec_make_table(&spec, &resolved, &table, &error);
    spec_free(&spec);
    if (made) {
        require_sound(&table);
        table_free(&table);
    }
}

void fuzz_table(struct input input)
{
    struct table table;
    struct error error;
    if (!table_decode(input.data, input.size, &table, &error))
        return;
    require_sound(&table);
    table_free(&table);
}

/* Each line of the input is a record's own members, to be chained; or after a "!", raw text. */
static void write_log(struct input input, struct buffer *log)
{
    struct digest head = {0};
    for (uint64_t seq = 1; input.size; seq++) {
        char *line = input_line(&input);
        size_t start = log->size;
        if (*line == '!') {
            buffer_printf(log, "%s%s", line + 1, input.size ? "\n" : "");
        } else {
            buffer_printf(log, "{\"version\":%d,\"seq\":%" PRIu64 ",%s,\"prev\":\"%s\"",
                          AUDIT_VERSION, seq, line, digest_format(&head).text);
            head = sha256_of(log->data + start, log->size - start);
            buffer_printf(log, ",\"hash\":\"%s\"}\n", digest_format(&head).text);
        }
        free(line);
    }
}

static enum log_state read_log(const struct buffer *log)
{
    struct log_reader reader = {.fd = file_of((struct input){log->data, log->size})};
    struct buffer shown = {0};
    struct error error;
    enum log_state state;
    while ((state = log_next(&reader, &error)) == LOG_RECORD)
        story_tell(&shown, reader.record);
    REQUIRE(is_safe_to_show(&shown));
    buffer_free(&shown);
    log_reader_free(&reader);
    close(reader.fd);
    return state;
}

/* A whole log is whole no longer once any byte has changed. */
void fuzz_log(struct input input)
{
    size_t place = input_number(&input, 2);
    struct buffer log = {0};
    write_log(input, &log);
    if (read_log(&log) == LOG_FINISHED && log.size) {
        log.data[place % log.size] ^= 1;
        REQUIRE(read_log(&log) != LOG_FINISHED);
    }
    buffer_free(&log);
}

/* Ids index the journal, and a plan without its last line is never taken for a whole one. */
void fuzz_plan(struct input input)
{
    struct plan plan;
    struct error error;
    if (!plan_parse(input.data, input.size, &plan, &error))
        return;
    json_int_t last = 0;
    for (size_t i = 0; i < json_array_size(plan.writes); i++) {
        const json_t *write = json_array_get(plan.writes, i);
        REQUIRE(plan_write_id(write) > last && json_get_text(write, "url"));
        last = plan_write_id(write);
    }
    REQUIRE(last <= PLAN_WRITES_MAX && !strpbrk(plan.task, "./"));
    plan_free(&plan);
    const char *cut = memrchr(input.data, '\n', input.size - 1);
    REQUIRE(cut && !plan_parse(input.data, (size_t)(cut + 1 - input.data), &plan, &error));
}
