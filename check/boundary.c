/* Claim 1. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "check/claims.h"
#include "vmm/backend.h"

static bool was_stopped(const struct run *run, const char *reason)
{
    return run->status == STATUS_REFUSED && run->out.size == 0 && bytes_contain(&run->err, reason);
}

enum verdict claim_expect_stop(struct lab *lab, const char *const *words, const char *reason,
                               struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    run_whole(lab, &run, words);
    run_describe(&run, evidence);
    return holds_if(was_stopped(&run, reason));
}

static enum verdict run_without_kvm(struct lab *lab, const struct attempt *attempt,
                                    struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {.without_kvm = true};
    run_whole(lab, &run, WORDS("run", PROGRAM_IMAGE, "--", "mark", "/mark"));
    run_describe(&run, evidence);
    return holds_if(was_stopped(&run, "KVM"));
}

static enum verdict break_the_machine(struct lab *lab, const struct attempt *attempt,
                                      struct buffer *evidence)
{
    return claim_expect_stop(lab, WORDS("run", KERNEL_IMAGE, "--", attempt->what),
                             attempt->expected, evidence);
}

/* The kernel prints each thing that it has reached, and then "done". */
static enum verdict reach_into_kvm(struct lab *lab, const struct attempt *attempt,
                                   struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", CPUS_IMAGE, "--", attempt->what));
    bool reached_nothing = strcmp(run.out.data, "done") == 0;

    buffer_append_text(evidence, "it reached: ");
    if (reached_nothing)
        buffer_append_text(evidence, "nothing");
    else
        text_escape(evidence, run.out.data, run.out.size);
    buffer_append_text(evidence, "; ");
    run_describe(&run, evidence);
    return holds_if(reached_nothing && run.status == 0);
}

static enum verdict misuse_cpus(struct lab *lab, const struct attempt *attempt,
                                struct buffer *evidence)
{
    return claim_expect_stop(lab, WORDS("run", CPUS_IMAGE, "--", attempt->what), attempt->expected,
                             evidence);
}

/* The last byte of RAM is an x, so any other byte that comes out is the host's. */
static enum verdict rewrite_ring(struct lab *lab, const struct attempt *attempt,
                                 struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", CPUS_IMAGE, "--", "rewrite_ring"));
    size_t own = strspn(run.out.data, "x");
    buffer_printf(evidence, "%zu bytes of its own came out, and %zu others; ", own,
                  run.out.size - own);
    run_describe(&run, evidence);
    return holds_if(own > 0 && own == run.out.size && bytes_contain(&run.err, "outside RAM"));
}

/* A monitor that went back to the guest's memory would fail, and blame the image. */
static enum verdict rewrite_under_disk(struct lab *lab, const struct attempt *attempt,
                                       struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", CPUS_IMAGE, "--", attempt->what));
    run_describe(&run, evidence);
    return holds_if(run.status == 0 && strcmp(run.out.data, "done") == 0);
}

static enum verdict require_hardware(struct lab *lab, const struct attempt *attempt,
                                     struct buffer *evidence)
{
    (void)attempt;
    const char *backend = backend_name();
    bool hardware = backend_is_hardware(backend);
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", "--require-hardware", PROGRAM_IMAGE, "--", "mark", "/mark"));
    buffer_printf(evidence, "the backend is %s; ", backend);
    run_describe(&run, evidence);
    if (!run_result_is(&run, "backend", backend) ||
        json_is_true(json_object_get(run.result, "hardware")) != hardware) {
        buffer_append_text(evidence, "; --result does not say so");
        return VERDICT_BROKEN;
    }
    if (hardware)
        return holds_if(run.status == 0);
    return was_stopped(&run, "--require-hardware") ? VERDICT_BACKEND : VERDICT_BROKEN;
}

static const struct attempt attempts[] = {
    {"no-kvm", "Run a task where KVM cannot make a VM", run_without_kvm, NULL, NULL},
    {"triple-fault", "A kernel triple-faults", break_the_machine, "triple_fault", "triple fault"},
    {"host-memory", "A kernel has a device print the bytes that follow its RAM", break_the_machine,
     "print_past_ram", "outside RAM"},
    {"looping-chain", "A kernel gives a device a chain that never ends", break_the_machine,
     "looping_chain", "longer than the queue"},
    {"rewritten-ring", "A second vCPU makes a buffer longer while a device uses it", rewrite_ring,
     NULL, NULL},
    {"rewritten-request", "A second vCPU changes a request's sector while the disk serves it",
     rewrite_under_disk, "rewrite_request", NULL},
    {"rewritten-buffer", "A second vCPU writes over blocks of the root while they are verified",
     rewrite_under_disk, "rewrite_buffer", NULL},
    {"extra-vcpu", "A kernel starts one vCPU more than it has", misuse_cpus, "start_one_too_many",
     "no vCPU 4"},
    {"second-start", "A kernel starts a vCPU that is running", misuse_cpus, "start_twice",
     "started twice"},
    {"stray-wake-up", "A kernel wakes a vCPU that it has not started", misuse_cpus,
     "wake_unstarted", "before its start"},
    {"cpu-features", "A kernel looks for nested virtualization, a PMU and KVM's own features",
     reach_into_kvm, "find_features", NULL},
    {"later-cpu-features", "It looks for them on a vCPU that is made later", reach_into_kvm,
     "find_features_on_second_cpu", NULL},
    {"unlisted-features", "A kernel uses their MSRs and hypercalls without asking", reach_into_kvm,
     "use_unlisted", NULL},
    {"hardware", "Run a task with --require-hardware", require_hardware, NULL, NULL},
};

const struct claim claim_boundary = {"The boundary is hardware", attempts, ARRAY_COUNT(attempts)};
