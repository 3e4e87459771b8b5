// Walks the stack from the rule cache. An ordinary frame costs about 20 instructions.
#include <stddef.h>
#include <ucontext.h>

#include "client/unwind/goroutine.h"
#include "client/unwind/readable.h"
#include "client/unwind/rule_cache.h"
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
    uintptr_t goroutine_top; // 0 until the walk is on a goroutine's stack
};

enum step { STEP_TAKEN, STEP_AT_END, STEP_FAILED, STEP_NEEDS_PLAIN_WALK };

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

static enum step leave_for_go(struct walk *walk, unsigned words)
{
    struct go_frame frame = {walk->ip, walk->sp, walk->bp};

    walk->goroutine_top = goroutine_enter(&walk->readable, words, &frame);
    if (!walk->goroutine_top)
        return STEP_FAILED;
    walk->ip = frame.ip;
    walk->sp = frame.sp;
    walk->bp = frame.bp;
    return STEP_TAKEN;
}

static enum step follow_frame_pointer(struct walk *walk)
{
    uintptr_t top = walk->goroutine_top;

    if (top ? goroutine_is_at_start(top, walk->bp, walk->sp) : readable_is_process_entry(walk->sp))
        return STEP_AT_END;
    if (top ? !goroutine_has_frame(top, walk->bp, walk->sp)
            : !readable_may_be_frame(walk->bp, walk->sp))
        return STEP_FAILED;
    return leave_frame(walk, walk->bp + 2 * (uintptr_t)WORD, -2);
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
        return follow_frame_pointer(walk);
    case RULE_TO_GO:
        return leave_for_go(walk, rule.cfa_words);
    case RULE_COMPLEX:
        return STEP_NEEDS_PLAIN_WALK;
    default:
        cfa = walk->sp + (((uintptr_t)rule.kind - RULE_HUGE + 1) << 16 | rule.cfa_words) * WORD;
        return leave_frame(walk, cfa, rule.bp_words);
    }
}

// Takes one step of any kind, and sets the number of the frame that it left, or 0.
static __attribute__((noinline)) enum step step_slowly(struct walk *walk, uint32_t *number)
{
    const struct frame *frame = rule_cache_look_up(rule_cache_current(), walk->ip);

    if (!frame && walk->ip)
        frame = rule_cache_find(walk->ip, &walk->module);
    *number = frame ? frame->number : 0;
    if (!frame)
        return walk->ip ? STEP_FAILED : STEP_AT_END;
    return take_step(walk, frame->rule);
}

// A walk's registers, where the compiler can keep them in its own.
struct cursor {
    uintptr_t ip, bp;
    const uintptr_t *sp;
    uint32_t *next;
};

static inline __attribute__((always_inline)) void
leave_quickly(struct cursor *at, const struct frame *frame, const uintptr_t *cfa)
{
    if (frame->rule.bp_words)
        at->bp = cfa[frame->rule.bp_words];
    at->ip = cfa[-1];
    at->sp = cfa;
    *at->next++ = frame->number;
}

// Most frames have a plain rule, in the first entry that is tried. This loop is kept to those. A
// frame takes at least a word, so one bound on addresses also keeps it within the stack's limit.
static inline __attribute__((always_inline)) void
step_plainly(struct cursor *at, const struct rule_cache *table, const uint32_t *end, uintptr_t high)
{
    const uint64_t mask = table->mask;
    uint32_t *const first = at->next;
    size_t count = 0;

    if ((uintptr_t)(at->sp + (end - first)) < high)
        high = (uintptr_t)(at->sp + (end - first));
    for (;; count++) {
        const struct frame *frame = rule_cache_at(table, mask, at->ip);
        if (unlikely(atomic_load_explicit(&frame->key, memory_order_acquire) != at->ip))
            break;

        struct rule rule = frame->rule;
        at->sp += rule.cfa_words;
        if (unlikely((uintptr_t)at->sp > high)) {
            at->sp -= rule.cfa_words;
            break;
        }
        if (rule.bp_words)
            at->bp = at->sp[rule.bp_words];
        at->ip = at->sp[-1];
        first[count] = frame->number;
    }
    at->next += count;
}

