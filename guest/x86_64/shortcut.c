/*
 * Under PVM the `syscall` instruction costs microseconds, and a jump into the kernel, which shares
 * the application's ring, next to nothing. So at a busy call site the instruction before `syscall`,
 * which loads the call's number, is replaced with a jump to a stub:
 *
 *     mov $number, %eax; lea after_syscall(%rip), %rcx; jmp *shortcut_entry
 *
 * `syscall` itself stays, so the frame is the one that it would have made, a restart lands on it,
 * and code that jumps straight to it still works.
 *
 * Where the number comes from elsewhere, as in Go and glibc's syscall(), `syscall` becomes a
 * short jump to some padding nearby, and that a jump to the stub's second instruction.
 *
 * Only private, read-only code from a file is changed, in the process's own copy of the page.
 */
#include "guest/x86_64/shortcut.h"

#include <asm/unistd.h>

#include "guest/lib/string.h"
#include "guest/mm/fault.h"
#include "guest/mm/paging.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"
#include "guest/x86_64/entry.h"

/* A rewrite costs about as much as this many traps. */
#define BUSY_CALLS 12

#define SET_BITS 6
#define SET_WAYS 4

enum {
    MOV_TO_EAX = 0xb8,
    JMP = 0xe9,
    JMP_SIZE = 5,
    SHORT_JMP = 0xeb,
    SYSCALL_SIZE = 2,
    XOR_SIZE = 2,
    LOOK_BEHIND = 3,
};

struct stub {
    union {
        struct {
            u8 opcode;
            u32 number;
        } __attribute__((packed)) mov;
        u8 first[JMP_SIZE];
    };
    u8 lea[3];
    u32 return_distance;
    u8 jmp[6];
    u64 entry;
    u8 padding[6];
} __attribute__((packed));

/* How often recent sites have trapped. Within a set, a new one replaces the oldest. */
static struct site_set {
    u32 addresses[SET_WAYS];
    u16 calls[SET_WAYS];
    u8 oldest;
} sets[1 << SET_BITS];

/* The last five bytes of each can become a jump. The long nop is then still one, if it is run. */
static const struct padding {
    u8 size;
    char bytes[10];
} paddings[] = {
    {8, "\x0f\x1f\x84\0\0\0\0\0"},
    {6, "\xc3\xcc\xcc\xcc\xcc\xcc"},             /* int3 after ret */
    {9, "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"}, /* more than a constant can hold */
};

/* Writes where the application cannot, in private copies of the pages. */
static void poke(struct space *space, uaddr address, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (!i || (address + i) % PAGE_SIZE == 0)
            space_unshare_page(space, address + i);

        u8 *byte = space_locate(space, address + i, false);
        if (!byte) /* the process has just been killed for its memory */
            return;
        *byte = ((const u8 *)bytes)[i];
    }
}

static bool map_stub_page(struct space *space, uaddr page)
{
    const struct region *region = space_region(space, page);
    if (region)
        return region->flags & REGION_SHORTCUTS && region->protection & PROT_EXEC;
    if (!space_is_free(space, page, page + PAGE_SIZE))
        return false;

    const struct region stubs = {
        .start = page,
        .end = page + PAGE_SIZE,
        .protection = PROT_READ | PROT_EXEC,
        .flags = REGION_SHORTCUTS,
    };
    return space_map(space, &stubs) == 0;
}

static struct stub stub_for(const struct frame *frame)
{
    return (struct stub){
        .mov = {MOV_TO_EAX, (u32)frame->rax},
        .lea = {0x48, 0x8d, 0x0d},
        .jmp = {0xff, 0x25},
        .entry = (u64)shortcut_entry,
    };
}

