/*
 * Runs a task to its end, and then a notebook in steps, through libcordon.
 *
 *   cc main.c $(pkg-config --cflags --libs cordon) -o /tmp/embed
 *   /tmp/embed ../cells-python/cordon.yaml
 */
#include <cordon.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct cordon_task *start(const struct cordon_options *options)
{
    struct cordon_task *task;
    int error = cordon_start(options, &task);
    if (error) {
        fprintf(stderr, "cannot start cordon: %s\n", strerror(-error));
        exit(EXIT_FAILURE);
    }
    return task;
}

static int show(void *context, enum cordon_channel stream, const void *bytes, size_t size)
{
    (void)context;
    return fwrite(bytes, 1, size, stream == CORDON_STDOUT ? stdout : stderr) == size ? 0 : -1;
}

static int sort_lines(const char *lines)
{
    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.args = (const char *[]){"sort", NULL};
    options.options = (const char *[]){"--limit", "time=1m", NULL};
    struct cordon_task *task = start(&options);
    int status = cordon_communicate(task, lines, strlen(lines), show, NULL);
    printf("ended by %s, with status %d\n", status < 0 ? "an error" : cordon_ended_by(task),
           status);
    cordon_free(task);
    return status;
}

static int use_notebook(const char *spec)
{
    static const char *const requests[] = {
        "{\"op\":\"step\",\"input\":\"x = 6 * 7\"}",
        "{\"op\":\"step\",\"input\":\"del x\"}",
        "{\"op\":\"rollback\",\"step\":1}",
        "{\"op\":\"step\",\"input\":\"x\"}",
    };
    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.spec = spec;
    options.mode = CORDON_STEPS;
    options.streams[CORDON_STDERR] = 2; /* cordon's own messages go to our stderr */
    struct cordon_task *task = start(&options);
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        if (cordon_send(task, requests[i]) < 0)
            break; /* the task has ended, and its last line says why */
    cordon_close_input(task);
    for (char *line; cordon_receive(task, &line, CORDON_FOREVER) > 0; free(line))
        puts(line);
    int status = cordon_wait(task, CORDON_FOREVER);
    cordon_free(task);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s NOTEBOOK_SPEC\n", argv[0]);
        return EXIT_FAILURE;
    }
    return sort_lines("pear\napple\n") || use_notebook(argv[1]);
}
