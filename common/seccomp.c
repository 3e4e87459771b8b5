#include "common/seccomp.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

// A value is a 32-bit word, or this.
#define UNKNOWN UINT64_MAX

// Bounds on the stack and the time that one form may take.
enum { MOST_NESTED_BRANCHES = 12, MOST_STEPS = 16 * BPF_MAXINSNS };

struct machine {
    uint64_t a, x, memory[BPF_MEMWORDS];
};

struct trial {
    const struct sock_filter *program;
    size_t length;
    const struct call_form *form;
    int steps;
};

// The word at an offset in struct seccomp_data. Both processors are little-endian.
static uint64_t read_data(const struct call_form *form, uint32_t offset)
{
    uint32_t argument = (offset - (uint32_t)offsetof(struct seccomp_data, args)) / 8;

    if (offset == offsetof(struct seccomp_data, nr))
        return (uint32_t)form->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return OWN_ARCHITECTURE;
    if (argument >= 4 || !form->arguments[argument])
        return UNKNOWN;
    return offset % 8 ? 0 : (uint32_t)form->arguments[argument];
}

static uint64_t load(const struct trial *trial, const struct machine *machine,
                     struct sock_filter step)
{
    switch (BPF_MODE(step.code)) {
    case BPF_ABS:
        return read_data(trial->form, step.k);
    case BPF_IMM:
        return step.k;
    case BPF_MEM:
        return machine->memory[step.k % BPF_MEMWORDS];
    default:
        return sizeof(struct seccomp_data);
    }
}

static uint64_t calculate(int operation, uint64_t left, uint64_t right)
{
    if (operation == BPF_AND && (left == 0 || right == 0))
        return 0;
    if (left == UNKNOWN || right == UNKNOWN)
        return UNKNOWN;

    switch (operation) {
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_ADD:
        return (uint32_t)(left + right);
    case BPF_SUB:
        return (uint32_t)(left - right);
    case BPF_LSH:
        return (uint32_t)(left << right % 32);
    case BPF_RSH:
        return left >> right % 32;
    default:
        return UNKNOWN;
    }
}

static bool is_taken(int condition, uint64_t left, uint64_t right)
{
    if (condition == BPF_JSET)
        return left & right;
    return (condition != BPF_JEQ && left > right) || (condition != BPF_JGT && left == right);
}

static bool is_permission(uint64_t answer)
{
    uint64_t action = answer & SECCOMP_RET_ACTION_FULL;
    return answer != UNKNOWN && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
}

// Whether every path from instruction `at` allows the call. Jumps only lead forwards.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool allows(struct trial *trial, size_t at, struct machine machine, int depth)
{
    while (at < trial->length && trial->steps++ < MOST_STEPS) {
        struct sock_filter step = trial->program[at++];
        uint64_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
        int class = BPF_CLASS(step.code);

        if (class == BPF_RET)
            return is_permission(BPF_RVAL(step.code) == BPF_A ? machine.a : step.k);
        if (class == BPF_LD || class == BPF_LDX)
            *(class == BPF_LD ? &machine.a : &machine.x) = load(trial, &machine, step);
        else if (class == BPF_ST || class == BPF_STX)
            machine.memory[step.k % BPF_MEMWORDS] = class == BPF_ST ? machine.a : machine.x;
        else if (class == BPF_ALU)
            machine.a = calculate(BPF_OP(step.code), machine.a, operand);
        else if (class == BPF_MISC && BPF_MISCOP(step.code) == BPF_TAX)
            machine.x = machine.a;
        else if (class == BPF_MISC)
            machine.a = machine.x;
        else if (BPF_OP(step.code) == BPF_JA)
            at += step.k;
        else if (machine.a != UNKNOWN && operand != UNKNOWN)
            at += is_taken(BPF_OP(step.code), machine.a, operand) ? step.jt : step.jf;
        else if (depth < MOST_NESTED_BRANCHES && allows(trial, at + step.jt, machine, depth + 1))
            at += step.jf;
        else
            return false;
    }
    return false;
}

bool seccomp_allows(const struct sock_filter *program, size_t length, const struct call_form *form)
{
    return allows(&(struct trial){program, length, form}, 0, (struct machine){0}, 0);
}

call_set seccomp_find_forbidden(const struct sock_filter *program, size_t length)
{
    call_set forbidden = 0;

    for (unsigned i = 0; i < CALL_FORM_COUNT; i++)
        forbidden |= (call_set)!seccomp_allows(program, length, &CALL_FORMS[i]) << i;
    return forbidden;
}
