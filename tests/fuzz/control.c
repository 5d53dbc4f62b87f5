/* The control protocol, for a task with no grants. Each request gets one reply, on one line. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "launcher/task/task.h"
#include "tests/fuzz/fuzz.h"

static size_t count_requests(struct input input)
{
    size_t count = 0;
    bool blank = true;
    for (size_t i = 0; i < input.size; i++) {
        char c = input.data[i];
        bool space = c == ' ' || c == '\t' || c == '\r' || c == '\n';
        count += blank && !space;
        blank = c == '\n' || (blank && space);
    }
    return count;
}

static size_t count_replies(const struct buffer *replies)
{
    size_t count = 0;
    for (const char *line = replies->data, *end; (end = strchr(line, '\n')); line = end + 1) {
        struct error error;
        json_t *reply = json_parse_object(line, (size_t)(end - line), &error);
        const json_t *ok = json_object_get(reply, "ok");
        REQUIRE(json_is_boolean(ok) && json_is_true(ok) == !json_object_get(reply, "error"));
        json_decref(reply);
        count++;
    }
    return count;
}

void fuzz_control(struct input input)
{
    const struct task_description description = {0};
    struct task task;
    REQUIRE(task_begin(&task, &description, &(struct error){0}));
    int requests = file_of(input), output = file_of((struct input){0});
    struct control_client *client = control_add_client(&task.control, requests, output);
    while (client->unsent.size ||
           !(client->input_state == INPUT_FINISHED || life_has_ended(&task.life)))
        loop_turn(&task.life.loop);

    struct buffer replies = {0};
    file_take(output, &replies);
    size_t asked = count_requests(input), answered = count_replies(&replies);
    REQUIRE(life_has_ended(&task.life) ? answered && answered <= asked : answered == asked);
    buffer_free(&replies);
    buffer_free(&client->received);
    free(task.life.loop.watches);
    free(task.life.loop.polled);
    close(requests);
}
