#include "launcher/steps/committed.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

static void note_held(struct committed *committed, const char *id, const json_t *record)
{
    if (!committed->unanswered) {
        committed->unanswered = json_object();
        committed->approved = json_array();
    }

    json_t *write = json_deep_copy(record);
    json_object_del(write, "decision");
    json_object_set_new(committed->unanswered, id, write);
}

void committed_note(struct committed *committed, const char *event, const json_t *record,
                    json_int_t step)
{
    CLEANUP(free_text) char *id = xasprintf("%lld", json_get_integer(record, "id"));
    if (strcmp(event, "request") == 0 && json_text_is(record, "decision", "held")) {
        note_held(committed, id, record);
        return;
    }

    json_t *write = json_object_get(committed->unanswered, id);
    bool is_dry_run =
        strcmp(event, "dry_run") == 0 || json_is_true(json_object_get(record, "dry_run"));
    if (!write || is_dry_run)
        return;

    if (strcmp(event, "approval") == 0 && json_text_is(record, "decision", "approved")) {
        json_set_integer(write, "step", (uint64_t)step);
        json_array_append(committed->approved, write);
        return;
    }

    /* A denial or the response. Both lists share the object, so `approved` gets the status too. */
    json_object_set(write, "status", json_object_get(record, "status"));
    json_object_del(committed->unanswered, id);
}

json_t *committed_since(const struct committed *committed, json_int_t step)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(committed->approved); i++) {
        json_t *write = json_array_get(committed->approved, i);
        if (json_get_integer(write, "step") > step)
            json_array_append(list, write);
    }
    return list;
}
