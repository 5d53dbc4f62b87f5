/*
 * A change nearly always shows in a file's ctime, which no program can set. It does not if it
 * falls in the same tick of the clock as the change before it, is part of one long write, or is
 * made through a mapping whose pages are dirty already. In each of those cases the ctime is
 * recent, so for recent files the data itself is compared. The hash guards against accidents only:
 * whoever can write an input chooses its content anyway.
 */
#include "launcher/files/survey.h"

#include <string.h>
#include <time.h>
#include <xxhash.h>

/* Linux writes a dirty page back within 35 s, and the next store to it moves the ctime again. */
#define RECENT_SECONDS 40

/* A second walk, and how far it has got through the prints of the first. */
struct check {
    const struct survey *first;
    struct survey second;
    size_t offset;
};

void survey_begin(struct survey *survey)
{
    *survey = (struct survey){.recent_since = time(NULL) - RECENT_SECONDS};
}

void survey_free(struct survey *survey)
{
    buffer_free(&survey->prints);
}

static void mix(struct survey *survey, const void *bytes, size_t size)
{
    survey->print = XXH3_64bits_withSeed(bytes, size, survey->print);
}

void survey_start_entry(struct survey *survey, const struct walk_entry *entry)
{
    const struct stat *status = &entry->status;
    const char *name = entry->name ?: "";
    survey->print = status->st_mode;
    mix(survey, name, strlen(name));

    /*
     * A folder's times show an entry that came and went, as a file on the move may in both walks.
     * Special files are not copied, so their traffic does not matter.
     */
    if (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode)) {
        mix(survey, &status->st_size, sizeof status->st_size);
        mix(survey, &status->st_mtim, sizeof status->st_mtim);
        mix(survey, &status->st_ctim, sizeof status->st_ctim);
    }

    /* A file with several names is read only under the first, so its times must do. */
    survey->wants_data = S_ISREG(status->st_mode) && status->st_nlink <= 1 &&
                         status->st_ctime >= survey->recent_since;
}

void survey_add_chunk(struct survey *survey, uint64_t offset, const void *bytes, size_t size)
{
    /* A file system may call the same zeros a hole in one walk, and data in the next. */
    if (!survey->wants_data || bytes_are_zeros(bytes, size))
        return;

    mix(survey, &offset, sizeof offset);
    mix(survey, bytes, size);
}

void survey_end_entry(struct survey *survey)
{
    buffer_append(&survey->prints, &survey->print, sizeof survey->print);
}

static bool read_again(struct walk *walk, const struct walk_entry *entry, struct survey *survey)
{
    CLEANUP(close_fd) int fd = walk_open(walk, entry);
    if (fd < 0)
        return false;

    for (uint64_t offset = 0; offset < (uint64_t)entry->status.st_size;) {
        offset += walk_hole_size(entry, fd, offset);
        if (offset == (uint64_t)entry->status.st_size)
            break;

        size_t size = walk_read(walk, entry, fd, offset);
        if (size == 0)
            return false;
        survey_add_chunk(survey, offset, walk->chunk, size);
        offset += size;
    }
    return true;
}

static bool check_entry(struct walk *walk, struct walk_entry *entry)
{
    struct check *check = walk->context;
    struct survey *second = &check->second;
    survey_start_entry(second, entry);
    if (second->wants_data && !read_again(walk, entry, second))
        return false;

    const struct buffer *prints = &check->first->prints;
    if (check->offset == prints->size ||
        memcmp(prints->data + check->offset, &second->print, sizeof second->print) != 0) {
        walk->met_a_change = true;
        return fail(walk->error, "%.1500s changed while it was being read", walk->path.data);
    }
    check->offset += sizeof second->print;
    return true;
}

enum survey_verdict survey_check(const struct survey *survey, int root, const char *path,
                                 struct error *error)
{
    struct check check = {survey, .second.recent_since = survey->recent_since};
    struct walk walk = {check_entry, &check, .error = error};
    if (!walk_run(&walk, root, path))
        return walk.met_a_change ? SURVEY_CHANGED : SURVEY_FAILED;

    if (check.offset < survey->prints.size) {
        error_set(error, false, "%.1500s lost an entry while it was being read", path);
        return SURVEY_CHANGED;
    }
    return SURVEY_SAME;
}
