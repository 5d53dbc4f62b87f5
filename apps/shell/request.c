#include "apps/shell/request.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/shell/command.h"
#include "apps/shell/files.h"
#include "apps/shell/listing.h"
#include "apps/shell/relay.h"
#include "apps/shell/watch.h"
#include "base/alloc.h"

static const struct service {
    enum shell_type type;
    bool is_for_a_file; /* it needs a path, and is started as the request's user */
    void (*start)(const struct request *request);
} services[] = {
    {SHELL_RUN, false, command_start},
    {SHELL_READ, true, file_read},
    {SHELL_WRITE, true, file_write},
    {SHELL_STAT, true, listing_stat},
    {SHELL_LIST, true, listing_start},
    {SHELL_MKDIR, true, file_make_folder},
    {SHELL_REMOVE, true, file_remove},
    {SHELL_MOVE, true, file_move},
    {SHELL_WATCH, true, watch_start},
    {SHELL_SPACE, true, file_space},
    {SHELL_CONNECT, false, relay_start},
    {SHELL_PACK, true, command_start_pack},
    {SHELL_UNPACK, true, command_start_unpack},
};

const char *request_field(const struct channel *channel, enum shell_field kind,
                          const char *previous)
{
    const char *end = channel->request.data + channel->request.size;
    const char *at = previous ? strchr(previous, '\0') + 1 : channel->request.data;
    for (; at < end; at += strlen(at) + 1)
        if (*at == (char)kind)
            return at + 1;
    return NULL;
}

void request_fail(const struct request *request)
{
    channel_end(request->channel, errno, 0, request->path);
}

/* It follows the resident, so that a notebook's cells and commands agree on relative paths. */
static char *current_folder(const struct shell *shell)
{
    char folder[PATH_MAX] = "";
    if (shell->resident) {
        CLEANUP(free_text) char *link = xasprintf("/proc/%d/cwd", shell->resident);
        if (readlink(link, folder, sizeof folder - 1) > 0 && access(folder, F_OK) == 0)
            return xstrdup(folder);
    }
    return xstrdup(getcwd(folder, sizeof folder) ? folder : "/");
}

static char *make_absolute(const struct request *request, const char *path)
{
    if (!path)
        return NULL;
    if (path[0] == '/' || path[0] == '\0') /* an empty path names nothing, and must not come to */
        return xstrdup(path);

    if (path[0] == '~' && (path[1] == '/' || path[1] == '\0')) {
        const char *home = request->user ? request->user->home : getenv("HOME");
        return xasprintf("%s%s", home ? home : "/", path + 1);
    }
    return xasprintf("%s/%s", strcmp(request->folder, "/") == 0 ? "" : request->folder, path);
}

static void resolve_paths(struct request *request)
{
    const struct channel *channel = request->channel;
    request->folder = current_folder(channel->shell);
    char *named = make_absolute(request, request_field(channel, SHELL_FOLDER, NULL));
    if (named) {
        free(request->folder);
        request->folder = named;
    }

    request->path = make_absolute(request, request_field(channel, SHELL_PATH, NULL));
    request->target = make_absolute(request, request_field(channel, SHELL_TARGET, NULL));
}

static void start(const struct service *service, const struct request *request)
{
    if (service->is_for_a_file && !request->path) {
        channel_end(request->channel, EINVAL, 0, "the request has no path");
        return;
    }
    if (!service->is_for_a_file || !request->user) {
        service->start(request);
        return;
    }

    struct user before;
    if (user_act_as(request->user, &before))
        service->start(request);
    else
        request_fail(request);
    user_stop_acting(&before);
}

void request_serve(struct channel *channel, uint32_t detail, uint64_t value)
{
    const struct service *service = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(services); i++)
        if (services[i].type == channel->type)
            service = &services[i];
    if (!service) {
        channel_end(channel, ENOSYS, 0, "this image's shell is older than its client");
        return;
    }

    struct user user;
    const char *user_text = request_field(channel, SHELL_USER, NULL);
    if (user_text && !user_find(user_text, &user)) {
        CLEANUP(free_text) char *what = xasprintf("the image has no user %s", user_text);
        channel_end(channel, EINVAL, 0, what);
        return;
    }

    struct request request = {.channel = channel, .detail = detail, .value = value};
    request.user = user_text ? &user : NULL;
    resolve_paths(&request);
    start(service, &request);
    free(request.folder);
    free(request.path);
    free(request.target);
}
