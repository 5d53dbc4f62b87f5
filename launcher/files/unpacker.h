/*
 * The launcher's side of a helper (helper.h). The helper has read a guest's bytes, so whatever it
 * says is checked here. {0} is no unpacker.
 */
#pragma once

#include "base/process.h"
#include "launcher/files/export_reader.h"
#include "policy/table.h"

enum unpacker_state {
    UNPACKER_NONE,
    UNPACKER_WAITING,   /* no byte of the stream has come */
    UNPACKER_READING,   /* the stream has begun */
    UNPACKER_REPORTING, /* the helper has no more progress to tell */
};

struct unpacker {
    enum unpacker_state state;
    struct process process;
    int stream; /* the pipe that takes the export stream. Its reader leaves at a bad stream. */
    int report; /* the pipe from the helper */
    uint64_t work, work_max; /* the export_work done so far, and the most that the quota allows */
};

/* `kind` is GRANT_OUTPUT or GRANT_VOLUME. The helper gets a copy of `target`, which it fills. */
bool unpacker_start(struct unpacker *unpacker, enum grant_kind kind, uint64_t quota, int target,
                    struct error *error);

/* The same for a stream that another process writes. `stream` in the unpacker is then -1. */
bool unpacker_start_on(struct unpacker *unpacker, int stream, enum grant_kind kind, uint64_t quota,
                       int target, struct error *error);

/*
 * Updates `state` and `work`. Until the state is UNPACKER_REPORTING, call it whenever `report` is
 * readable, or a long stream comes to a halt.
 */
void unpacker_hear(struct unpacker *unpacker);

/* Whether bytes of the stream wait for the helper to take them. */
bool unpacker_is_behind(const struct unpacker *unpacker);

/* Ends the stream, of which no other process may still hold a copy, and waits for the report. */
void unpacker_finish(struct unpacker *unpacker, struct unpack_report *report);

/* Kills the helper if it still runs, and leaves no unpacker. */
void unpacker_close(struct unpacker *unpacker);
