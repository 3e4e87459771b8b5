// Walks the stack from the rule cache. An ordinary frame costs about 22 instructions.
#include <stddef.h>
#include <ucontext.h>

#include "client/unwind/frames.h"
#include "client/unwind/readable.h"
#include "client/unwind/stack.h"

enum {
    WORD = 8,
    MOST_OWN_FRAMES = 16,
};

struct walk {
    uintptr_t ip; // a return address, or one past the start of an interrupted instruction
    uintptr_t sp, bp;
    struct readable readable; // includes sp
    const struct module *module;
};

enum step { STEP_TAKEN, STEP_AT_END, STEP_FAILED, STEP_NEEDS_LIBUNWIND };

static bool load(struct walk *walk, uintptr_t base, long words, uintptr_t *value)
{
    return readable_load(&walk->readable, base + (uintptr_t)(words * WORD), value);
}

static enum step leave_frame(struct walk *walk, uintptr_t cfa, int bp_words)
{
    if (cfa <= walk->sp || (bp_words && !load(walk, cfa, bp_words, &walk->bp)) ||
        !load(walk, cfa, -1, &walk->ip))
        return STEP_FAILED;
    walk->sp = cfa;
    return STEP_TAKEN;
}

static enum step leave_signal_handler(struct walk *walk)
{
    uintptr_t registers = walk->sp + offsetof(ucontext_t, uc_mcontext.gregs);

    if (!load(walk, registers, REG_RIP, &walk->ip) || !load(walk, registers, REG_RBP, &walk->bp) ||
        !load(walk, registers, REG_RSP, &walk->sp) || !readable_cover(&walk->readable, walk->sp))
        return STEP_FAILED;
    walk->ip++;
    return STEP_TAKEN;
}

static enum step take_step(struct walk *walk, struct rule rule)
{
    uintptr_t cfa;

    switch (rule.kind) {
    case RULE_PLAIN:
    case RULE_FROM_SP:
        return leave_frame(walk, walk->sp + (uintptr_t)rule.cfa_words * WORD, rule.bp_words);
    case RULE_FROM_BP:
        return leave_frame(walk, walk->bp + (uintptr_t)rule.cfa_words * WORD, rule.bp_words);
    case RULE_REALIGNED:
        if (!load(walk, walk->bp, rule.bp_words, &cfa) || !load(walk, walk->bp, 0, &walk->bp))
            return STEP_FAILED;
        return leave_frame(walk, cfa, 0);
    case RULE_SIGNAL:
        return leave_signal_handler(walk);
    case RULE_OUTERMOST:
        return STEP_AT_END;
    case RULE_NO_DATA:
        if (readable_is_process_entry(walk->sp))
            return STEP_AT_END;
        if (!readable_may_be_frame(walk->bp, walk->sp))
            return STEP_FAILED;
        return leave_frame(walk, walk->bp + 2 * (uintptr_t)WORD, -2);
    default:
        return STEP_NEEDS_LIBUNWIND;
    }
}

// Takes one step of any kind, and sets the number of the frame that it left, or 0.
static enum step step_slowly(struct walk *walk, uint32_t *number)
{
    const struct frame *frame = frames_look_up(frames_table(), walk->ip);

    if (!frame && walk->ip)
        frame = frames_find(walk->ip, &walk->module);
    *number = frame ? frame->number : 0;
    if (!frame)
        return walk->ip ? STEP_FAILED : STEP_AT_END;
    return take_step(walk, frame->rule);
}

// Steps through ordinary frames of permanent modules, up to the address `high`, and returns where
// it stopped writing.
static __attribute__((noinline, no_sanitize("address", "thread"))) uint32_t *
step_quickly(struct walk *walk, uint32_t *next, const uint32_t *end, uintptr_t high)
{
    const struct frame_table *table = frames_table();
    uintptr_t ip = walk->ip;
    uintptr_t sp = walk->sp;
    uintptr_t bp = walk->bp;

    for (; next < end; next++) {
        const struct frame *frame = frames_look_up(table, ip);
        if (unlikely(!frame))
            break;

        uintptr_t base = sp;
        if (frame->rule.kind != RULE_PLAIN) {
            // With a frame pointer, the caller's bp is saved where bp points.
            if (frame->rule.kind != RULE_FROM_BP || bp < sp || bp >= high || bp % WORD ||
                frame->rule.cfa_words + frame->rule.bp_words < 0)
                break;
            base = bp;
        }
        const uintptr_t *cfa = (const uintptr_t *)base + frame->rule.cfa_words;
        if (unlikely((uintptr_t)cfa > high))
            break;

        *next = frame->number;
        if (frame->rule.bp_words)
            bp = cfa[frame->rule.bp_words];
        ip = cfa[-1];
        sp = (uintptr_t)cfa;
    }

    walk->ip = ip;
    walk->sp = sp;
    walk->bp = bp;
    return next;
}

// A frame that holds a guest's marker is left to the slow step.
static uintptr_t quick_limit(const struct walk *walk, const struct stack *stack)
{
    uintptr_t marker = stack->guest_count ? (uintptr_t)stack->guests->marker : UINTPTR_MAX;
    return marker < walk->readable.high ? marker : walk->readable.high;
}

static enum step walk_frames(struct walk *walk, struct stack *stack)
{
    const uint32_t *end = stack->frames + stack->limit;
    enum step step = STEP_TAKEN;

    while (step == STEP_TAKEN) {
        uint32_t *next =
            step_quickly(walk, stack->frames + stack->depth, end, quick_limit(walk, stack));
        uintptr_t low = walk->sp;
        uint32_t number;

        stack->depth = (uint32_t)(next - stack->frames);
        if (next == end)
            break;
        step = step_slowly(walk, &number);
        if (unlikely(stack->guest_count))
            stack_add_guests(stack, low, walk->sp);
        if (number && stack->depth == stack->limit)
            return step == STEP_NEEDS_LIBUNWIND ? step : STEP_TAKEN;
        if (number)
            stack->frames[stack->depth++] = number;
    }
    return step;
}

static bool reach_caller(struct walk *walk, const void *caller)
{
    uint32_t number;

    if (!readable_cover(&walk->readable, walk->sp))
        return false;
    for (int skipped = 0; walk->ip != (uintptr_t)caller; skipped++)
        if (skipped == MOST_OWN_FRAMES || step_slowly(walk, &number) != STEP_TAKEN)
            return false;
    return true;
}

void stack_capture(struct stack *stack, struct origin origin)
{
    struct walk walk = {
        .bp = (uintptr_t)origin.frame[0],
        .ip = (uintptr_t)origin.frame[1],
        .sp = (uintptr_t)&origin.frame[2],
        .readable = readable_own_stack(),
    };

    const struct stack unwalked = *stack;
    enum step step =
        reach_caller(&walk, origin.caller) ? walk_frames(&walk, stack) : STEP_NEEDS_LIBUNWIND;
    if (step == STEP_NEEDS_LIBUNWIND) {
        *stack = unwalked;
        stack_capture_plain(stack, origin);
    } else if (step == STEP_FAILED) {
        stack->cut = SAMPLE_UNWIND_FAILED;
    } else {
        stack->cut = step == STEP_TAKEN && walk.ip ? SAMPLE_TOO_DEEP : 0;
    }
}
