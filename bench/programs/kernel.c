/* Small loops that each lean on one part of a kernel. Usage: kernel NAME COUNT */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE          4096UL
#define SPARSE_STRIDE (128 * 1024UL)

static void must(int ok, const char *what)
{
    if (!ok) {
        perror(what);
        exit(1);
    }
}

static char *map(size_t size, int protection)
{
    char *area = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(area != MAP_FAILED, "mmap");
    return area;
}

/* Neighbours differ in their protection, so that the kernel cannot join them. */
static void mappings(size_t count)
{
    char **pages = calloc(count, sizeof *pages);
    must(pages != NULL, "calloc");
    for (size_t i = 0; i < count; i++) {
        pages[i] = map(PAGE, i % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
        if (i % 2 == 0)
            *pages[i] = 1;
    }
    for (size_t i = 0; i < count; i++)
        must(munmap(pages[i], PAGE) == 0, "munmap");
    free(pages);
}

/* As a JIT does: writes a function, makes it executable, and calls it. */
static void protection(size_t count)
{
    char *code = map(PAGE, PROT_NONE);
    for (unsigned i = 0; i < count; i++) {
        must(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0, "mprotect");
        code[0] = '\xb8'; /* mov $i, %eax; ret */
        memcpy(code + 1, &i, sizeof i);
        code[5] = '\xc3';

        must(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0, "mprotect");
        must(((unsigned (*)(void))code)() == i, "the generated code");
    }
}

static void sparse(size_t count)
{
    volatile char *area = map(count * SPARSE_STRIDE, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < count; i++)
        area[i * SPARSE_STRIDE] = 1;
}

/* Between two processes. */
static void pipes(size_t count)
{
    int there[2], back[2];
    char byte = 0;
    must(pipe(there) == 0 && pipe(back) == 0, "pipe");
    pid_t child = fork();
    must(child >= 0, "fork");

    for (size_t i = 0; i < count; i++) {
        if (child)
            must(write(there[1], &byte, 1) == 1, "write");
        must(read(child ? back[0] : there[0], &byte, 1) == 1, "read");
        if (!child)
            must(write(back[1], &byte, 1) == 1, "write");
    }
    if (!child)
        _exit(0);
    must(wait(NULL) == child, "wait");
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void threads(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        must(pthread_create(&thread, NULL, do_nothing, NULL) == 0, "pthread_create");
        must(pthread_join(thread, NULL) == 0, "pthread_join");
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(size_t count);
    } loops[] = {
        {"mappings", mappings}, {"protection", protection}, {"sparse", sparse},
        {"pipes", pipes},       {"threads", threads},
    };

    for (size_t i = 0; argc == 3 && i < sizeof loops / sizeof loops[0]; i++) {
        if (strcmp(argv[1], loops[i].name) == 0) {
            loops[i].run(strtoul(argv[2], NULL, 10));
            return puts("done") < 0;
        }
    }
    return 2;
}
