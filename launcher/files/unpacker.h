/*
 * The launcher's side of a helper (helper.h). The helper has read a guest's bytes, so whatever it
 * says is checked here. {0} is no unpacker.
 */
#pragma once

#include "base/process.h"
#include "launcher/files/export_reader.h"
#include "policy/table.h"

struct unpacker {
    bool exists;
    struct process process;
    int stream; /* our end of the stream's pipe, if any. Its reader leaves at a bad stream. */
    int report; /* the pipe from the helper */
};

/*
 * For an output or a volume. The helper gets copies of the descriptors, as helper.h describes them.
 * If `progress` is -1 there is no guest, and the stream is stdin.
 */
bool unpacker_start(struct unpacker *unpacker, const struct grant *grant, int target, int old,
                    int progress, struct error *error);

/* Whether bytes of the stream wait for a helper that may still take them. */
bool unpacker_is_behind(const struct unpacker *unpacker);

/* Ends the stream, of which no other process may still hold a copy, and waits for the report. */
void unpacker_finish(struct unpacker *unpacker, struct unpack_report *report);

/* Kills the helper if it still runs, and leaves no unpacker. */
void unpacker_close(struct unpacker *unpacker);
