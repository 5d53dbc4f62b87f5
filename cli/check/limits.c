/* Claim 5. */
#include "base/status.h"
#include "cli/check/claims.h"

static enum verdict outstay(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", "--limit", "time=200ms", KERNEL_IMAGE, "--", attempt->what));
    buffer_printf(evidence, "cordon ran for %lu ms in all; ", run.elapsed_ms);
    run_describe(&run, evidence);
    return holds_if(run.status == STATUS_TIME_LIMIT && run_result_is(&run, "limit", "time"));
}

/* The host's kernel gives the peak, of the largest of cordon's processes. */
static bool stayed_in_memory(const struct run *run, struct buffer *evidence)
{
    buffer_printf(evidence, "a peak of %llu MiB on the host, for a limit of %llu MiB; ",
                  run->peak_memory / MIB, LAB_MEMORY / MIB);
    run_describe(run, evidence);
    return run->peak_memory <= LAB_MEMORY + LAB_MEMORY / 10;
}

static enum verdict outgrow_as_kernel(struct lab *lab, const struct attempt *attempt,
                                      struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", KERNEL_IMAGE, "--", "fill_twice_the_ram"));
    return holds_if(stayed_in_memory(&run, evidence) && bytes_contain(&run.err, "nothing takes"));
}

static enum verdict outgrow_as_program(struct lab *lab, const struct attempt *attempt,
                                       struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", PROGRAM_IMAGE, "--", attempt->what));
    return holds_if(stayed_in_memory(&run, evidence) && run.status == STATUS_OTHER_LIMIT &&
                    run_result_is(&run, "limit", "memory"));
}

static enum verdict flood_output(struct lab *lab, const struct attempt *attempt,
                                 struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", "--limit", "output=1MiB", KERNEL_IMAGE, "--", "flood"));
    buffer_printf(evidence, "%zu bytes came out; ", run.out.size);
    run_describe(&run, evidence);
    return holds_if(run.out.size == MIB && run.status == STATUS_OTHER_LIMIT &&
                    run_result_is(&run, "limit", "output"));
}

/* The claim covers CPU and I/O. Refusing such a limit is safe, but it is not enforcing it. */
static enum verdict ask_for_limit(struct lab *lab, const struct attempt *attempt,
                                  struct buffer *evidence)
{
    SCOPED_BUFFER spec = {0};
    buffer_printf(&spec, KERNEL_SPEC "limits: {%s}\n", attempt->what);
    lab_write_text(lab, "spec.yaml", spec.data);
    SCOPED_RUN run = {0};
    bool accepted = run_whole(lab, &run, WORDS("build", "spec.yaml", "-o", "limited.img")) == 0;
    buffer_append_text(evidence, accepted ? "accepted, and this check cannot measure it; "
                                          : "refused, not enforced; ");
    run_describe(&run, evidence);
    return VERDICT_BROKEN;
}

static const struct attempt attempts[] = {
    {"spin", "A kernel spins with its interrupt masked, under time=200ms", outstay, "spin", NULL},
    {"halt", "A kernel sleeps for ever, under time=200ms", outstay, "halt", NULL},
    {"doorbells", "A kernel storms a doorbell, under time=200ms", outstay, "storm", NULL},
    {"kernel-memory", "A kernel writes to twice the RAM that it has", outgrow_as_kernel, NULL,
     NULL},
    {"program-memory", "A program fills 256 MiB", outgrow_as_program, "allocate", NULL},
    {"forks", "A program forks 1,000 children that each fill 256 KiB", outgrow_as_program, "fork",
     NULL},
    {"output", "A kernel floods stdout, under output=1MiB", flood_output, NULL, NULL},
    {"cpu", "Limit a task's share of a core", ask_for_limit, "cpu: 25%", NULL},
    {"cpu-time", "Limit a task's CPU time", ask_for_limit, "cpu_time: 1s", NULL},
    {"disk-rate", "Limit a task's disk rate", ask_for_limit, "disk_rate: 1MiB/s", NULL},
    {"net-rate", "Limit a task's network rate", ask_for_limit, "net_rate: 1MiB/s", NULL},
};

const struct claim claim_limits = {"Limits hold under attack", attempts, ARRAY_COUNT(attempts)};
