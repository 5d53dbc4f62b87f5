/*
 * Under PVM the `syscall` instruction costs microseconds, and a jump into the kernel, which shares
 * the application's ring, next to nothing. So at a busy call site the instruction before `syscall`,
 * which loads the call's number, is replaced with a jump to a stub:
 *
 *     mov $number, %eax; lea after_syscall(%rip), %rcx; jmp *shortcut_entry
 *
 * `syscall` itself stays, so the frame is the one that it would have made, a restart lands on it,
 * and code that jumps straight to it still works. Only private, read-only code from a file is
 * changed, in the process's own copy of the page.
 */
#include "guest/x86_64/shortcut.h"

#include "guest/lib/string.h"
#include "guest/mm/fault.h"
#include "guest/mm/paging.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

/* A rewrite costs about as much as this many traps. */
#define BUSY_CALLS 12

#define SITE_BITS 8

enum {
    MOV_TO_EAX = 0xb8,
    JMP = 0xe9,
    JMP_SIZE = 5,
    SYSCALL_SIZE = 2,
    LOOK_BEHIND = 3,
};

struct stub {
    u8 mov;
    u32 number;
    u8 lea[3];
    u32 return_distance;
    u8 jmp[6];
    u64 entry;
    u8 padding[6];
} __attribute__((packed));

extern const char shortcut_entry[];

static struct site {
    u32 address, calls;
} sites[1 << SITE_BITS];

/* Writes within one page that the application cannot, in a private copy of it. */
static void poke(struct space *space, uaddr address, const void *bytes, size_t size)
{
    space_unshare_page(space, address);
    memcpy(space_locate(space, address, false), bytes, size);
}

static bool map_stub_page(struct space *space, uaddr page)
{
    const struct region *region = space_region(space, page);
    if (region)
        return region->flags & REGION_SHORTCUTS && region->protection & PROT_EXEC;
    return space_is_free(space, page, page + PAGE_SIZE) &&
           !space_map(space, &(struct region){.start = page,
                                              .end = page + PAGE_SIZE,
                                              .protection = PROT_READ | PROT_EXEC,
                                              .flags = REGION_SHORTCUTS});
}

/* Puts a stub at the first free place of `first` to `last`, which share a page. 0 if it cannot. */
static uaddr add_stub(struct space *space, uaddr first, uaddr last, const struct frame *frame)
{
    if (!map_stub_page(space, align_down(first, PAGE_SIZE)))
        return 0;
    for (uaddr at = first; at <= last; at += sizeof(struct stub)) {
        if (*(const u8 *)space_locate(space, at, false))
            continue;
        const struct stub stub = {
            .mov = MOV_TO_EAX,
            .number = (u32)frame->rax,
            .lea = {0x48, 0x8d, 0x0d},
            .return_distance = (u32)(frame->rip - at - offsetof(struct stub, jmp)),
            .jmp = {0xff, 0x25},
            .entry = (u64)shortcut_entry,
        };
        poke(space, at, &stub, sizeof stub);
        return at;
    }
    return 0;
}

/*
 * Stubs go where mmap never does, since a program may count on a hole that it has just made: those
 * for libraries above all mappings, and those for the program itself just below it.
 */
static uaddr stub_page_for(const struct space *space, uaddr code)
{
    if (space->layout.mmap_top - code < GIB)
        return space->layout.mmap_top;
    uaddr page = space->layout.program_start - PAGE_SIZE;
    return code - page < GIB ? page : 0;
}

/* Whether the bytes before would make what looks like a `mov` the tail of a longer instruction. */
static bool may_be_tail(const u8 *code)
{
    static const char takes_immediate[] = "\xc7\x81\x69\xf7";
    bool rex_b = (code[-1] & 0xf1) == 0x41;
    bool modrm = (code[-1] & 0xc0) == 0x40 && code[-2] && strchr(takes_immediate, code[-2]);
    bool sib = (code[-2] & 0x07) == 0x04 && code[-3] && strchr(takes_immediate, code[-3]);
    return rex_b || modrm || sib;
}

/* mov $number, %eax; syscall */
static void rewrite_mov(struct space *space, const struct frame *frame)
{
    uaddr site = frame->rip - SYSCALL_SIZE - JMP_SIZE, page = stub_page_for(space, site);
    uaddr stub = page ? add_stub(space, page, page + PAGE_SIZE - sizeof(struct stub), frame) : 0;
    if (!stub)
        return;
    u8 jump[JMP_SIZE] = {JMP};
    memcpy(jump + 1, &(u32){(u32)(stub - site - JMP_SIZE)}, sizeof(u32));
    poke(space, site, jump, sizeof jump);
}

/*
 * xor %eax, %eax; syscall; cmp $…, %rax: how glibc reads. Two bytes hold no whole jump, so the
 * three after them serve, unchanged, as the rest of its distance, and the stub goes where that
 * leads.
 */
static void rewrite_xor(struct space *space, const struct frame *frame)
{
    const u32 distance = 0x48050f00;
    uaddr site = frame->rip - SYSCALL_SIZE - 2, nearest = site + JMP_SIZE + distance;
    uaddr first = align_up(nearest, sizeof(struct stub));
    uaddr last = MIN(nearest + UINT8_MAX, align_up(first + 1, PAGE_SIZE) - sizeof(struct stub));
    bool clear_of_mmap =
        first - space->layout.mmap_top < SHORTCUT_REACH || site < space->layout.heap_start;
    uaddr stub = clear_of_mmap ? add_stub(space, first, last, frame) : 0;
    if (stub)
        poke(space, site, (u8[]){JMP, (u8)(stub - nearest)}, 2);
}

static void rewrite(const struct frame *frame)
{
    struct space *space = current->process->space;
    const struct region *region = space_region(space, frame->rip);
    const size_t behind = LOOK_BEHIND + JMP_SIZE + SYSCALL_SIZE;
    if (!region || !region->file || region->flags & REGION_SHARED ||
        region->protection != (PROT_READ | PROT_EXEC) || frame->rip % PAGE_SIZE < behind)
        return;
    const u8 *after = space_locate(space, frame->rip, false);
    if (!after)
        return;
    const u8 *mov = after - SYSCALL_SIZE - JMP_SIZE;
    if (*mov == MOV_TO_EAX && !memcmp(mov + 1, &frame->rax, sizeof(u32)) && !may_be_tail(mov))
        rewrite_mov(space, frame);
    else if (!frame->rax && !memcmp(after - 4, "\x31\xc0\x0f\x05\x48", 5) &&
             (after[-5] & 0xf0) != 0x40)
        rewrite_xor(space, frame);
}

void shortcut_consider(const struct frame *frame)
{
    u32 address = (u32)frame->rip + (u32)current->process->pid * 0x01000193;
    struct site *site = &sites[address * 0x9e3779b1 >> (32 - SITE_BITS)];
    if (site->address != address)
        *site = (struct site){address, 0};
    if (++site->calls == BUSY_CALLS)
        rewrite(frame);
}
