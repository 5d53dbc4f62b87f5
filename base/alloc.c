#include "base/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/error.h"

#define STACK_GUARD_SIZE (64 * KIB)

static void *checked(void *memory)
{
    if (!memory)
        end_process("the host is out of memory");
    return memory;
}

/* Neither of these two asks for 0 bytes, to which libc may answer NULL. */

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t most)
{
    return checked(strndup(text, most));
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    return checked(text);
}

void *xmap_stack(size_t size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
    char *guard = mmap(NULL, STACK_GUARD_SIZE + size, PROT_NONE, flags, -1, 0);
    if (guard == MAP_FAILED)
        return checked(NULL);

    void *stack =
        mmap(guard + STACK_GUARD_SIZE, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0);
    return checked(stack == MAP_FAILED ? NULL : stack);
}

void free_text(char **text)
{
    free(*text);
}

void random_fill(void *bytes, size_t size)
{
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        end_process("cannot get random bytes");
}