/* Puts a stub at the first free place of `first` to `last`, which share a page. 0 if it cannot. */
static uaddr add_stub(struct space *space, uaddr first, uaddr last, struct stub stub, uaddr after)
{
    if (!map_stub_page(space, align_down(first, PAGE_SIZE)))
        return 0;
    for (uaddr at = first; at <= last; at += sizeof(struct stub)) {
        const u8 *first_byte = space_locate(space, at, false);
        if (!first_byte)
            return 0;
        if (*first_byte)
            continue;

        stub.return_distance = (u32)(after - at - offsetof(struct stub, jmp));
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

/* Places a stub, and a jump at `site` to that offset in it. */
static bool add_jump(struct space *space, uaddr site, struct stub stub, size_t offset, uaddr after)
{
    uaddr page = stub_page_for(space, site);
    if (!page)
        return false;
    uaddr at = add_stub(space, page, page + PAGE_SIZE - sizeof stub, stub, after);
    if (!at)
        return false;

    u8 jump[JMP_SIZE] = {JMP};
    memcpy(jump + 1, &(u32){(u32)(at + offset - site - JMP_SIZE)}, sizeof(u32));
    poke(space, site, jump, sizeof jump);
    return true;
}

/* Moves the five-byte instruction before `syscall` into a stub. */
static void rewrite_mov(struct space *space, const u8 *mov, const struct frame *frame)
{
    struct stub stub = stub_for(frame);
    memcpy(stub.first, mov, JMP_SIZE);
    add_jump(space, frame->rip - SYSCALL_SIZE - JMP_SIZE, stub, 0, frame->rip);
}

/* Five spare bytes that a short jump in the place of `syscall` can reach, or 0. */
static uaddr find_padding(struct space *space, const struct region *region, uaddr after)
{
    u8 code[UINT8_MAX];
    uaddr start = MAX(after + (uaddr)INT8_MIN, region->start);
    size_t size = space_copy(space, start, code, MIN(after + INT8_MAX, region->end) - start, false);
    for (size_t at = 0; at < size; at++)
        for (const struct padding *kind = paddings; kind < paddings + ARRAY_COUNT(paddings); kind++)
            if (at + kind->size <= size && !memcmp(code + at, kind->bytes, kind->size))
                return start + at + kind->size - JMP_SIZE;
    return 0;
}

static void rewrite_syscall(struct space *space, const struct region *region,
                            const struct frame *frame)
{
    uaddr padding = find_padding(space, region, frame->rip);
    if (!padding)
        return;
    if (!add_jump(space, padding, stub_for(frame), offsetof(struct stub, lea), frame->rip))
        return;

    const u8 jump[SYSCALL_SIZE] = {SHORT_JMP, (u8)(padding - frame->rip)};
    poke(space, frame->rip - SYSCALL_SIZE, jump, sizeof jump);
}

/*
 * xor %eax, %eax; syscall; cmp $…, %rax: how glibc reads. Two bytes hold no whole jump, so the
 * three after them serve, unchanged, as the rest of its distance, and the stub goes where that
 * leads.
 */
static void rewrite_xor(struct space *space, const struct frame *frame)
{
    /* The jump's lowest byte is ours to choose, which gives 256 places for the stub. */
    const u32 distance = 0x48050f00;
    uaddr site = frame->rip - SYSCALL_SIZE - XOR_SIZE;
    uaddr nearest = site + JMP_SIZE + distance;
    uaddr first = align_up(nearest, sizeof(struct stub));
    uaddr last = MIN(nearest + UINT8_MAX, align_up(first + 1, PAGE_SIZE) - sizeof(struct stub));

    bool clear_of_mmap =
        first - space->layout.mmap_top < SHORTCUT_REACH || site < space->layout.heap_start;
    if (!clear_of_mmap)
        return;
    uaddr stub = add_stub(space, first, last, stub_for(frame), frame->rip);
    if (!stub)
        return;

    const u8 jump[XOR_SIZE] = {JMP, (u8)(stub - nearest)};
    poke(space, site, jump, sizeof jump);
}

/* The code around a `syscall` instruction. */
struct site {
    u8 before[LOOK_BEHIND];
    u8 mov[JMP_SIZE]; /* whatever is there: it is where a `mov $number, %eax` would be */
    u8 syscall[SYSCALL_SIZE];
    u8 next;
};

/* mov 16(%rsp), %r9; mov %r11, 8(%rsp): how musl makes any call that can be cancelled. */
static bool is_musl_call(const struct site *site)
{
    return !memcmp(site, "\x4c\x24\x10\x4c\x89\x5c\x24\x08", offsetof(struct site, syscall));
}

static bool loads_number(const struct site *site, u32 number)
{
    if (site->mov[0] != MOV_TO_EAX || memcmp(site->mov + 1, &number, sizeof number) != 0)
        return false;
    return !may_be_tail((const u8 *)site + offsetof(struct site, mov));
}

static bool is_glibc_read(const struct site *site)
{
    const u8 *xor_at = (const u8 *)site + offsetof(struct site, syscall) - XOR_SIZE;
    bool has_rex_prefix = (xor_at[-1] & 0xf0) == 0x40;
    return !memcmp(xor_at, "\x31\xc0\x0f\x05\x48", 5) && !has_rex_prefix;
}

static bool may_be_rewritten(const struct region *region)
{
    bool is_private_file = region->file && !(region->flags & REGION_SHARED);
    return is_private_file && region->protection == (PROT_READ | PROT_EXEC);
}

static void rewrite(const struct frame *frame)
{
    /* Unwinders know a signal's frame by the bytes of this call. */
    if (frame->rax == __NR_rt_sigreturn)
        return;

    struct space *space = current->process->space;
    const struct region *region = space_region(space, frame->rip);
    uaddr start = frame->rip - offsetof(struct site, next);
    if (!region || !may_be_rewritten(region) || start < region->start)
        return;

    struct site site;
    if (copy_from_user(&site, start, sizeof site))
        return;

    /* Another thread may have rewritten or replaced the code while this one waited for the lock. */
    if (memcmp(site.syscall, "\x0f\x05", SYSCALL_SIZE) != 0)
        return;

    /* No thread may fetch an instruction that is half written. */
    /* Guard: rewrite-holds-still */
    paging_hold_still(space);

    /* After rewrite_xor, `syscall` is part of a jump's distance, and must stay as it is. */
    bool may_be_in_jump = site.mov[JMP_SIZE - XOR_SIZE] == JMP;
    if (is_musl_call(&site) || loads_number(&site, (u32)frame->rax))
        rewrite_mov(space, site.mov, frame);
    else if (frame->rax == __NR_read && is_glibc_read(&site))
        rewrite_xor(space, frame);
    else if (!may_be_in_jump)
        rewrite_syscall(space, region, frame);
}

/* The count of traps at a site, in the current process. Two sites may share one, which is harmless.
 */
static u16 *calls_at(uaddr site)
{
    u32 key = (u32)site + (u32)current->process->pid * 0x01000193;
    struct site_set *set = &sets[key * 0x9e3779b1 >> (32 - SET_BITS)];
    for (size_t way = 0; way < SET_WAYS; way++)
        if (set->addresses[way] == key)
            return &set->calls[way];

    size_t way = set->oldest++ % SET_WAYS;
    set->addresses[way] = key;
    set->calls[way] = 0;
    return &set->calls[way];
}

void shortcut_consider(const struct frame *frame)
{
    /* A debugger keeps copies of the bytes under its breakpoints, and shows the rest. */
    if (current->tracee)
        return;

    /* A site that could not be rewritten stays at the top count, and is not tried again. */
    u16 *calls = calls_at(frame->rip);
    if (*calls == BUSY_CALLS)
        return;

    ++*calls;
    if (*calls == BUSY_CALLS)
        rewrite(frame);
}

static bool is_in_stub(uaddr address)
{
    const struct region *region = space_region(current->process->space, address);
    return region && region->flags & REGION_SHORTCUTS;
}

/* Where the instruction at `address` leads if it is a jump, and otherwise `address`. */
static uaddr follow_jump(uaddr address)
{
    struct {
        u8 opcode;
        int distance;
    } __attribute__((packed)) jump;

    if (copy_from_user(&jump, address, sizeof jump) || jump.opcode != JMP)
        return address;
    return address + JMP_SIZE + (uaddr)jump.distance;
}

void shortcut_back_out(struct frame *frame)
{
    uaddr at = frame->rip;
    if (!is_in_stub(at))
        at = follow_jump(at);
    if (!is_in_stub(at))
        return;

    struct stub stub;
    uaddr start = align_down(at, sizeof stub);
    if (copy_from_user(&stub, start, sizeof stub) || !stub.first[0])
        return;

    uaddr after = start + offsetof(struct stub, jmp) + (uaddr)(int)stub.return_distance;
    frame->rip = after - SYSCALL_SIZE;
    if (at != start)
        return;

    /* The stub's first instruction has yet to run: do its work, or go back to the jump to it. */
    if (stub.mov.opcode == MOV_TO_EAX)
        frame->rax = stub.mov.number;
    else
        frame->rip -= JMP_SIZE;
}