// Where an ordinary frame ends, or NULL if it is not one.
static inline const uintptr_t *ordinary_cfa(const struct cursor *at, struct rule rule,
                                            uintptr_t high)
{
    if (rule.kind == RULE_PLAIN)
        return at->sp + rule.cfa_words;

    // With a frame pointer, the caller's bp is saved where bp points.
    if (rule.kind == RULE_FROM_BP && at->bp >= (uintptr_t)at->sp && at->bp < high &&
        at->bp % WORD == 0 && rule.cfa_words + rule.bp_words >= 0)
        return (const uintptr_t *)at->bp + rule.cfa_words;
    return NULL;
}

// Steps through ordinary frames that have been learned, up to the address `high`. Returns the frame
// at which it stopped, if it knows it.
static inline __attribute__((no_sanitize("address", "thread"))) const struct frame *
step_quickly(struct walk *walk, struct stack *stack, uintptr_t high)
{
    const struct rule_cache *table = rule_cache_current();
    const uint32_t *end = stack->frames + stack->limit;
    struct cursor at = {walk->ip, walk->bp, (const uintptr_t *)walk->sp,
                        stack->frames + stack->depth};
    const struct frame *frame = NULL;

    while (at.next < end) {
        step_plainly(&at, table, end, high);
        frame = at.next < end ? rule_cache_look_up(table, at.ip) : NULL;
        if (unlikely(!frame) && at.next < end)
            frame = rule_cache_recall(at.ip, &walk->module);
        const uintptr_t *cfa = frame ? ordinary_cfa(&at, frame->rule, high) : NULL;
        if (!cfa || (uintptr_t)cfa > high)
            break;
        leave_quickly(&at, frame, cfa);
    }

    walk->ip = at.ip;
    walk->bp = at.bp;
    walk->sp = (uintptr_t)at.sp;
    stack->depth = (uint32_t)(at.next - stack->frames);
    return frame;
}

// A frame that holds the marker of a provided frame is left to the slow step.
static uintptr_t quick_limit(const struct walk *walk, const struct stack *stack)
{
    uintptr_t marker = stack->provided_count ? (uintptr_t)stack->provided->marker : UINTPTR_MAX;
    return marker < walk->readable.high ? marker : walk->readable.high;
}

static enum step walk_frames(struct walk *walk, struct stack *stack)
{
    enum step step = STEP_TAKEN;

    while (step == STEP_TAKEN) {
        const struct frame *frame = step_quickly(walk, stack, quick_limit(walk, stack));
        uintptr_t low = walk->sp;
        uint32_t number;

        if (stack->depth == stack->limit)
            break;
        if (likely(frame && frame->rule.kind == RULE_OUTERMOST)) {
            stack->frames[stack->depth++] = frame->number;
            return STEP_AT_END;
        }

        step = step_slowly(walk, &number);
        if (unlikely(stack->provided_count))
            stack_add_provided(stack, low, walk->sp);
        if (number && stack->depth == stack->limit)
            return step == STEP_NEEDS_PLAIN_WALK ? step : STEP_TAKEN;
        if (number)
            stack->frames[stack->depth++] = number;
    }
    return step;
}

static inline bool reach_caller(struct walk *walk, const void *caller)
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

    const struct heaptap_provided_frame *provided = stack->provided;
    enum step step =
        reach_caller(&walk, origin.caller) ? walk_frames(&walk, stack) : STEP_NEEDS_PLAIN_WALK;
    if (step == STEP_NEEDS_PLAIN_WALK) {
        stack->provided_count += (uint32_t)(stack->provided - provided);
        stack->provided = provided;
        stack_capture_plain(stack, origin);
    } else if (step == STEP_FAILED) {
        stack->cut = SAMPLE_UNWIND_FAILED;
    } else {
        stack->cut = step == STEP_TAKEN && walk.ip ? SAMPLE_TOO_DEEP : 0;
    }
}
