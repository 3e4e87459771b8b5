// A rule is learned by taking one step from made-up registers. Each register, and each
// word that it loads, is a marker: an impossible address with a tag in its top byte. What it then
// makes of the stack pointer, the return address and bp shows how it got them.
#include "client/unwind/rule.h"

#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include "client/cfi/cfi.h"
#include "client/unwind/goroutine.h"
#include "client/unwind/readable.h"

enum { TAG_SP = 0x81, TAG_BP, TAG_OTHER, TAG_FIRST_LOAD, MAX_LOADS = 64, WORD = 8 };

struct probe {
    uintptr_t sp, bp;
    struct readable readable;
    uintptr_t loads[MAX_LOADS]; // the address from which each marker was loaded
    unsigned load_count;
};

static uintptr_t marker(unsigned tag)
{
    return (uintptr_t)tag << 56 | (uintptr_t)1 << 48;
}

static unsigned tag_of(uintptr_t value)
{
    return (unsigned)(value >> 56);
}

static bool read_memory(void *context, uintptr_t address, uintptr_t *value)
{
    struct probe *probe = context;

    if (tag_of(address) < TAG_SP)
        return readable_load(&probe->readable, address, value);
    if (probe->load_count == MAX_LOADS)
        return false;
    *value = marker(TAG_FIRST_LOAD + probe->load_count);
    probe->loads[probe->load_count++] = address;
    return true;
}

// The address from which `value` was loaded, or 0 if it is not simply a loaded word.
static uintptr_t source_of(const struct probe *probe, uintptr_t value)
{
    unsigned index = tag_of(value) - TAG_FIRST_LOAD;
    return index < probe->load_count && value == marker(tag_of(value)) ? probe->loads[index] : 0;
}

// Sets `words` to the distance from `base` to `address`, if that is whole and within the bounds.
static bool words_between(uintptr_t base, uintptr_t address, long least, long most, long *words)
{
    long distance = (long)(address - base);

    *words = distance / WORD;
    return distance % WORD == 0 && *words >= least && *words <= most;
}

static uintptr_t in_signal_context(const struct probe *probe, int number)
{
    return probe->sp + offsetof(ucontext_t, uc_mcontext.gregs) + (size_t)number * WORD;
}

static struct rule classify(const struct probe *probe, uintptr_t cfa, uintptr_t ip, uintptr_t bp)
{
    const struct rule complex = {.kind = RULE_COMPLEX};
    long cfa_words;
    long bp_words = 0;

    if (source_of(probe, cfa) == in_signal_context(probe, REG_RSP) &&
        source_of(probe, ip) == in_signal_context(probe, REG_RIP) &&
        source_of(probe, bp) == in_signal_context(probe, REG_RBP))
        return (struct rule){.kind = RULE_SIGNAL};
    if (source_of(probe, ip) != cfa - WORD)
        return complex;

    if (source_of(probe, bp) == probe->bp &&
        words_between(probe->bp, source_of(probe, cfa), INT8_MIN, -1, &bp_words))
        return (struct rule){.kind = RULE_REALIGNED, .bp_words = (int8_t)bp_words};

    bp_words = 0;
    if (bp != probe->bp && !words_between(cfa, source_of(probe, bp), INT8_MIN, -1, &bp_words))
        return complex;
    if (words_between(probe->sp, cfa, 1, UINT16_MAX, &cfa_words))
        return (struct rule){(uint16_t)cfa_words, (int8_t)bp_words,
                             cfa_words + bp_words >= 0 ? RULE_PLAIN : RULE_FROM_SP};
    if (words_between(probe->sp, cfa, 1, (UINT8_MAX - RULE_HUGE + 1L) << 16, &cfa_words))
        return (struct rule){(uint16_t)cfa_words, (int8_t)bp_words,
                             (uint8_t)(RULE_HUGE + (cfa_words >> 16) - 1)};
    if (words_between(probe->bp, cfa, 1, UINT16_MAX, &cfa_words))
        return (struct rule){(uint16_t)cfa_words, (int8_t)bp_words, RULE_FROM_BP};
    return complex;
}

static struct rule rule_without_data(uintptr_t address)
{
    unsigned words;

    if (goroutine_is_switch(address + 1, &words))
        return (struct rule){.cfa_words = (uint16_t)words, .kind = RULE_TO_GO};
    return (struct rule){.kind = RULE_NO_DATA};
}

static struct rule learn(uintptr_t address, uintptr_t skew)
{
    struct probe probe = {marker(TAG_SP) + skew, marker(TAG_BP) + skew};
    struct cfi_frame frame = {.known = (1U << CFI_REGISTERS) - 1, true, read_memory, &probe};
    uintptr_t bp = 0;

    for (int number = 0; number < CFI_REGISTERS; number++)
        frame.registers[number] = marker(TAG_OTHER);
    frame.registers[CFI_IP] = address;
    frame.registers[CFI_SP] = probe.sp;
    frame.registers[CFI_BP] = probe.bp;

    enum cfi_outcome outcome = cfi_step(&frame);
    if (outcome == CFI_NO_DATA)
        return rule_without_data(address);
    if (outcome != CFI_STEPPED)
        return (struct rule){.kind = outcome == CFI_OUTERMOST ? RULE_OUTERMOST : RULE_COMPLEX};
    cfi_read_register(&frame, CFI_BP, &bp);
    return classify(&probe, frame.registers[CFI_SP], frame.registers[CFI_IP], bp);
}

// An expression that aligns a register looks like a constant offset in any one step.
struct rule rule_learn(uintptr_t address)
{
    struct rule rule = learn(address, 0);

    if (rule.kind == RULE_NO_DATA || rule.kind == RULE_TO_GO)
        return rule;
    struct rule skewed = learn(address, WORD);
    return memcmp(&rule, &skewed, sizeof rule) == 0 ? rule : (struct rule){.kind = RULE_COMPLEX};
}
