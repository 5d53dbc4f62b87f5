/* `cordon warm list|prune`, and keeping the cache within its size. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "launcher/steps/warm_cache.h"
#include "policy/keys.h"

#define WARM_CACHE_MAX (4 * GIB)

struct warm_entry {
    char name[WARM_NAME_SIZE + 1];
    struct stat file;
};

static int by_last_use(const void *a, const void *b)
{
    time_t first = ((const struct warm_entry *)a)->file.st_atime;
    time_t second = ((const struct warm_entry *)b)->file.st_atime;
    return (first < second) - (first > second);
}

/* Allocates the list, with the most recently used first. With `prunes`, it lists what remains. */
static size_t warm_list(int folder, bool prunes, struct warm_entry **entries)
{
    struct dirent **names = NULL;
    int found = scandirat(folder, ".", &names, NULL, NULL);
    size_t count = 0;
    *entries = xcalloc((size_t)MAX(found, 1), sizeof **entries);
    for (int i = 0; i < found; i++) {
        struct warm_entry *entry = &(*entries)[count];
        const char *name = names[i]->d_name;
        if (strlen(name) == WARM_NAME_SIZE && !(prunes && unlinkat(folder, name, 0) == 0) &&
            fstatat(folder, name, &entry->file, 0) == 0)
            memcpy((*entries)[count++].name, name, sizeof entry->name);
        free(names[i]);
    }
    free(names);
    qsort(*entries, count, sizeof **entries, by_last_use);
    return count;
}

static void print_entry(int folder, const struct warm_entry *entry)
{
    struct checkpoint_header header;
    struct error error;
    int fd = openat(folder, entry->name, O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC);
    json_t *facts =
        checkpoint_read_header(fd, &header) ? checkpoint_read_facts(fd, &header, &error) : NULL;
    close(fd);

    struct buffer args = {0}, shown = {0};
    if (json_get_bytes(facts, "args", &args))
        for (size_t i = 0; i + 1 < args.size; i++)
            if (!args.data[i])
                args.data[i] = ' ';
    text_escape(&shown, args.data, args.size ? args.size - 1 : 0);
    char when[32];
    strftime(when, sizeof when, "%F %T", localtime(&entry->file.st_atime));
    printf("%s  %6.1f MiB  %s  %s\n", when, (double)entry->file.st_size / MIB,
           facts ? digest_format(&header.image).text : "damaged", args.size ? shown.data : "");
    buffer_free(&args);
    buffer_free(&shown);
    json_decref(facts);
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
    int folder = cache_open_folder(WARM_FOLDER, &error);
    if (folder < 0) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    struct warm_entry *entries;
    size_t count = warm_list(folder, prunes, &entries);
    for (size_t i = 0; i < count; i++)
        print_entry(folder, &entries[i]);
    free(entries);
    if (prunes && count > 0)
        say("those warm starts could not be removed");
    return fflush(stdout) != 0 || (prunes && count > 0) ? STATUS_REFUSED : 0;
}

int warm_trim_main(void)
{
    struct warm_entry *entries;
    size_t count = warm_list(STDIN_FILENO, false, &entries);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        if ((total += (uint64_t)entries[i].file.st_size) >= WARM_CACHE_MAX)
            unlinkat(STDIN_FILENO, entries[i].name, 0);
    free(entries);
    return 0;
}
