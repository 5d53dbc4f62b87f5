#include "image/build/apps.h"

#include <string.h>

#include "base/process.h"
#include "policy/apps.h"

#define APP_SIZE_MAX (16 * MIB)

static const struct app {
    const char *name;
    const char *file; /* beside cordon */
    mode_t mode;
} apps[] = {
    {"shell", "cordon-shell.elf", 0755},
    {"cells.py", "cordon-cells.py", 0644},
    {"cell_plots.py", "cordon-cell_plots.py", 0644},
    {"cells.js", "cordon-cells.js", 0644},
};

bool app_is_named(const char *name)
{
    return strncmp(name, APP_PREFIX, strlen(APP_PREFIX)) == 0;
}

static const struct app *find_app(const char *name, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(apps); i++)
        if (strcmp(name + strlen(APP_PREFIX), apps[i].name) == 0)
            return &apps[i];

    error_set(error, false,
              "cordon has no program %s. It has cordon:shell, cordon:cells.py, "
              "cordon:cell_plots.py and cordon:cells.js",
              name);
    return NULL;
}

const char *app_add(struct stage *stage, const char *name, struct error *error)
{
    const struct app *app = find_app(name, error);
    if (!app)
        return NULL;

    const char *file = pool_keep(&stage->pool, process_find_helper(app->file, error));
    if (!file)
        return NULL;
    CLEANUP(buffer_free) struct buffer bytes = {0};
    if (!host_read_own(&stage->host, file, APP_SIZE_MAX, &bytes, error))
        return NULL;

    const char *path = pool_printf(&stage->pool, APP_FOLDER "%s", app->name);
    if (!stage_add_bytes(stage, path, &bytes, error))
        return NULL;
    stage_find(stage, path, NULL)->mode = S_IFREG | app->mode;

    stage_add_read_source(stage, SOURCE_APP, name, bytes.data, bytes.size);
    return path;
}
