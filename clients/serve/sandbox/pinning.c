/* From the command line to the templates, once, before the server takes any request. */
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "clients/serve/sandbox/default_spec.h"
#include "clients/serve/sandbox/template.h"
#include "clients/serve/tool.h"
#include "image/image.h"
#include "policy/apps.h"
#include "policy/quantity.h"

#define DEFAULT_NAME "base"

/* `spec` is NULL for the container image of --image. */
static bool build(const struct options *options, const char *spec, const char *image,
                  struct error *error)
{
    struct words argv = {0};
    words_add_all(&argv, (const char *[]){"cordon", "build", "--output", image}, 4);
    const struct words *sources = &options->given[OPTION_SOURCE];
    for (size_t i = 0; i < sources->count; i++)
        words_add_all(&argv, (const char *[]){"--source", sources->items[i]}, 2);
    if (option_is_given(options, OPTION_PULL))
        words_add(&argv, "--pull");
    if (spec)
        words_add_all(&argv, (const char *[]){"--", spec}, 2);
    else
        words_add_all(
            &argv, (const char *[]){"--image", option_value(options, OPTION_IMAGE), APP_SHELL}, 3);

    CLEANUP(buffer_free) struct buffer digest = {0};
    bool is_built = tool_run(argv.items, &digest, error);
    free(argv.items);
    return is_built;
}

/* The table is read from the store's own copy, so nothing can change in between. */
static bool describe(struct template *template, const char *image, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!tool_run((const char *[]){"cordon", "inspect", "--json", image, NULL}, &text, error))
        return false;

    json_auto_t *description = json_parse_object(text.data, text.size, error);
    const char *digest = json_get_text(description, "image");
    if (!digest || !digest_parse(digest, &template->image))
        return fail(error, "`cordon inspect` gave no digest");

    template->table = json_incref(json_object_get(description, "table"));
    const json_t *limits = json_object_get(template->table, "limits");
    template->memory = (uint64_t)json_get_integer(limits, "memory");

    const struct words *lowered = &template->options->given[OPTION_LIMIT];
    const char *pair = pairs_find(lowered->items, lowered->count, "memory");
    return !pair || quantity_parse(&in_bytes, strchr(pair, '=') + 1, &template->memory, error);
}

static bool put_in_store(struct template *template, const char *path, struct error *error)
{
    CLEANUP(free_text) char *draft = store_draft_path(template->store);
    CLEANUP(close_fd) int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (image_has_magic(fd)) {
        if (!store_copy(path, draft, error))
            return false;
    } else if (!build(template->options, path, draft, error)) {
        return false;
    }

    if (!describe(template, draft, error))
        return false;
    return store_keep_image(template->store, draft, &template->image, error);
}

static unsigned port_of(const json_t *grant)
{
    const char *endpoint = json_get_text(grant, "tcp") ?: json_get_text(grant, "url");
    const char *after_colon = strrchr(endpoint, ':') + 1;
    if (*after_colon != '/')
        return (unsigned)strtoul(after_colon, NULL, 10);
    return strncmp(endpoint, "https:", strlen("https:")) == 0 ? 443 : 80;
}

static bool check_grants(const struct template *template, unsigned port, struct error *error)
{
    const struct words *without = &template->options->given[OPTION_WITHOUT];
    const char *name;
    json_t *grant;
    json_object_foreach (json_object_get(template->table, "grants"), name, grant) {
        if (!template_grant_is_network(grant) || pairs_find(without->items, without->count, name))
            continue;

        /* Otherwise cordon would ask on the terminal, for each sandbox. */
        if (!option_is_given(template->options, OPTION_TRUST))
            return fail(error,
                        "it has the network grant %s. Review it with `cordon inspect`, and "
                        "add --trust",
                        name);

        /* Only a grant with an address can lead to this host. */
        /* Guard: own-port */
        if (json_object_get(grant, "address") && port_of(grant) == port)
            return fail(error,
                        "its grant %s could reach this server; choose another port with "
                        "--listen",
                        name);
    }
    return true;
}

static bool pin(struct template *template, const char *path, unsigned port, struct error *error)
{
    if (!put_in_store(template, path, error))
        return false;
    if (!json_text_is(template->table, "program", APP_SHELL_PATH))
        return fail(error, "its program must be " APP_SHELL);
    if (!check_grants(template, port, error))
        return false;
    return template_try(template, error);
}

static bool add(struct templates *templates, struct template template, const char *name,
                const char *path, unsigned port, struct error *error)
{
    if (!template_name_is_valid(name))
        return fail(error, "\"%s\" cannot name a template; put NAME= before its file", name);
    if (templates_find(templates, name))
        return fail(error, "two templates are named %s; put NAME= before one", name);

    snprintf(template.name, sizeof template.name, "%s", name);
    if (!pin(&template, path, port, error))
        return fail(error, "the template %s: %s", name, error->text);

    templates->items = xreallocarray(templates->items, templates->count + 1, sizeof template);
    templates->items[templates->count++] = template;
    return true;
}

/* A file's name without its ending, or for cordon.yaml its folder's. */
static char *name_for(const char *path)
{
    CLEANUP(free_text) char *real = realpath(path, NULL) ?: xstrdup(path);
    const char *file = basename(real);
    char *stem = xstrndup(file, strcspn(file, "."));
    if (strcmp(stem, "cordon") != 0)
        return stem;

    free(stem);
    return xstrdup(basename(dirname(real)));
}

static bool add_operand(struct templates *templates, struct template blank, const char *operand,
                        unsigned port, struct error *error)
{
    size_t length = strcspn(operand, "=/");
    bool is_named = operand[length] == '=';
    CLEANUP(free_text) char *name = is_named ? xstrndup(operand, length) : name_for(operand);
    return add(templates, blank, name, is_named ? operand + length + 1 : operand, port, error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static bool add_default(struct templates *templates, struct template blank, unsigned port,
                        struct error *error)
{
    CLEANUP(free_text)
    char *folder = xasprintf("%s/cordon-serve-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(folder))
        return fail_errno(error, "cannot make %s", folder);

    CLEANUP(free_text) char *spec = default_spec_write(folder, error);
    bool is_added = spec && add(templates, blank, DEFAULT_NAME, spec, port, error);
    nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    return is_added;
}

static bool some_template_takes(const struct templates *templates, enum option option,
                                const char *value)
{
    for (size_t i = 0; i < templates->count; i++)
        if (template_takes(&templates->items[i], option, value))
            return true;
    return false;
}

/* A mistyped --without must not leave a grant in. */
static bool check_options_used(const struct templates *templates, const struct options *options,
                               struct error *error)
{
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        for (size_t i = 0; i < options->given[option].count; i++) {
            const char *value = options->given[option].items[i];
            if (!some_template_takes(templates, option, value))
                return fail(error, "%s %.*s: no template has that name in its spec",
                            option_syntax[option].name, (int)strcspn(value, "="), value);
        }
    }
    return true;
}

bool templates_pin(struct templates *templates, const struct options *options,
                   const struct store *store, unsigned port, struct error *error)
{
    struct template blank = {.options = options, .store = store};
    if (option_is_given(options, OPTION_IMAGE) &&
        !add(templates, blank, DEFAULT_NAME, NULL, port, error))
        return false;

    for (size_t i = 0; i < options->operands.count; i++)
        if (!add_operand(templates, blank, options->operands.items[i], port, error))
            return false;

    if (templates->count == 0 && !add_default(templates, blank, port, error))
        return false;
    return check_options_used(templates, options, error);
}
