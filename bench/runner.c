/*
 * Times whole processes, from before exec to after exit. Each round runs every command once, in an
 * order shuffled afresh, so that all of them meet the same noise. bench/run supplies the arguments:
 *
 *     runner TITLE ROUNDS RESET JSON-FILE { LABEL BASELINE TARGET WORD-COUNT WORD... }...
 *
 * RESET is a shell command that runs, untimed, after each timed one. BASELINE is the label of the
 * command whose median divides this one's, and TARGET the ratio to stay within. Those three may be
 * empty. Each command reads the file that $INPUT names, if any. A table goes to stdout.
 */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "vmm/backend.h"

#define ROUNDS_FOR_P99     100 /* with fewer, the 99th percentile is only the maximum */
#define ROUNDS_PER_WARM_UP 10

struct command {
    const char *label, *baseline;
    double target;
    char **argv;
    double *ms;
};

struct group {
    const char *title;
    size_t rounds;
    char *reset;
    struct command *commands;
    size_t count;
};

__attribute__((noreturn)) static void die(const char *what, const char *why)
{
    fprintf(stderr, "bench: %s: %s\n", what, why);
    exit(1);
}

static double time_ms(const char *label, char **argv)
{
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, getenv("INPUT") ?: "/dev/null",
                                     O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    pid_t pid;
    int status;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    int error = posix_spawn(&pid, argv[0], &streams, NULL, argv, environ);
    if (error || waitpid(pid, &status, 0) < 0)
        die(argv[0], strerror(error ?: errno));
    uint64_t end = clock_ns(CLOCK_MONOTONIC);

    posix_spawn_file_actions_destroy(&streams);
    if (status != 0)
        die(label, "the command failed, so its time means nothing");
    return (double)(end - start) / (double)NS_PER_MS;
}

static void run_round(const struct group *group, size_t *order, size_t round)
{
    for (size_t i = 0; i < group->count; i++) {
        size_t other = (size_t)random() % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (size_t i = 0; i < group->count; i++) {
        const struct command *command = &group->commands[order[i]];
        command->ms[round] = time_ms(command->label, command->argv);
        if (*group->reset)
            time_ms(group->reset, (char *[]){"/bin/sh", "-c", group->reset, NULL});
    }
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void measure(const struct group *group)
{
    size_t *order = xcalloc(group->count, sizeof *order);
    for (size_t i = 0; i < group->rounds / ROUNDS_PER_WARM_UP; i++)
        run_round(group, order, 0);
    for (size_t round = 0; round < group->rounds; round++)
        run_round(group, order, round);
    for (size_t i = 0; i < group->count; i++)
        qsort(group->commands[i].ms, group->rounds, sizeof(double), compare_doubles);
    free(order);
}

/* By nearest rank. */
static double percentile(const struct group *group, const struct command *command, size_t percent)
{
    return command->ms[(group->rounds * percent + 99) / 100 - 1];
}

static const struct command *find(const struct group *group, const char *label)
{
    for (size_t i = 0; i < group->count; i++) {
        if (strcmp(group->commands[i].label, label) == 0)
            return &group->commands[i];
    }
    die(label, "no command has this label");
}

static json_t *report_command(const struct group *group, const struct command *command)
{
    double p50 = percentile(group, command, 50), p99 = percentile(group, command, 99);
    json_t *record = json_pack("{ss sf sf}", "label", command->label, "p50_ms", p50,
                               group->rounds >= ROUNDS_FOR_P99 ? "p99_ms" : "max_ms", p99);
    printf("  %-32s %10.2f %10.2f", command->label, p50, p99);
    if (*command->baseline) {
        double ratio = p50 / percentile(group, find(group, command->baseline), 50);
        json_object_set_new(record, "baseline", json_string(command->baseline));
        json_object_set_new(record, "ratio", json_real(ratio));
        printf("  %6.2f x %s", ratio, command->baseline);
        if (command->target > 0) {
            json_object_set_new(record, "target", json_real(command->target));
            printf(" (%s %g)", ratio <= command->target ? "within" : "MISSES", command->target);
        }
    }
    putchar('\n');
    return record;
}

static void report(const struct group *group, const char *path)
{
    const char *backend = backend_name();
    printf("%s (%zu rounds, KVM backend %s)\n  %-32s %10s %10s\n", group->title, group->rounds,
           backend, "", "p50 ms", group->rounds >= ROUNDS_FOR_P99 ? "p99 ms" : "max ms");
    json_t *commands = json_array();
    for (size_t i = 0; i < group->count; i++)
        json_array_append_new(commands, report_command(group, &group->commands[i]));
    putchar('\n');

    json_t *all = json_load_file(path, 0, NULL)
                      ?: json_pack("{si ss s[]}", "version", 1, "backend", backend, "groups");
    json_array_append_new(json_object_get(all, "groups"),
                          json_pack("{ss sI so}", "title", group->title, "rounds",
                                    (json_int_t)group->rounds, "commands", commands));
    if (json_dump_file(all, path, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) != 0)
        die(path, strerror(errno));
    json_decref(all);
}

static void parse_commands(struct group *group, char **words, size_t left)
{
    group->commands = xcalloc(left, sizeof *group->commands);
    while (left > 0) {
        size_t length = left > 4 ? strtoul(words[3], NULL, 10) : 0;
        if (length == 0 || length > left - 4)
            die(words[0], "the command is cut short");
        char **argv = xcalloc(length + 1, sizeof *argv);
        memcpy(argv, words + 4, length * sizeof *argv);
        group->commands[group->count++] =
            (struct command){words[0], words[1], strtod(words[2], NULL), argv,
                             xcalloc(group->rounds, sizeof(double))};
        words += 4 + length;
        left -= 4 + length;
    }
}

int main(int argc, char **argv)
{
    size_t rounds = argc > 5 ? strtoul(argv[2], NULL, 10) : 0;
    if (rounds == 0)
        die("usage", "runner TITLE ROUNDS RESET JSON-FILE COMMAND...; bench/run calls it");
    struct group group = {.title = argv[1], .rounds = rounds, .reset = argv[3]};
    parse_commands(&group, argv + 5, (size_t)argc - 5);
    measure(&group);
    report(&group, argv[4]);
    return 0;
}
