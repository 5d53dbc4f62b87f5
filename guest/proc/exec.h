/* Starting programs: exec.c finds one, elf.c maps it, and stack.c gives it its arguments. */
#pragma once

#include "guest/fs/file.h"
#include "guest/lib/format.h"
#include "guest/mm/space.h"
#include "guest/proc/process.h"

/* NUL-terminated strings, end to end. */
struct invocation {
    const char *path;
    struct text args, env;
    struct credentials credentials; /* that the program will have */
};

/* One mapped ELF file. */
struct loaded_elf {
    uaddr bias, entry, start, end;
    uaddr headers;
    size_t header_count;
    char *interpreter; /* NULL, or for the caller to free */
    bool executable_stack;
};

/* Runs the program that the device tree names, in the first process. */
int exec_first_program(void);

/* Reads at an offset: the count, or an error. */
long exec_read(struct file *file, void *bytes, size_t size, u64 offset);

int elf_load(struct space *space, struct file *file, bool is_interpreter,
             struct loaded_elf *loaded);

/* Maps the stack and the vDSO, and sets space->layout.stack_start. `interpreter` may be zeroed. */
int stack_build(struct space *space, const struct invocation *invocation,
                const struct loaded_elf *program, const struct loaded_elf *interpreter);

/* Whether a program with these credentials has powers that its caller lacks, and must be wary. */
static inline bool credentials_are_raised(const struct credentials *credentials)
{
    return credentials->user.effective != credentials->user.real ||
           credentials->group.effective != credentials->group.real;
}
