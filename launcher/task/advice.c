#include "launcher/task/advice.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/process.h"
#include "image/advice/protocol.h"
#include "launcher/log/notices.h"
#include "launcher/task/own_files.h"

#define DENIALS_MAX      1024
#define DENIAL_SIZE_MAX  (8 * KIB)
#define NOTICES_SIZE_MAX (16 * KIB)

/* The proposal is the spec with additions, so there must be one that can be read again. */
static bool check_has_spec(const struct image_request *request, struct error *error)
{
    if (!request->path)
        return true;

    CLEANUP(close_fd) int fd = open(request->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (!S_ISREG(file_status(fd).st_mode) || image_has_magic(fd))
        return fail(error, "--suggest adds to a spec, so run the spec's file, and not an image or "
                           "a stream");
    return true;
}

bool advice_open(struct advice *advice, const struct files *files, struct error *error)
{
    const char *path = advice->description->records.suggestion;
    if (!path)
        return true;

    if (!check_has_spec(&advice->description->image, error))
        return false;
    if (!own_file_check_spare(path, advice->description, files, error))
        return false;

    advice->suggestion = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    if (advice->suggestion < 0)
        return fail_errno(error, "cannot write the suggested spec to %s", path);
    advice->denials = json_object();
    return true;
}

void advice_note_denial(struct advice *advice, const char *notice)
{
    bool has_room = advice->denials && json_object_size(advice->denials) < DENIALS_MAX;
    if (has_room && strlen(notice) <= DENIAL_SIZE_MAX)
        json_object_set_new(advice->denials, notice, json_true());
}

static int make_facts(const struct advice *advice, const char *limit)
{
    const struct limits *limits = &advice->loaded->limits;
    json_t *in_force = json_object();
    json_set_integer(in_force, "memory", limits->memory);
    json_set_integer(in_force, "time", limits->time_ms);
    json_set_integer(in_force, "output", limits->output);
    json_set_integer(in_force, "cpu_time", limits->cpu_time_ms);

    json_t *denials = json_array(), *unused;
    const char *notice;
    json_object_foreach (advice->denials, notice, unused)
        json_array_append_new(denials, json_string(notice));

    json_auto_t *facts =
        json_pack("{ss* so so}", "limit", limit, "limits", in_force, "denials", denials);
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, facts);
    return memory_file("facts", text.data, text.size);
}

/* Fills three of the adviser's arguments, or fewer. */
static void name_spec(const struct image_request *request, const char **words)
{
    if (request->path) {
        words[0] = "spec";
        words[1] = request->path;
    } else if (request->container) {
        words[0] = "container";
        words[1] = request->container;
        words[2] = request->program;
    } else {
        words[0] = "program";
        words[1] = request->program;
    }
}

/* Its words go through a file, since a reader of stderr that is stuck must not hold it up. */
static bool run_adviser(const struct advice *advice, const struct buffer *hints, const char *limit,
                        struct buffer *said, struct error *error)
{
    CLEANUP(close_fd) int facts = make_facts(advice, limit);
    CLEANUP(close_fd) int hints_file = memory_file("hints", hints->data, hints->size);
    CLEANUP(close_fd) int notices = memory_file("notices", NULL, 0);
    if (facts < 0 || hints_file < 0 || notices < 0)
        return fail_errno(error, "cannot make a file in memory");

    const char *argv[6] = {"cordon-build", ADVICE_COMMAND};
    if (advice->suggestion >= 0)
        name_spec(&advice->description->image, &argv[2]);
    const int fds[ADVICE_FD_COUNT] = {
        [ADVICE_FD_FACTS] = facts,
        [ADVICE_FD_SPEC] = advice->suggestion,
        [ADVICE_FD_NOTICES] = notices,
        [ADVICE_FD_HINTS] = hints_file,
        [ADVICE_FD_IMAGE] = advice->loaded->image.fd,
    };

    /* It gets no variable of ours but the one that finds a program. */
    char *environment[] = {NULL, NULL};
    for (char **pair = environ; *pair; pair++)
        if (strncmp(*pair, "PATH=", strlen("PATH=")) == 0)
            environment[0] = *pair;

    struct spawn spawn = {NULL, argv, fds, ARRAY_COUNT(fds), environment};
    struct process adviser;
    if (!process_spawn(&adviser, &spawn, error))
        return false;
    int status = process_wait(&adviser);

    lseek(notices, 0, SEEK_SET);
    read_to_end(notices, said, NOTICES_SIZE_MAX);
    buffer_append_text(said, "");
    said->data[strcspn(said->data, "\n")] = '\0';
    if (status != 0)
        return fail(error, "%s (status %d)", said->data, status);
    return true;
}

bool advice_give(struct advice *advice, const struct buffer *hints, const char *limit,
                 struct error *error)
{
    const char *path = advice->description->records.suggestion;
    if (hints->size == 0 && advice->suggestion < 0)
        return true;

    CLEANUP(buffer_free) struct buffer said = {0};
    if (!run_adviser(advice, hints, limit, &said, error)) {
        /* Unasked advice is no loss: cordon may have been installed without its builder. */
        if (advice->suggestion < 0)
            return true;
        return fail(error, "no spec was suggested in %s: %s", path, error->text);
    }

    if (said.data[0])
        notice_say("%s", said.data);
    if (advice->suggestion >= 0)
        notice_say("%s has the suggested spec. Review it with `cordon diff`, and keep it in the "
                   "folder where the spec's relative paths start",
                   path);
    return true;
}
