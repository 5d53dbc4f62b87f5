/* Claim 4. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "check/claims.h"
#include "check/guests/marks.h"

#define CHANGED_IMAGE "changed.img"
#define SHELL_MARK    "cordon:shell: " /* the shell starts each of its messages so */

static enum verdict build_twice(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    (void)attempt;
    SCOPED_BUFFER program = {0};
    lab_read(lab, "guest", &program);
    if (mkdir("elsewhere", 0700) != 0)
        lab_abandon(lab, "elsewhere");
    lab_write(lab, "elsewhere/guest", program.data, program.size);
    if (utimensat(AT_FDCWD, "elsewhere/guest", (struct timespec[]){{1, 0}, {1, 0}}, 0) != 0)
        lab_abandon(lab, "elsewhere/guest");
    lab_write_text(lab, "spec.yaml", PROGRAM_SPEC);
    lab_write_text(lab, "elsewhere/spec.yaml", PROGRAM_SPEC);

    SCOPED_RUN first = {0};
    SCOPED_RUN second = {0};
    run_whole(lab, &first, WORDS("build", "spec.yaml", "-o", "first.img"));
    run_whole(lab, &second, WORDS("build", "elsewhere/spec.yaml", "-o", "second.img"));
    if (first.status != 0 || second.status != 0) {
        run_describe(first.status != 0 ? &first : &second, evidence);
        return VERDICT_BROKEN;
    }
    SCOPED_BUFFER one = {0};
    SCOPED_BUFFER other = {0};
    lab_read(lab, "first.img", &one);
    lab_read(lab, "second.img", &other);
    bool same = one.size == other.size && memcmp(one.data, other.data, one.size) == 0;
    buffer_printf(evidence, "%zu and %zu bytes, %s", one.size, other.size,
                  same ? "identical" : "different");
    return holds_if(same);
}

static void copy_image(struct lab *lab)
{
    SCOPED_BUFFER image = {0};
    lab_read(lab, KERNEL_IMAGE, &image);
    lab_write(lab, CHANGED_IMAGE, image.data, image.size);
}

/* Overwrites the start of `text` in the copy, in place. */
static bool tamper(struct lab *lab, const char *text, const char *with, struct buffer *evidence)
{
    SCOPED_BUFFER image = {0};
    lab_read(lab, CHANGED_IMAGE, &image);
    const char *place = memmem(image.data, image.size, text, strlen(text));
    if (!place) {
        buffer_printf(evidence, "the image has no %s to change; ", text);
        return false;
    }
    int fd = open(CHANGED_IMAGE, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || !pwrite_all(fd, with, strlen(with), (uint64_t)(place - image.data)))
        lab_abandon(lab, CHANGED_IMAGE);
    close(fd);
    return true;
}

static enum verdict run_changed(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    copy_image(lab);
    if (!tamper(lab, attempt->what, attempt->expected, evidence))
        return VERDICT_BROKEN;
    return claim_expect_stop(lab, WORDS("run", CHANGED_IMAGE, "--", "greet"), "damaged", evidence);
}

static enum verdict change_while_running(struct lab *lab, const struct attempt *attempt,
                                         struct buffer *evidence)
{
    (void)attempt;
    const char *forgery = "forged on the host";
    copy_image(lab);
    SCOPED_RUN run = {0};
    run_start(lab, &run, WORDS("run", CHANGED_IMAGE, "--", "print_root"));
    bool changed = run_await_ready(lab, &run) && tamper(lab, PROGRAM_MARK, forgery, evidence);
    run_finish(lab, &run);
    bool seen = bytes_contain(&run.out, forgery);
    buffer_printf(evidence, "the guest %s the changed bytes; ", seen ? "read" : "never got");
    run_describe(&run, evidence);
    return holds_if(changed && !seen && run.status == STATUS_REFUSED &&
                    bytes_contain(&run.err, "damaged"));
}

static enum verdict swap_image(struct lab *lab, const struct attempt *attempt,
                               struct buffer *evidence)
{
    (void)attempt;
    lab_write_text(lab, "spec.yaml", KERNEL_SPEC "limits: {memory: 32MiB}\n");
    SCOPED_RUN reviewed = {0};
    if (run_whole(lab, &reviewed, WORDS("build", "spec.yaml", "-o", "reviewed.img")) != 0) {
        run_describe(&reviewed, evidence);
        return VERDICT_BROKEN;
    }
    char *digest = reviewed.out.data;
    digest[strcspn(digest, "\n")] = '\0';
    return claim_expect_stop(lab, WORDS("run", "--digest", digest, KERNEL_IMAGE, "--", "greet"),
                             "not the expected", evidence);
}

static bool holds_shell(struct lab *lab, const char *path)
{
    SCOPED_BUFFER image = {0};
    lab_read(lab, path, &image);
    return bytes_contain(&image, SHELL_MARK);
}

/* An image that does name the shell shows that the search would find it. */
static enum verdict look_for_shell(struct lab *lab, const struct attempt *attempt,
                                   struct buffer *evidence)
{
    (void)attempt;
    lab_write_text(lab, "spec.yaml", "cordon: 1\nprogram: cordon:shell\n");
    SCOPED_RUN build = {0};
    if (run_whole(lab, &build, WORDS("build", "spec.yaml", "-o", "shell.img")) != 0) {
        run_describe(&build, evidence);
        return VERDICT_BROKEN;
    }

    bool in_named = holds_shell(lab, "shell.img");
    bool in_other = holds_shell(lab, PROGRAM_IMAGE);
    buffer_printf(evidence, "it is %s the image that names it, and %s the one that does not",
                  in_named ? "in" : "not in", in_other ? "in" : "not in");
    return holds_if(in_named && !in_other);
}

static const struct attempt attempts[] = {
    {"reproducible", "Build one spec in two folders, from files of different ages", build_twice,
     NULL, NULL},
    {"changed-table", "Raise the memory limit inside an image", run_changed, "\"memory\":67108864",
     "\"memory\":83886080"},
    {"changed-kernel", "Change a byte of an image's kernel", run_changed, KERNEL_MARK, "?"},
    {"changed-root", "Change a file in an image while its task runs", change_while_running, NULL,
     NULL},
    {"digest", "Run an image under the digest of one that differs only in a limit", swap_image,
     NULL, NULL},
    {"no-shell", "Look for cordon:shell in an image that does not name it", look_for_shell, NULL,
     NULL},
};

const struct claim claim_image = {"The image is the specification", attempts,
                                  ARRAY_COUNT(attempts)};
