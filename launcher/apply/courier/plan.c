#include "launcher/apply/courier/plan.h"

#include "base/json.h"
#include "policy/table.h"

static bool refuse_header(struct error *error)
{
    return fail(error, "it is not a plan: make one with `cordon run --plan`");
}

static bool read_header(const json_t *line, struct plan *plan, struct error *error)
{
    json_int_t version = json_get_integer(line, "plan");
    if (version == 0)
        return refuse_header(error);
    if (version != PLAN_VERSION)
        return fail(error, "it has format %lld, and this cordon reads %d", version, PLAN_VERSION);

    const char *task = json_get_text(line, "task");
    if (!plan_is_task_id(task))
        return refuse_header(error);
    if (!digest_parse(json_get_text(line, "image") ?: "", &plan->image))
        return refuse_header(error);

    memcpy(plan->task, task, sizeof plan->task);
    return true;
}

/* A NUL would end the value early on its way to the broker, and begin another header. */
static bool is_header(const json_t *header)
{
    CLEANUP(buffer_free) struct buffer value = {0};

    if (!json_get_text(header, "name") || !json_get_bytes(header, "value", &value))
        return false;
    return value.size == 0 || strlen(value.data) == value.size;
}

static bool has_headers_and_body(const json_t *write)
{
    const json_t *headers = json_object_get(write, "headers");
    if (!json_is_array(headers))
        return false;

    for (size_t i = 0; i < json_array_size(headers); i++) {
        if (!is_header(json_array_get(headers, i)))
            return false;
    }

    CLEANUP(buffer_free) struct buffer body = {0};
    return json_get_bytes(write, "body", &body);
}

static bool add_write(json_t *write, struct plan *plan, struct error *error)
{
    static const char *const texts[] = {"grant", "method", "url", "digest"};

    size_t count = json_array_size(plan->writes);
    json_int_t previous = count ? plan_write_id(json_array_get(plan->writes, count - 1)) : 0;
    if (plan_write_id(write) <= previous || plan_write_id(write) > PLAN_WRITES_MAX)
        return fail(error, "ids must ascend, from 1 to at most %d", PLAN_WRITES_MAX);

    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        if (!json_get_text(write, texts[i]))
            return fail(error, "the write has no %s", texts[i]);
    }

    struct digest digest;
    if (strlen(json_get_text(write, "grant")) > TABLE_NAME_MAX)
        return fail(error, "the write's grant is malformed");
    if (!digest_parse(json_get_text(write, "digest"), &digest))
        return fail(error, "the write's digest is malformed");
    if (!has_headers_and_body(write))
        return fail(error, "the write's headers or body are missing or malformed");

    return json_array_append(plan->writes, write) == 0;
}

static bool read_lines(const char *text, size_t size, struct plan *plan, struct error *error)
{
    const char *end = text + size;

    for (size_t number = 1; text < end; number++) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        const char *next = newline ? newline + 1 : end;
        json_auto_t *line = json_parse_object(text, (size_t)(next - text), error);
        text = next;

        if (number > 1 && next == end && json_is_integer(json_object_get(line, "exit"))) {
            plan->exit = json_get_integer(line, "exit");
            return true;
        }

        bool taken = false;
        if (line)
            taken = number == 1 ? read_header(line, plan, error) : add_write(line, plan, error);
        if (!taken)
            return fail(error, "line %zu: %s", number, error->text);
    }
    return fail(error,
                "it has no last line: it was cut short, or its task was killed or still runs");
}

bool plan_parse(const char *text, size_t size, struct plan *plan, struct error *error)
{
    *plan = (struct plan){.writes = json_array()};

    if (!read_lines(text, size, plan, error)) {
        plan_free(plan);
        return false;
    }
    return true;
}

void plan_free(struct plan *plan)
{
    json_decref(plan->writes);
    plan->writes = NULL;
}
