/* A program's first stack, as the System V ABI lays it out (x86-64 psABI §3.4.1), and its vDSO. */
#include <linux/auxvec.h>
#include <linux/elf.h>
#include <linux/param.h>

#include "guest/kernel/cpu.h"
#include "guest/kernel/random.h"
#include "guest/lib/string.h"
#include "guest/mm/fault.h"
#include "guest/mm/paging.h"
#include "guest/mm/user.h"
#include "guest/proc/exec.h"

/* Mapped below the arguments at first; past that the stack grows by faults. */
#define INITIAL_ROOM (128 * KIB)

struct builder {
    struct space *space;
    uaddr top;
    bool failed;
};

static void put(struct builder *builder, uaddr address, const void *bytes, size_t size)
{
    builder->failed |= space_copy(builder->space, address, (void *)bytes, size, true) != size;
}

static uaddr push(struct builder *builder, const void *bytes, size_t size)
{
    builder->top -= size;
    put(builder, builder->top, bytes, size);
    return builder->top;
}

static size_t count_strings(const struct text *strings)
{
    size_t count = 0;
    for (size_t at = 0; at < strings->size; at++)
        count += !strings->data[at];
    return count;
}

/* Writes a pointer to each string at `slot`, and returns the address after the closing NULL. */
static uaddr put_pointers(struct builder *builder, uaddr slot, const struct text *strings,
                          uaddr base)
{
    for (size_t at = 0; at < strings->size; at += strlen(strings->data + at) + 1) {
        put(builder, slot, &(uaddr){base + at}, sizeof(uaddr));
        slot += sizeof(uaddr);
    }
    return slot + sizeof(uaddr);
}

static int map_vdso(struct space *space)
{
    const struct region region = {.start = VDSO_ADDRESS,
                                  .end = VDSO_ADDRESS + PAGE_SIZE,
                                  .protection = PROT_READ | PROT_EXEC,
                                  .flags = REGION_VDSO};
    page_get(vdso_page);
    paging_set(space, paging_entry(space, region.start), region.start,
               entry_make(vdso_page, region.protection));
    return space_map(space, &region);
}

static int map_stack(struct space *space, size_t strings_size, bool executable)
{
    return space_map(space,
                     &(struct region){
                         .start = align_down(VDSO_ADDRESS - strings_size - INITIAL_ROOM, PAGE_SIZE),
                         .end = VDSO_ADDRESS,
                         .protection = PROT_READ | PROT_WRITE | (executable ? PROT_EXEC : 0),
                         .flags = REGION_STACK,
                     });
}

static void put_vectors(struct builder *builder, const struct invocation *invocation,
                        const void *auxiliary, size_t auxiliary_size)
{
    struct layout *layout = &builder->space->layout;
    u64 arg_count = count_strings(&invocation->args);
    size_t words = 1 + arg_count + 1 + count_strings(&invocation->env) + 1;
    layout->stack_start = align_down(builder->top - auxiliary_size - words * sizeof(u64), 16);
    put(builder, layout->stack_start, &arg_count, sizeof arg_count);
    uaddr slot = layout->stack_start + sizeof arg_count;
    slot = put_pointers(builder, slot, &invocation->args, layout->args_start);
    slot = put_pointers(builder, slot, &invocation->env, layout->args_end);
    put(builder, slot, auxiliary, auxiliary_size);
}

int stack_build(struct space *space, const struct invocation *invocation,
                const struct loaded_elf *program, const struct loaded_elf *interpreter)
{
    const struct text *args = &invocation->args, *env = &invocation->env;
    int error =
        map_vdso(space) ?: map_stack(space, args->size + env->size, program->executable_stack);
    if (error)
        return error;

    struct builder builder = {space, VDSO_ADDRESS - sizeof(u64), false};
    uaddr path = push(&builder, invocation->path, strlen(invocation->path) + 1);
    space->layout.env_end = path;
    space->layout.args_end = push(&builder, env->data, env->size);
    space->layout.args_start = push(&builder, args->data, args->size);
    uaddr platform = push(&builder, CPU_MACHINE, sizeof CPU_MACHINE);
    u8 seed[16];
    random_bytes(seed, sizeof seed);
    uaddr random = push(&builder, seed, sizeof seed);

    const struct credentials *credentials = &invocation->credentials;
    const u64 auxiliary[][2] = {
        {AT_SYSINFO_EHDR, VDSO_ADDRESS},
        {AT_MINSIGSTKSZ, CPU_MIN_SIGNAL_STACK},
        {AT_HWCAP, cpu_hwcap()},
        {AT_HWCAP2, CPU_HWCAP2},
        {AT_PAGESZ, PAGE_SIZE},
        {AT_CLKTCK, HZ},
        {AT_PHDR, program->headers},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, program->header_count},
        {AT_BASE, interpreter->bias},
        {AT_FLAGS, 0},
        {AT_ENTRY, program->entry},
        {AT_UID, credentials->user.real},
        {AT_EUID, credentials->user.effective},
        {AT_GID, credentials->group.real},
        {AT_EGID, credentials->group.effective},
        {AT_SECURE, credentials_are_raised(credentials)},
        {AT_RANDOM, random},
        {AT_EXECFN, path},
        {AT_PLATFORM, platform},
        {AT_NULL, 0},
    };
    put_vectors(&builder, invocation, auxiliary, sizeof auxiliary);
    return builder.failed ? -E2BIG : 0;
}
