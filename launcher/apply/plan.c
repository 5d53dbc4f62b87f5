#include "launcher/apply/plan.h"

#include <string.h>

#include "base/json.h"

static bool read_header(const json_t *line, struct plan *plan, struct error *error)
{
    const char *image = json_get_text(line, "image"), *task = json_get_text(line, "task");
    json_int_t version = json_integer_value(json_object_get(line, "plan"));
    if (version != 0 && version != PLAN_VERSION)
        return fail(error, "it has format %lld, and this cordon reads %d", version, PLAN_VERSION);
    if (version == 0 || !image || !digest_parse(image, &plan->image) || !task ||
        strlen(task) != PLAN_TASK_SIZE || strspn(task, "0123456789abcdef") != PLAN_TASK_SIZE)
        return fail(error, "it is not a plan: make one with `cordon run --plan`");
    memcpy(plan->task, task, sizeof plan->task);
    return true;
}

static bool has_bytes(const json_t *object, const char *name, bool may_hold_nul)
{
    struct buffer bytes = {0};
    bool found = json_get_bytes(object, name, &bytes) &&
                 (may_hold_nul || bytes.size == 0 || !memchr(bytes.data, '\0', bytes.size));
    buffer_free(&bytes);
    return found;
}

static bool add_write(json_t *line, struct plan *plan, struct error *error)
{
    static const char *const texts[] = {"grant", "method", "url", "digest"};
    size_t count = json_array_size(plan->writes);
    json_int_t last = count ? plan_write_id(json_array_get(plan->writes, count - 1)) : 0;
    if (plan_write_id(line) <= last || plan_write_id(line) > PLAN_WRITES_MAX)
        return fail(error, "ids must ascend, from 1 to at most %d", PLAN_WRITES_MAX);
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (!json_get_text(line, texts[i]))
            return fail(error, "the write has no %s", texts[i]);
    const json_t *headers = json_object_get(line, "headers");
    bool whole = json_is_array(headers) && has_bytes(line, "body", true);
    for (size_t i = 0; i < json_array_size(headers); i++)
        whole = whole && json_get_text(json_array_get(headers, i), "name") &&
                has_bytes(json_array_get(headers, i), "value", false);
    if (!whole)
        return fail(error, "the write's headers or body are missing or malformed");
    return json_array_append(plan->writes, line) == 0;
}

static bool read_lines(const char *text, size_t size, struct plan *plan, struct error *error)
{
    const char *end = text + size;
    for (size_t number = 1; text < end; number++) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        const char *next = newline ? newline + 1 : end;
        json_t *line = json_parse_object(text, (size_t)(next - text), error);
        const json_t *exit = json_object_get(line, "exit");
        bool is_last = number > 1 && next == end && json_is_integer(exit);
        plan->exit = json_integer_value(exit);
        bool ok =
            is_last ||
            (line && (number == 1 ? read_header(line, plan, error) : add_write(line, plan, error)));
        json_decref(line);
        if (!ok)
            return fail(error, "line %zu: %s", number, error->text);
        if (is_last)
            return true;
        text = next;
    }
    return fail(error,
                "it has no last line: it was cut short, or its task was killed or still runs");
}

bool plan_parse(const char *text, size_t size, struct plan *plan, struct error *error)
{
    *plan = (struct plan){.digest = sha256_of(text, size), .writes = json_array()};
    if (read_lines(text, size, plan, error))
        return true;
    plan_free(plan);
    return false;
}

void plan_free(struct plan *plan)
{
    json_decref(plan->writes);
    plan->writes = NULL;
}
