#include "clients/serve/sandbox/default_spec.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "clients/serve/sandbox/template.h"
#include "clients/serve/tool.h"
#include "policy/apps.h"
#include "policy/spec/document.h"

static const char *const programs[] = {"/bin/bash", "/usr/bin/python3"};

static const char accounts[] = "root:x:0:0::/root:/bin/bash\n" TEMPLATE_USER
                               ":x:1000:1000::/home/" TEMPLATE_USER ":/bin/bash\n";
static const char groups[] = "root:x:0:\n" TEMPLATE_USER ":x:1000:\n";

/* Adds the program, and the files that `cordon init` gives it. */
static bool add_program(json_t *files, const char *program, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!tool_run((const char *[]){"cordon", "init", program, NULL}, &text, error))
        return fail(error, "the default template needs %s; name a spec or an image", program);

    struct node starter;
    struct place where;
    if (!document_parse(text.data, text.size, &starter, &where, error))
        return false;

    json_array_append_new(files, json_string(program));
    const struct node *list = node_get(&starter, "files");
    for (size_t i = 0; list && i < list->count; i++)
        if (list->children[i].kind == NODE_SCALAR)
            json_array_append_new(files, json_string(list->children[i].text));
    node_free(&starter);
    return true;
}

static bool write_file(const char *folder, const char *name, const char *text, struct error *error)
{
    CLEANUP(free_text) char *path = xasprintf("%s/%s", folder, name);
    CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || !write_all(fd, text, strlen(text)))
        return fail_errno(error, "cannot write %s", path);
    return true;
}

char *default_spec_write(const char *folder, struct error *error)
{
    json_auto_t *files = json_pack("[{ss ss} {ss ss}]", "from", "passwd", "to", "/etc/passwd",
                                   "from", "group", "to", "/etc/group");
    for (size_t i = 0; i < ARRAY_COUNT(programs); i++)
        if (!add_program(files, programs[i], error))
            return NULL;

    json_auto_t *spec = json_pack("{si ss sO}", "cordon", 1, "program", APP_SHELL, "files", files);
    json_object_set_new(
        spec, "env",
        json_pack("{ss ss}", "LANG", "C.UTF-8", "PATH", "/usr/local/bin:/usr/bin:/bin"));
    json_object_set_new(spec, "limits", json_pack("{ss}", "time", "365d"));
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, spec);

    if (!write_file(folder, "passwd", accounts, error))
        return NULL;
    if (!write_file(folder, "group", groups, error))
        return NULL;
    if (!write_file(folder, "spec.json", text.data, error))
        return NULL;
    return xasprintf("%s/spec.json", folder);
}
