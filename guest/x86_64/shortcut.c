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

extern const char shortcut_entry[];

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
        *(u8 *)space_locate(space, address + i, false) = ((const u8 *)bytes)[i];
    }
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
        if (*(const u8 *)space_locate(space, at, false))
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
    uaddr at = page ? add_stub(space, page, page + PAGE_SIZE - sizeof stub, stub, after) : 0;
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
    if (padding &&
        add_jump(space, padding, stub_for(frame), offsetof(struct stub, lea), frame->rip))
        poke(space, frame->rip - SYSCALL_SIZE, (u8[]){SHORT_JMP, (u8)(padding - frame->rip)}, 2);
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
    uaddr stub = clear_of_mmap ? add_stub(space, first, last, stub_for(frame), frame->rip) : 0;
    if (stub)
        poke(space, site, (u8[]){JMP, (u8)(stub - nearest)}, 2);
}

static void rewrite(const struct frame *frame)
{
    struct space *space = current->process->space;
    const struct region *region = space_region(space, frame->rip);
    u8 code[LOOK_BEHIND + JMP_SIZE + SYSCALL_SIZE + 1];
    const u8 *mov = code + LOOK_BEHIND, *after = mov + JMP_SIZE + SYSCALL_SIZE;
    uaddr start = frame->rip - (size_t)(after - code);
    /* Unwinders know a signal's frame by the bytes of this call. */
    if (frame->rax == __NR_rt_sigreturn)
        return;
    if (!region || !region->file || region->flags & REGION_SHARED ||
        region->protection != (PROT_READ | PROT_EXEC) || start < region->start ||
        copy_from_user(code, start, sizeof code))
        return;
    /* mov 16(%rsp), %r9; mov %r11, 8(%rsp): how musl makes any call that can be cancelled */
    bool is_musl = !memcmp(code, "\x4c\x24\x10\x4c\x89\x5c\x24\x08", LOOK_BEHIND + JMP_SIZE);
    if (is_musl ||
        (*mov == MOV_TO_EAX && !memcmp(mov + 1, &frame->rax, sizeof(u32)) && !may_be_tail(mov)))
        rewrite_mov(space, mov, frame);
    else if (!frame->rax && !memcmp(after - 4, "\x31\xc0\x0f\x05\x48", 5) &&
             (after[-5] & 0xf0) != 0x40)
        rewrite_xor(space, frame);
    else if (after[-4] != JMP) /* or `syscall` may be part of rewrite_xor's jump */
        rewrite_syscall(space, region, frame);
}

void shortcut_consider(const struct frame *frame)
{
    u32 address = (u32)frame->rip + (u32)current->process->pid * 0x01000193;
    struct site_set *set = &sets[address * 0x9e3779b1 >> (32 - SET_BITS)];
    size_t way = 0;
    while (way < SET_WAYS && set->addresses[way] != address)
        way++;
    if (way == SET_WAYS) {
        way = set->oldest++ % SET_WAYS;
        set->addresses[way] = address;
        set->calls[way] = 0;
    }
    if (set->calls[way] < BUSY_CALLS && ++set->calls[way] == BUSY_CALLS)
        rewrite(frame);
}

static bool is_in_stub(uaddr address)
{
    const struct region *region = space_region(current->process->space, address);
    return region && region->flags & REGION_SHORTCUTS;
}

void shortcut_back_out(struct frame *frame)
{
    uaddr at = frame->rip;
    struct {
        u8 opcode;
        int distance;
    } __attribute__((packed)) jump;
    if (!is_in_stub(at) && !copy_from_user(&jump, at, sizeof jump) && jump.opcode == JMP)
        at += JMP_SIZE + (uaddr)jump.distance;
    struct stub stub;
    uaddr start = align_down(at, sizeof stub);
    if (!is_in_stub(at) || copy_from_user(&stub, start, sizeof stub) || !stub.first[0])
        return;
    uaddr after = start + offsetof(struct stub, jmp) + (uaddr)(int)stub.return_distance;
    frame->rip = after - SYSCALL_SIZE;
    if (at == start && stub.mov.opcode == MOV_TO_EAX)
        frame->rax = stub.mov.number;
    else if (at == start)
        frame->rip -= JMP_SIZE;
}
