#include "guest/proc/bpf.h"

#include "guest/lib/string.h"

struct bpf_machine {
    u32 accumulator, index;
    u32 memory[BPF_MEMWORDS];
};

static bool load_is_valid(struct sock_filter step)
{
    if (BPF_SIZE(step.code) != BPF_W)
        return false;

    switch (BPF_MODE(step.code)) {
    case BPF_ABS:
        return BPF_CLASS(step.code) == BPF_LD && step.k < sizeof(struct seccomp_data) &&
               step.k % sizeof(u32) == 0;
    case BPF_MEM:
        return step.k < BPF_MEMWORDS;
    default:
        return BPF_MODE(step.code) == BPF_IMM || BPF_MODE(step.code) == BPF_LEN;
    }
}

static bool arithmetic_is_valid(struct sock_filter step)
{
    unsigned operation = BPF_OP(step.code);
    if (operation > BPF_XOR || operation == BPF_MOD)
        return false;
    if (BPF_SRC(step.code) == BPF_X)
        return true;
    if (operation == BPF_LSH || operation == BPF_RSH)
        return step.k < 32;
    return operation != BPF_DIV || step.k;
}

/* Jumps only go forward, and `following` instructions come after this one. */
static bool step_is_valid(struct sock_filter step, size_t following)
{
    switch (BPF_CLASS(step.code)) {
    case BPF_LD:
    case BPF_LDX:
        return load_is_valid(step);
    case BPF_ST:
    case BPF_STX:
        return step.code == BPF_CLASS(step.code) && step.k < BPF_MEMWORDS;
    case BPF_ALU:
        return arithmetic_is_valid(step);
    case BPF_JMP:
        if (BPF_OP(step.code) == BPF_JA)
            return step.k < following;
        return BPF_OP(step.code) <= BPF_JSET && step.jt < following && step.jf < following;
    case BPF_RET:
        return step.code == (BPF_RET | BPF_K) || step.code == (BPF_RET | BPF_A);
    default:
        return step.code == (BPF_MISC | BPF_TAX) || step.code == (BPF_MISC | BPF_TXA);
    }
}

bool bpf_is_valid(const struct sock_filter *code, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (code[i].code > UINT8_MAX || !step_is_valid(code[i], length - i - 1))
            return false;
    return length && BPF_CLASS(code[length - 1].code) == BPF_RET;
}

static u32 load(const struct bpf_machine *machine, struct sock_filter step,
                const struct seccomp_data *data)
{
    u32 word;
    switch (BPF_MODE(step.code)) {
    case BPF_ABS:
        memcpy(&word, (const char *)data + step.k, sizeof word);
        return word;
    case BPF_MEM:
        return machine->memory[step.k];
    case BPF_LEN:
        return sizeof *data;
    default:
        return step.k;
    }
}

static u32 calculate(unsigned operation, u32 left, u32 right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return left / right;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_LSH:
        return left << right % 32;
    case BPF_RSH:
        return left >> right % 32;
    case BPF_NEG:
        return -left;
    default:
        return left ^ right;
    }
}

static u32 jump_distance(struct sock_filter step, u32 left, u32 right)
{
    switch (BPF_OP(step.code)) {
    case BPF_JEQ:
        return left == right ? step.jt : step.jf;
    case BPF_JGT:
        return left > right ? step.jt : step.jf;
    case BPF_JGE:
        return left >= right ? step.jt : step.jf;
    case BPF_JSET:
        return left & right ? step.jt : step.jf;
    default:
        return step.k;
    }
}

u32 bpf_run(const struct sock_filter *code, const struct seccomp_data *data)
{
    struct bpf_machine machine = {0};
    for (;; code++) {
        struct sock_filter step = *code;
        u32 operand = BPF_SRC(step.code) == BPF_X ? machine.index : step.k;

        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
            machine.accumulator = load(&machine, step, data);
            break;
        case BPF_LDX:
            machine.index = load(&machine, step, data);
            break;
        case BPF_ST:
            machine.memory[step.k] = machine.accumulator;
            break;
        case BPF_STX:
            machine.memory[step.k] = machine.index;
            break;
        case BPF_ALU:
            if (BPF_OP(step.code) == BPF_DIV && !operand)
                return 0;
            machine.accumulator = calculate(BPF_OP(step.code), machine.accumulator, operand);
            break;
        case BPF_JMP:
            code += jump_distance(step, machine.accumulator, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(step.code) == BPF_A ? machine.accumulator : step.k;
        default:
            if (BPF_MISCOP(step.code) == BPF_TAX)
                machine.index = machine.accumulator;
            else
                machine.accumulator = machine.index;
        }
    }
}
