#include "clients/serve/sandbox/template.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "clients/serve/sandbox/call.h"
#include "clients/serve/tool.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/@"
#define HOME            "/home/" TEMPLATE_USER
#define NEW_HOME        "/tmp/.home"

/* The operator's options that go on to each sandbox, where they apply to its template. */
static const enum option passed_on[] = {
    OPTION_BIND,
    OPTION_WITHOUT,
    OPTION_ENV,
    OPTION_LIMIT,
    OPTION_TRUST,
    OPTION_PROXY,
    OPTION_APPROVER,
    OPTION_SECRET,
    OPTION_APPROVAL_TIMEOUT,
    OPTION_REQUIRE_HARDWARE,
};

bool template_name_is_valid(const char *name)
{
    size_t length = strspn(name, NAME_CHARACTERS);
    return length > 0 && length <= TEMPLATE_NAME_MAX && name[length] == '\0';
}

const struct template *templates_find(const struct templates *templates, const char *name)
{
    for (size_t i = 0; i < templates->count; i++)
        if (strcmp(templates->items[i].name, name) == 0)
            return &templates->items[i];
    return NULL;
}

/* These are the grants that lead out. A `listen` grant lets nothing out. */
bool template_grant_is_network(const json_t *grant)
{
    return json_object_get(grant, "url") || json_object_get(grant, "tcp");
}

static const json_t *grant_named_by(const struct template *template, const char *value)
{
    const json_t *grants = json_object_get(template->table, "grants");
    CLEANUP(free_text) char *name = xstrndup(value, strcspn(value, "="));
    return json_object_get(grants, name);
}

static bool has_parameter(const struct template *template, const char *assignment)
{
    size_t i;
    const json_t *parameter;
    json_array_foreach (json_object_get(template->table, "params"), i, parameter)
        if (pairs_find(&assignment, 1, json_string_value(parameter)))
            return true;
    return false;
}

bool template_takes(const struct template *template, enum option option, const char *value)
{
    if (option == OPTION_ENV)
        return has_parameter(template, value);
    if (option == OPTION_BIND || option == OPTION_WITHOUT || option == OPTION_SECRET)
        return grant_named_by(template, value) != NULL;
    return true;
}

static bool applies(const struct template *template, const struct record *record,
                    enum option option, const char *value)
{
    /* A checkpoint holds its variables and its inputs, whatever the host's folders hold by now. */
    bool is_input =
        option == OPTION_BIND && json_object_get(grant_named_by(template, value), "input");
    if (*record->checkpoint.text && (option == OPTION_ENV || is_input))
        return false;

    if (option == OPTION_SECRET && record->began_offline)
        return false;
    return template_takes(template, option, value);
}

static void add_options(struct words *argv, const struct template *template,
                        const struct record *record)
{
    for (size_t i = 0; i < ARRAY_COUNT(passed_on); i++) {
        enum option option = passed_on[i];
        const struct words *values = &template->options->given[option];
        for (size_t j = 0; j < values->count; j++) {
            if (!applies(template, record, option, values->items[j]))
                continue;
            words_add(argv, option_syntax[option].name);
            if (option_syntax[option].form != FORM_FLAG)
                words_add(argv, values->items[j]);
        }
    }

    const char *name;
    json_t *grant;
    json_object_foreach (json_object_get(template->table, "grants"), name, grant) {
        if (record->began_offline && template_grant_is_network(grant))
            words_add_all(argv, (const char *[]){"--without", name}, 2);
    }
}

static struct vm *start(const struct template *template, const struct record *record,
                        bool shows_stderr, struct failure *failure)
{
    const struct store *store = template->store;
    CLEANUP(free_text) char *image = store_image_path(store, &record->image);
    CLEANUP(free_text) char *checkpoint = store_checkpoint_path(store, &record->checkpoint);

    struct words argv = {0};
    words_add_all(&argv, (const char *[]){"cordon", "live", "--control-fd", VM_CONTROL_FD}, 4);
    add_options(&argv, template, record);
    if (*record->checkpoint.text)
        words_add_all(&argv, (const char *[]){"--from", checkpoint}, 2);
    words_add(&argv, image);

    struct vm_command command = {
        .argv = argv.items,
        .shows_stderr = shows_stderr,
        .has_approver = option_is_given(template->options, OPTION_APPROVER),
    };
    struct vm *vm = vm_start(&command, failure);
    free(argv.items);
    return vm;
}

/* A sandbox that was paused under an older template must not keep what the operator has taken. */
static bool check_still_offered(const struct template *template, const struct digest *image,
                                struct failure *failure)
{
    if (digest_equal(image, &template->image))
        return true;

    CLEANUP(free_text) char *offered = store_image_path(template->store, &template->image);
    CLEANUP(free_text) char *stored = store_image_path(template->store, image);
    CLEANUP(buffer_free) struct buffer widenings = {0};
    const char *argv[] = {"cordon", "diff", offered, stored, NULL};
    if (tool_run(argv, &widenings, &failure->error))
        return true;
    return refuse(failure, FAILURE_CONFLICT,
                  "it is kept, but may do more than the template %s now allows: %s", template->name,
                  widenings.size > 0 ? widenings.data : failure->error.text);
}

static bool ask(struct vm *vm, struct shell_request request, struct failure *failure)
{
    CLEANUP(call_close) struct call *call = call_open(vm, &request, -1, failure);
    return call && call_finish(call, failure);
}

/* The user makes the folder where it can, and so owns it. Root then moves it into place. */
static bool make_home(struct vm *vm, struct failure *failure)
{
    struct shell_request make = {SHELL_MKDIR, .value = 0755, .path = NEW_HOME};
    make.user = TEMPLATE_USER;
    if (!ask(vm, make, failure))
        return false;
    return ask(vm, (struct shell_request){SHELL_MOVE, .path = NEW_HOME, .target = HOME}, failure);
}

struct vm *template_boot(const struct template *template, const struct record *record,
                         struct failure *failure)
{
    if (!check_still_offered(template, &record->image, failure))
        return NULL;

    struct vm *vm = start(template, record, false, failure);
    bool is_new = *record->checkpoint.text == '\0';
    if (vm && is_new && template->lacks_home && !make_home(vm, failure)) {
        vm_stop(vm, "it has no home folder");
        vm_release(&vm);
    }
    return vm;
}

bool template_try(struct template *template, struct error *error)
{
    struct failure failure;
    struct record record = {.image = template->image};
    CLEANUP(vm_release) struct vm *vm = start(template, &record, true, &failure);
    if (!vm)
        return fail(error, "%s", failure.error.text);

    struct shell_request as_user = {SHELL_STAT, .path = "/", .user = TEMPLATE_USER};
    template->has_user = ask(vm, as_user, &failure);
    if (template->has_user)
        template->lacks_home = !ask(vm, (struct shell_request){SHELL_STAT, .path = HOME}, &failure);

    vm_stop(vm, "its trial is over");
    return true;
}
