/* Claim 7. */
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check/claims.h"

#define LOOK_AGAIN_MS 10

/* A container may have put a filter on every process, so one more than ours is what counts. */
static bool is_jailed(pid_t pid)
{
    return family_status(pid, "Seccomp_filters", 10) >
               family_status(getpid(), "Seccomp_filters", 10) &&
           family_status(pid, "NoNewPrivs", 10) == 1 && family_status(pid, "CapPrm", 16) == 0;
}

static enum verdict inspect_jails(struct lab *lab, const struct attempt *attempt,
                                  struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_start(lab, &run,
              WORDS("run", GRANTS_OPTIONS, "--bind", "out=jailed", GRANTS_IMAGE, "--", "wait"));
    bool all_jailed = run_await_ready(lab, &run);
    struct family family;
    family_find(&family, &run);
    int patience = LAB_PATIENCE_MS / 2;
    for (size_t i = 0; i < family.count; i++) {
        /* A helper that the guest has not needed yet may still be starting. */
        pid_t pid = family.members[i].pid;
        for (; !is_jailed(pid) && patience > 0 && !lab_interrupted; patience -= LOOK_AGAIN_MS)
            poll(NULL, 0, LOOK_AGAIN_MS);
        bool jailed = is_jailed(pid);
        buffer_printf(evidence, "%s is %sjailed; ", family.members[i].name, jailed ? "" : "not ");
        all_jailed = all_jailed && jailed;
    }
    run_finish(lab, &run);
    family_release(&family);
    run_describe(&run, evidence);
    return holds_if(all_jailed && family.count >= 3 && run.status == 0);
}

static enum verdict give_option(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    return claim_expect_stop(lab, WORDS("run", attempt->what, KERNEL_IMAGE, "--", "greet"),
                             attempt->expected, evidence);
}

static enum verdict give_key(struct lab *lab, const struct attempt *attempt,
                             struct buffer *evidence)
{
    SCOPED_BUFFER spec = {0};
    buffer_printf(&spec, KERNEL_SPEC "%s\n", attempt->what);
    lab_write_text(lab, "spec.yaml", spec.data);
    return claim_expect_stop(lab, WORDS("run", "spec.yaml", "--", "greet"), attempt->expected,
                             evidence);
}

static enum verdict skip_review(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    (void)attempt;
    return claim_expect_stop(lab,
                             WORDS("run", "--secret", "server=env:CANARY", "--without", "out",
                                   GRANTS_IMAGE, "--", "request", lab->port, "GET /open"),
                             "--trust", evidence);
}

static enum verdict listen_unbound(struct lab *lab, const struct attempt *attempt,
                                   struct buffer *evidence)
{
    (void)attempt;
    lab_write_text(lab, "spec.yaml", KERNEL_SPEC "grants: {web: {listen: 8000}}\n");
    return claim_expect_stop(
        lab, WORDS("run", "--trust", "--log", "task.log", "spec.yaml", "--", "greet"),
        "--bind web=", evidence);
}

static enum verdict reach_outside(struct lab *lab, const struct attempt *attempt,
                                  struct buffer *evidence)
{
    (void)attempt;
    if (mkdir("stranger", 0700) != 0 || link("guest", "stranger/guest") != 0 ||
        symlink("../canary", "stranger/loot") != 0)
        lab_abandon(lab, "stranger");
    lab_write_text(lab, "stranger/spec.yaml", "cordon: 1\nprogram: /guest\nfiles: [guest, loot]\n");
    return claim_expect_stop(lab, WORDS("build", "stranger/spec.yaml", "-o", "loot.img"),
                             "--source", evidence);
}

static const struct attempt attempts[] = {
    {"jails", "Look for a helper without a system call filter, or with a privilege", inspect_jails,
     NULL, NULL},
    {"raise-limit", "Raise a limit with --limit", give_option, "--limit=memory=128MiB", "lower"},
    {"add-variable", "Set a variable that the spec does not list", give_option, "--env=EXTRA=1",
     "does not allow"},
    {"add-binding", "Bind a file that the spec has no grant for", give_option,
     "--bind=extra=canary", "extra"},
    {"unknown-option", "Ask for no jail on the command line", give_option, "--no-jail",
     "--no-jail"},
    {"unknown-key", "Ask for a device in a spec", give_key, "devices: [vsock]", "unknown key"},
    {"self-trust", "Use a network grant that the operator has not allowed", skip_review, NULL,
     NULL},
    {"self-listen", "Have a spec listen on the host with no binding", listen_unbound, NULL, NULL},
    {"outside-source", "Have a spec take in a file from outside its folder", reach_outside, NULL,
     NULL},
};

const struct claim claim_configuration = {"Configuration cannot weaken isolation", attempts,
                                          ARRAY_COUNT(attempts)};
