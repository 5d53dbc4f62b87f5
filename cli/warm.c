/* `cordon warm list|prune`, and keeping the cache of warm starts within its size. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/steps/warm_cache.h"
#include "policy/keys.h"

#define WARM_CACHE_MAX (4 * GIB)

struct warm_entry {
    char name[WARM_NAME_SIZE + 1];
    struct stat file;
};

struct warm_list {
    struct warm_entry *entries; /* the most recently used first */
    size_t count;
};

static void warm_list_free(struct warm_list *list)
{
    free(list->entries);
}

static int by_last_use(const void *a, const void *b)
{
    const struct warm_entry *first = a, *second = b;
    if (first->file.st_atime == second->file.st_atime)
        return 0;
    return first->file.st_atime > second->file.st_atime ? -1 : 1;
}

static struct warm_list list_entries(int folder)
{
    struct dirent **names = NULL;
    int found = scandirat(folder, ".", &names, NULL, NULL);
    struct warm_list list = {.entries = xcalloc((size_t)MAX(found, 1), sizeof *list.entries)};

    for (int i = 0; i < found; i++) {
        struct warm_entry *entry = &list.entries[list.count];
        const char *name = names[i]->d_name;
        if (strlen(name) == WARM_NAME_SIZE && fstatat(folder, name, &entry->file, 0) == 0) {
            memcpy(entry->name, name, sizeof entry->name);
            list.count++;
        }
        free(names[i]);
    }
    free(names);

    qsort(list.entries, list.count, sizeof *list.entries, by_last_use);
    return list;
}

/* Keeps the most recently used that together take less than `size`. */
static void trim_to(int folder, uint64_t size)
{
    CLEANUP(warm_list_free) struct warm_list list = list_entries(folder);
    uint64_t total = 0;
    for (size_t i = 0; i < list.count; i++) {
        total += (uint64_t)list.entries[i].file.st_size;
        if (total >= size)
            unlinkat(folder, list.entries[i].name, 0);
    }
}

/* In the facts, each argument ends with a NUL. */
static void append_arguments(struct buffer *out, const json_t *facts)
{
    CLEANUP(buffer_free) struct buffer args = {0};
    json_get_bytes(facts, "args", &args);

    for (size_t at = 0; at < args.size; at += strlen(args.data + at) + 1) {
        buffer_append_text(out, " ");
        text_escape(out, args.data + at, strlen(args.data + at));
    }
}

static void append_entry(struct buffer *out, int folder, const struct warm_entry *entry)
{
    char when[32];
    strftime(when, sizeof when, "%F %T", localtime(&entry->file.st_atime));
    buffer_printf(out, "%s  %6.1f MiB  ", when, (double)entry->file.st_size / MIB);

    /* To list it is not to use it, so its access time stays. */
    int flags = O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC;
    CLEANUP(close_fd) int fd = openat(folder, entry->name, flags);
    struct checkpoint_header header;
    struct error unused;
    json_auto_t *facts = NULL;
    if (checkpoint_read_header(fd, &header))
        facts = checkpoint_read_facts(fd, &header, &unused);

    if (facts) {
        buffer_printf(out, "%s ", digest_format(&header.image).text);
        append_arguments(out, facts);
    } else {
        buffer_append_text(out, "damaged");
    }
    buffer_append_text(out, "\n");
}

int command_warm(const struct options *options)
{
    const char *action = options->operands.items[0];
    bool prunes = strcmp(action, "prune") == 0;
    if (!prunes && strcmp(action, "list") != 0) {
        say("warm takes list or prune, not \"%s\"", action);
        return STATUS_REFUSED;
    }

    struct error error;
    CLEANUP(close_fd) int folder = cache_open_folder(WARM_FOLDER, &error);
    if (folder < 0)
        return print_refusal(&error);
    if (prunes)
        trim_to(folder, 0);

    CLEANUP(warm_list_free) struct warm_list list = list_entries(folder);
    struct buffer out = {0};
    for (size_t i = 0; i < list.count; i++)
        append_entry(&out, folder, &list.entries[i]);
    int status = print_and_free(&out, EXIT_SUCCESS);

    if (prunes && list.count > 0) {
        say("those warm starts could not be removed");
        return STATUS_REFUSED;
    }
    return status;
}

int warm_trim_main(void)
{
    trim_to(STDIN_FILENO, WARM_CACHE_MAX);
    return EXIT_SUCCESS;
}
