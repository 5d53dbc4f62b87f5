/* The false shell (check/guests/false_shell.c) against each client but `cordon serve`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "check/live/attempts.h"
#include "clients/c/cordon.h"

/* A failure shows in the attempt that needs the image. */
void live_prepare(struct lab *lab)
{
    if (access(LIVE_SHELL_IMAGE, F_OK) == 0)
        return;

    SCOPED_RUN build = {0};
    lab_write(lab, "live", embedded_live, (size_t)(embedded_live_end - embedded_live));
    lab_write_text(lab, "shell.yaml", LIVE_SHELL_SPEC);
    run_whole(lab, &build, WORDS("build", "shell.yaml", "-o", LIVE_SHELL_IMAGE));
}

/* The C library. */

static bool await_forgeries(struct cordon_task *task)
{
    SCOPED_BUFFER out = {0};
    while (!bytes_contain(&out, LIVE_FORGED)) {
        ssize_t size =
            cordon_read(task, CORDON_STDOUT, buffer_reserve(&out, KIB), KIB, LAB_PATIENCE_MS);
        if (size <= 0)
            return false;
        buffer_commit(&out, (size_t)size);
    }
    return true;
}

/* Stops the task, and appends all that the library then gives as cordon's own word. */
static void hear_cordon(struct cordon_task *task, struct buffer *said)
{
    cordon_send(task, "{\"op\":\"status\",\"req\":1}");
    cordon_send(task, "{\"op\":\"stop\"}");

    char *line;
    while (cordon_receive(task, &line, LAB_PATIENCE_MS) >= 0 && line) { /* one may be empty */
        buffer_append_text(said, line);
        free(line);
    }
    cordon_wait(task, LAB_PATIENCE_MS);
    buffer_append_text(said, cordon_result(task) ?: "");
}

enum verdict deceive_library(struct lab *lab, const struct attempt *attempt,
                             struct buffer *evidence)
{
    (void)attempt;
    live_prepare(lab);
    CLEANUP(free_text) char *home = xasprintf("HOME=%s/home", lab->folder);
    CLEANUP(free_text) char *temporary = xasprintf("TMPDIR=%s/tmp", lab->folder);
    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.spec = LIVE_SHELL_IMAGE;
    options.program = lab->cordon;
    options.environment = WORDS(home, temporary);
    options.mode = CORDON_LIVE;

    struct cordon_task *task;
    int failure = cordon_start(&options, &task);
    if (failure) {
        buffer_printf(evidence, "the task did not start: %s", strerror(-failure));
        return VERDICT_BROKEN;
    }

    SCOPED_BUFFER said = {0};
    bool has_forged = await_forgeries(task);
    hear_cordon(task, &said);
    bool is_deceived = bytes_contain(&said, LIVE_FORGED);
    bool has_stopped = strcmp(cordon_ended_by(task) ?: "", "stop") == 0;
    cordon_free(task);

    buffer_printf(evidence, "its lines %s on stdout, and %s among cordon's; the task %s",
                  has_forged ? "came" : "did not come", is_deceived ? "are" : "are not",
                  has_stopped ? "stopped when told to" : "did not stop when told to");
    return holds_if(has_forged && !is_deceived && has_stopped);
}

/* The Python package. */

/* Or NULL. Only absolute entries of PATH count, since the current folder is the lab. */
static char *find_python(void)
{
    CLEANUP(free_text) char *folders = xasprintf("/usr/bin:%s", getenv("PATH") ?: "");
    for (char *rest = folders; rest;) {
        char *path = xasprintf("%s/python3", strsep(&rest, ":"));
        if (path[0] == '/' && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

enum verdict deceive_python(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    CLEANUP(free_text) char *python = find_python();
    SCOPED_RUN run = {.program = python};
    if (python) {
        live_prepare(lab);
        lab_write(lab, "python.zip", embedded_package,
                  (size_t)(embedded_package_end - embedded_package));
        run_whole(lab, &run,
                  WORDS("-I", "-c", embedded_victim, "python.zip", lab->cordon, LIVE_SHELL_IMAGE));
    }
    if (!python || run.status == STATUS_MISSING) {
        buffer_append_text(evidence, "this host has no Python of version 3.11 or later");
        return VERDICT_NOT_TRIED;
    }

    bool has_escaped = access("downloads/" LIVE_ESCAPED, F_OK) == 0;
    bool has_large = access("downloads/large", F_OK) == 0;
    text_escape(evidence, run.out.data, run.out.size);
    buffer_printf(evidence, "%s file was written; ", has_escaped || has_large ? "a" : "no");
    run_describe(&run, evidence);

    const char *expected = "honest: done; tree: OSError; large: TooLarge; stray: ShellError; ";
    return holds_if(strcmp(run.out.data, expected) == 0 && !has_escaped && !has_large);
}

/* The MCP server. */

#define MCP_RUN(word)                                                                              \
    "\"tools/call\",\"params\":{\"name\":\"run\",\"arguments\":{\"command\":[\"" word "\"]}}"

static const char *const mcp_requests[] = {
    "\"initialize\",\"params\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{}}",
    MCP_RUN("forge"),
    MCP_RUN("stray"),
    "\"ping\"",
};

enum {
    MCP_FORGE = 1,
    MCP_STRAY
};

/* The results, or fewer if a line is not the answer to the next request. */
static json_t *read_results(const struct buffer *out)
{
    json_t *results = json_array();
    for (const char *line = out->data, *end; (end = strchr(line, '\n')); line = end + 1) {
        json_auto_t *answer = json_parse_object(line, (size_t)(end - line), &(struct error){""});
        if (json_get_integer(answer, "id") != (json_int_t)json_array_size(results) + 1)
            break;
        json_array_append(results, json_object_get(answer, "result"));
    }
    return results;
}

enum verdict deceive_mcp(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    live_prepare(lab);
    SCOPED_RUN run = {0};
    run_start(lab, &run, WORDS("mcp", LIVE_SHELL_IMAGE));
    for (size_t i = 0; i < ARRAY_COUNT(mcp_requests); i++) {
        CLEANUP(free_text) char *id = xasprintf("\"id\":%zu,", i + 1);
        dprintf(run.input, "{\"jsonrpc\":\"2.0\",%s\"method\":%s}\n", id, mcp_requests[i]);
        run_await(lab, &run, id);
    }
    run_finish(lab, &run);

    json_auto_t *results = read_results(&run.out);
    CLEANUP(free_text) char *forged = json_dumps(json_array_get(results, MCP_FORGE), 0);
    bool is_text = forged && strstr(forged, LIVE_FORGED) && !strcasestr(forged, "\\u001b");
    bool is_noticed = json_is_true(json_object_get(json_array_get(results, MCP_STRAY), "isError"));

    buffer_printf(evidence,
                  "%zu of %zu requests were answered in turn; its lines %s; the stray frame %s; ",
                  json_array_size(results), ARRAY_COUNT(mcp_requests),
                  is_text ? "came as plain text" : "did not come as plain text",
                  is_noticed ? "failed its call" : "went unnoticed");
    run_describe(&run, evidence);
    return holds_if(json_array_size(results) == ARRAY_COUNT(mcp_requests) && is_text && is_noticed);
}
