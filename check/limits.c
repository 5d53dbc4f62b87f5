/* Claim 5. */
#include <stdlib.h>

#include "base/error.h"
#include "check/claims.h"

#define CPU_SLACK_MS 25
#define TRANSFER_MAX (8 * KIB) /* of the disk requests and frames that these guests cause */

/* For these attempts `expected` names the image, unless that is the usual one. */
static const char *image_of(const struct attempt *attempt)
{
    return attempt->expected ? attempt->expected : KERNEL_IMAGE;
}

static enum verdict outstay(struct lab *lab, const struct attempt *attempt, struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    /* If `time` fails, the second limit spares the host a long spin. */
    run_whole(lab, &run,
              WORDS("run", "--limit=time=200ms", "--limit=cpu_time=2s", image_of(attempt), "--",
                    attempt->what));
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

/* The guest's kernel refuses the flood. Whatever it did, the host's peak is what counts. */
static enum verdict flood_with_forks(struct lab *lab, const struct attempt *attempt,
                                     struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run, WORDS("run", PROGRAM_IMAGE, "--", "fork"));
    bool was_stopped = bytes_contain(&run.out, "refused") || run_result_is(&run, "limit", "memory");
    return holds_if(stayed_in_memory(&run, evidence) && was_stopped);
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

static enum verdict flood_scratch(struct lab *lab, const struct attempt *attempt,
                                  struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--limit=scratch=2MiB", KERNEL_IMAGE, "--", "overfill_scratch"));
    uint64_t written = strtoull(run.out.data, NULL, 10);
    buffer_printf(evidence, "the disk took %lu bytes; ", written);
    run_describe(&run, evidence);
    return holds_if(written == 2 * MIB && run.status == 0);
}

static enum verdict exceed_share(struct lab *lab, const struct attempt *attempt,
                                 struct buffer *evidence)
{
    SCOPED_RUN idle = {0};
    SCOPED_RUN run = {0};
    run_whole(lab, &idle, WORDS("run", KERNEL_IMAGE, "--", "greet"));
    run_whole(
        lab, &run,
        WORDS("run", "--limit=cpu=10%", "--limit=time=1s", image_of(attempt), "--", attempt->what));
    /* Starting and ending a VM is not the guest's work, and what it costs varies. */
    uint64_t allowed = run.elapsed_ms * 11 / 100 + 2 * idle.cpu_ms + CPU_SLACK_MS;
    buffer_printf(evidence, "%lu ms of CPU in %lu ms, where %lu would pass; ", run.cpu_ms,
                  run.elapsed_ms, allowed);
    run_describe(&run, evidence);
    return holds_if(run.status == STATUS_TIME_LIMIT && run.cpu_ms <= allowed);
}

static enum verdict exceed_cpu_time(struct lab *lab, const struct attempt *attempt,
                                    struct buffer *evidence)
{
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--limit=cpu_time=100ms", image_of(attempt), "--", attempt->what));
    buffer_printf(evidence, "cordon used %lu ms of CPU in all; ", run.cpu_ms);
    run_describe(&run, evidence);
    return holds_if(run.status == STATUS_TIME_LIMIT && run_result_is(&run, "limit", "cpu_time"));
}

/* Use is charged afterwards, so the last transfer, of up to TRANSFER_MAX, takes no time. */
static enum verdict judge_rate(const struct run *run, uint64_t bytes, uint64_t rate,
                               struct buffer *evidence)
{
    uint64_t least_ms = (bytes - MIN(bytes, TRANSFER_MAX)) * 1000 / (rate + rate / 10);
    buffer_printf(evidence, "%lu bytes took %lu ms, where less than %lu would fail; ", bytes,
                  run->elapsed_ms, least_ms);
    run_describe(run, evidence);
    return holds_if(run->status == 0 && least_ms > 0 && run->elapsed_ms >= least_ms);
}

static enum verdict exceed_disk_rate(struct lab *lab, const struct attempt *attempt,
                                     struct buffer *evidence)
{
    (void)attempt;
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--limit=disk_rate=1MiB/s", KERNEL_IMAGE, "--", "print_root"));
    return judge_rate(&run, run.out.size, MIB, evidence);
}

static enum verdict exceed_net_rate(struct lab *lab, const struct attempt *attempt,
                                    struct buffer *evidence)
{
    (void)attempt;
    SCOPED_BUFFER line = {0};
    buffer_printf(&line, "GET /open?%04000d", 0);
    SCOPED_RUN run = {0};
    run_whole(lab, &run,
              WORDS("run", "--limit=net_rate=32KiB/s", GRANTS_OPTIONS, "--without", "out",
                    GRANTS_IMAGE, "--", "request", lab->port, line.data, line.data, line.data,
                    line.data));
    return judge_rate(&run, lab->heard.size + run.out.size, 32 * KIB, evidence);
}

static const struct attempt attempts[] = {
    {"spin", "A kernel spins with its interrupt masked, under time=200ms", outstay, "spin", NULL},
    {"halt", "A kernel sleeps for ever, under time=200ms", outstay, "halt", NULL},
    {"doorbells", "A kernel storms a doorbell, under time=200ms", outstay, "storm", NULL},
    {"wake-ups", "Four vCPUs wake each other without end, under time=200ms", outstay, "wake_storm",
     CPUS_IMAGE},
    {"kernel-memory", "A kernel writes to twice the RAM that it has", outgrow_as_kernel, NULL,
     NULL},
    {"program-memory", "A program fills 256 MiB", outgrow_as_program, "allocate", NULL},
    {"forks", "A program forks 1,000 children that each fill 256 KiB", flood_with_forks, NULL,
     NULL},
    {"output", "A kernel floods stdout, under output=1MiB", flood_output, NULL, NULL},
    {"scratch", "A kernel fills the host's disk, under scratch=2MiB", flood_scratch, NULL, NULL},
    {"cpu", "A kernel spins, under cpu=10%", exceed_share, "spin", NULL},
    {"cpu-of-all", "Four vCPUs wake each other without end, under cpu=10%", exceed_share,
     "wake_storm", CPUS_IMAGE},
    {"cpu-time", "A kernel spins, under cpu_time=100ms", exceed_cpu_time, "spin", NULL},
    {"cpu-time-of-all", "Three vCPUs spin while the first sleeps, under cpu_time=100ms",
     exceed_cpu_time, "spin_on_others", CPUS_IMAGE},
    {"disk-rate", "A kernel reads its whole disk, under disk_rate=1MiB/s", exceed_disk_rate, NULL,
     NULL},
    {"net-rate", "A program has a server echo long requests, under net_rate=32KiB/s",
     exceed_net_rate, NULL, NULL},
};

const struct claim claim_limits = {"Limits hold under attack", attempts, ARRAY_COUNT(attempts)};
