#include "cli/steps/warm.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

void warm_mark_used(int fd, bool just_made)
{
    futimens(fd,
             (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = just_made ? 0 : UTIME_OMIT}});
}

static int by_last_use(const void *a, const void *b)
{
    time_t first = ((const struct warm_entry *)a)->file.st_atime;
    time_t second = ((const struct warm_entry *)b)->file.st_atime;
    return (first < second) - (first > second);
}

size_t warm_list(int folder, struct warm_entry **entries)
{
    struct dirent **names = NULL;
    int found = scandirat(folder, ".", &names, NULL, NULL);
    size_t count = 0;
    *entries = xcalloc((size_t)MAX(found, 1), sizeof **entries);
    for (int i = 0; i < found; i++) {
        struct warm_entry *entry = &(*entries)[count];
        const char *name = names[i]->d_name;
        if (strlen(name) + 1 == sizeof entry->name && fstatat(folder, name, &entry->file, 0) == 0)
            memcpy((*entries)[count++].name, name, sizeof entry->name);
        free(names[i]);
    }
    free(names);
    qsort(*entries, count, sizeof **entries, by_last_use);
    return count;
}

void warm_trim(int folder, uint64_t size)
{
    struct warm_entry *entries;
    uint64_t total = 0;
    for (size_t i = 0, count = warm_list(folder, &entries); i < count; i++)
        if ((total += (uint64_t)entries[i].file.st_size) >= size)
            unlinkat(folder, entries[i].name, 0);
    free(entries);
}
