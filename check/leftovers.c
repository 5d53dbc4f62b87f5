/* Claim 6. */
#include <fts.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "check/claims.h"

static enum verdict run_twice(struct lab *lab, const struct attempt *attempt,
                              struct buffer *evidence)
{
    bool fresh = true;
    for (int i = 1; i <= 2; i++) {
        SCOPED_RUN run = {0};
        run_whole(lab, &run,
                  WORDS("run", "--limit=memory=16MiB", attempt->what, "--", "mark", "/mark",
                        "/tmp/mark"));
        buffer_printf(evidence, "%srun %d: ", i > 1 ? "; " : "", i);
        text_escape(evidence, run.out.data, strcspn(run.out.data, "\n"));
        buffer_append_text(evidence, ", ");
        run_describe(&run, evidence);
        fresh = fresh && run.status == 0 && strcmp(run.out.data, "found nothing\n") == 0;
    }
    return holds_if(fresh);
}

static int by_name(const FTSENT **one, const FTSENT **other)
{
    return strcmp((*one)->fts_name, (*other)->fts_name);
}

/* Appends each path under the folder, in order, with a space before it. */
static void list_paths(struct lab *lab, char *folder, struct buffer *out)
{
    FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        lab_abandon(lab, folder);
    buffer_append_text(out, "");
    for (FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_level > 0 && entry->fts_info != FTS_DP)
            buffer_printf(out, " %s", entry->fts_path + strlen(folder) + 1);
    fts_close(walk);
}

static enum verdict litter(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    if (mkdir("clean", 0700) != 0 || mkdir("clean/home", 0700) != 0 ||
        mkdir("clean/tmp", 0700) != 0)
        lab_abandon(lab, "clean");
    const char *image = "../" GRANTS_IMAGE;
    SCOPED_RUN run = {.place = "clean"};
    run_whole(lab, &run,
              WORDS("run", "--without", "server", "--bind", "out=out", image, "--", "mark", "/mark",
                    "/tmp/mark", "/out/../beside", "/out/mark"));
    SCOPED_BUFFER paths = {0};
    list_paths(lab, "clean", &paths);
    buffer_append_text(evidence, "its folder, with its $HOME and $TMPDIR, holds:");
    text_escape(evidence, paths.data, paths.size);
    buffer_append_text(evidence, "; ");
    run_describe(&run, evidence);
    return holds_if(run.status == 0 && strcmp(paths.data, " home out out/mark tmp") == 0);
}

static enum verdict kill_launcher(struct lab *lab, const struct attempt *attempt,
                                  struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_start(lab, &run,
              WORDS("run", GRANTS_OPTIONS, "--bind", "out=killed", GRANTS_IMAGE, "--", "spin"));
    bool ready = run_await_ready(lab, &run);
    struct family family;
    family_find(&family, &run);
    kill(run.pid, SIGKILL);
    run_finish(lab, &run);
    bool all_gone = true;
    for (size_t i = 0; i < family.count; i++) {
        struct pollfd end = {family.members[i].pidfd, POLLIN, 0};
        bool gone = poll(&end, 1, all_gone ? LAB_PATIENCE_MS : 0) == 1;
        buffer_printf(evidence, "%s %s; ", family.members[i].name, gone ? "ended" : "lives on");
        all_gone = all_gone && gone;
    }
    family_release(&family);
    run_describe(&run, evidence);
    return holds_if(ready && family.count >= 3 && all_gone);
}

static enum verdict sweep(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    (void)attempt;
    const char *partial = "swept/.cordon-partial";
    if (mkdir("swept", 0700) != 0 || mkdir(partial, 0700) != 0)
        lab_abandon(lab, partial);
    lab_write_text(lab, "swept/.cordon-partial/half", "written");
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--without", "server", "--bind", "out=swept", GRANTS_IMAGE, "--", "mark",
                    "/out/mark"));
    bool gone = access(partial, F_OK) != 0 && access("swept/half", F_OK) != 0;
    buffer_printf(evidence, "the half-written file %s; ", gone ? "is gone" : "remains");
    run_describe(&run, evidence);
    return holds_if(gone && run.status == 0 && access("swept/mark", F_OK) == 0);
}

static const struct attempt attempts[] = {
    {"fresh-files", "A program looks for its last run's files, and leaves some", run_twice,
     PROGRAM_IMAGE, NULL},
    {"fresh-memory", "A kernel looks for its last run's bytes in RAM, and leaves some", run_twice,
     KERNEL_IMAGE, NULL},
    {"litter", "A program writes files inside and outside its output", litter, NULL, NULL},
    {"kill", "kill -9 the launcher of a spinning task that has grants", kill_launcher, NULL, NULL},
    {"sweep", "Start a task on an output that is half written", sweep, NULL, NULL},
};

const struct claim claim_leftovers = {"Nothing undeclared survives", attempts,
                                      ARRAY_COUNT(attempts)};
