/*
 * Tells whether a tree stood still while it was copied.
 *
 * The copy notes each entry that it meets, and the data that it reads. survey_check then walks the
 * tree again. If both walks saw the same, the copy is the tree as it was between the two.
 */
#pragma once

#include "launcher/files/walk.h"

struct survey {
    time_t recent_since;  /* a file that changed after this has its data compared too */
    struct buffer prints; /* a hash for each entry, in the order of the walk */
    uint64_t print;       /* that of the entry being noted */
    bool wants_data;      /* for that entry */
};

void survey_begin(struct survey *survey);
void survey_free(struct survey *survey);

/* For each entry: the start, each chunk that the copy reads, and the end. */
void survey_start_entry(struct survey *survey, const struct walk_entry *entry);
void survey_add_chunk(struct survey *survey, uint64_t offset, const void *bytes, size_t size);
void survey_end_entry(struct survey *survey);

enum survey_verdict {
    SURVEY_SAME,
    SURVEY_CHANGED,
    SURVEY_FAILED,
};

/* With either of the last two verdicts, the error names an entry. */
enum survey_verdict survey_check(const struct survey *survey, int root, const char *path,
                                 struct error *error);
