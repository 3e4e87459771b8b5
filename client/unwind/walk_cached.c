// Walks the stack from the rule cache. An ordinary frame costs about 20 instructions.
#include <stddef.h>
#include <ucontext.h>

#include "client/unwind/goroutine.h"
#include "client/unwind/readable.h"
#include "client/unwind/rule_cache.h"
#include "client/unwind/stack.h"
#include "client/unwind/trail.h"

enum {
    WORD = 8,
    MOST_OWN_FRAMES = 16,
    MISSES_PER_TRAIL = 8,
};

struct walk {
    uintptr_t ip; // a return address, or one past the start of an interrupted instruction
    uintptr_t sp, bp;
    struct readable readable; // includes sp
    const struct module *module;
    uintptr_t goroutine_top; // 0 until the walk is on a goroutine's stack
};

enum step { STEP_TAKEN, STEP_AT_END, STEP_ON_TRAIL, STEP_FAILED, STEP_NEEDS_PLAIN_WALK };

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

// Takes one step of any kind, and sets the frame that it left, or NULL.
static __attribute__((noinline)) enum step step_slowly(struct walk *walk, const struct frame **left)
{
    const struct frame *frame = rule_cache_look_up(rule_cache_current(), walk->ip);

    if (!frame && walk->ip)
        frame = rule_cache_find(walk->ip, &walk->module);
    *left = frame;
    if (!frame)
        return walk->ip ? STEP_FAILED : STEP_AT_END;
    return take_step(walk, frame->rule);
}

#define ALWAYS_INLINE inline __attribute__((always_inline, no_sanitize("address", "thread")))

// A walk's registers, where the compiler can keep them in its own.
struct cursor {
    uintptr_t ip, bp;
    const uintptr_t *sp;
    size_t depth;
};

// In all of these, `trail` is NULL where the compiler can see it, or else never NULL.
static ALWAYS_INLINE void add_frame(struct stack *stack, struct trail *trail, size_t depth,
                                    const uintptr_t *sp, const struct frame *frame)
{
    stack->frames[depth] = frame->number;
    if (trail) {
        trail->frames[depth % KEPT_STEPS] = frame;
        trail->stack_pointers[depth % KEPT_STEPS] = sp;
    }
}

// Most frames have a plain rule, in the first entry that is tried. This loop is kept to those. A
// frame takes at least a word, so one bound on addresses also keeps it to `most` frames.
static ALWAYS_INLINE void step_plainly(struct cursor *at, struct stack *stack, struct trail *trail,
                                       const struct rule_cache *table, uintptr_t high)
{
    const uint64_t mask = table->mask;
    const size_t first = at->depth % KEPT_STEPS;
    uint32_t *numbers = stack->frames + at->depth;
    size_t most = stack->limit - at->depth;
    size_t count = 0;

    if (trail && most > KEPT_STEPS - first)
        most = KEPT_STEPS - first;
    if ((uintptr_t)(at->sp + most) < high)
        high = (uintptr_t)(at->sp + most);
    for (;; count++) {
        const struct frame *frame = rule_cache_at(table, mask, at->ip);
        if (unlikely(atomic_load_explicit(&frame->key, memory_order_acquire) != at->ip))
            break;

        struct rule rule = frame->rule;
        const uintptr_t *cfa = at->sp + rule.cfa_words;
        if (unlikely((uintptr_t)cfa > high))
            break;
        numbers[count] = frame->number;
        if (trail) {
            (trail->frames + first)[count] = frame;
            (trail->stack_pointers + first)[count] = at->sp;
        }
        if (rule.bp_words)
            at->bp = cfa[rule.bp_words];
        at->ip = cfa[-1];
        at->sp = cfa;
    }
    at->depth += count;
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
// at which it stopped, if it has looked that up.
static ALWAYS_INLINE const struct frame *step_quickly(struct walk *walk, struct stack *stack,
                                                      struct trail *trail, uintptr_t high)
{
    const struct rule_cache *table = rule_cache_current();
    struct cursor at = {walk->ip, walk->bp, (const uintptr_t *)walk->sp, stack->depth};
    const struct frame *frame;

    for (;;) {
        step_plainly(&at, stack, trail, table, high);
        frame = NULL;
        if ((uintptr_t)at.sp >= high || at.depth == stack->limit)
            break;
        frame = rule_cache_look_up(table, at.ip);
        if (unlikely(!frame))
            frame = rule_cache_recall(at.ip, &walk->module);
        const uintptr_t *cfa = frame ? ordinary_cfa(&at, frame->rule, high) : NULL;
        if (!cfa || (uintptr_t)cfa > high)
            break;
        add_frame(stack, trail, at.depth++, at.sp, frame);
        if (frame->rule.bp_words)
            at.bp = cfa[frame->rule.bp_words];
        at.ip = cfa[-1];
        at.sp = cfa;
    }

    walk->ip = at.ip;
    walk->bp = at.bp;
    walk->sp = (uintptr_t)at.sp;
    stack->depth = (uint32_t)at.depth;
    return frame;
}

// Leaves the frame at which the quick steps stopped.
static ALWAYS_INLINE enum step step_on(struct walk *walk, struct stack *stack, struct trail *trail,
                                       const struct frame *frame)
{
    const uintptr_t *sp = (const uintptr_t *)walk->sp;
    enum step step = STEP_AT_END;

    if (unlikely(!frame || frame->rule.kind != RULE_OUTERMOST)) {
        step = step_slowly(walk, &frame);
        if (unlikely(stack->provided_count))
            stack_add_provided(stack, (uintptr_t)sp, walk->sp);
    }
    if (frame && stack->depth == stack->limit)
        return step == STEP_NEEDS_PLAIN_WALK ? step : STEP_TAKEN;
    if (frame)
        add_frame(stack, trail, stack->depth++, sp, frame);
    return step;
}

// A frame that holds the marker of a provided frame is left to the slow step.
static uintptr_t quick_limit(const struct walk *walk, const struct stack *stack)
{
    uintptr_t marker = stack->provided_count ? (uintptr_t)stack->provided->marker : UINTPTR_MAX;
    return marker < walk->readable.high ? marker : walk->readable.high;
}

static __attribute__((noinline, no_sanitize("address", "thread"))) enum step
walk_frames(struct walk *walk, struct stack *stack)
{
    enum step step = STEP_TAKEN;

    while (step == STEP_TAKEN && stack->depth < stack->limit) {
        const struct frame *frame = step_quickly(walk, stack, NULL, quick_limit(walk, stack));
        if (stack->depth < stack->limit)
            step = step_on(walk, stack, NULL, frame);
    }
    return step;
}

static ALWAYS_INLINE bool is_at_mark(const struct cursor *at, const struct stack *stack,
                                     const struct mark *mark)
{
    return at->sp == mark->place + 1 && at->ip == mark->value && mark->number &&
           (likely(!mark->bp) || mark->bp == at->bp) && at->depth + mark->depth <= stack->limit;
}

// Adding to a trail pays only if later stacks are like this one. So after several that were not,
// most are not added.
static ALWAYS_INLINE void leave_trail(struct stack *stack, struct trail *trail,
                                      const struct mark *mark)
{
    stack->shared = mark->depth;
    trail->misses = mark->depth >= stack->depth ? 0 : trail->misses + 1;
    if (stack->depth > 0 && trail->misses % MISSES_PER_TRAIL <= 1)
        trail_extend(trail, mark, stack->depth);
    else
        trail_cut(mark);
}

// A mark may be intact and yet stale. The walk then passes it by, and aims for the next.
static __attribute__((noinline, no_sanitize("address", "thread"))) enum step
walk_to_trail(struct walk *walk, struct stack *stack, const struct mark *mark)
{
    struct trail *trail = stack->trail;
    enum step step = STEP_TAKEN;

    if (!trail)
        __builtin_unreachable();
    while (step == STEP_TAKEN && stack->depth < stack->limit) {
        uintptr_t goal = mark > trail->marks ? (uintptr_t)(mark->place + 1) : UINTPTR_MAX;
        const struct frame *frame = step_quickly(
            walk, stack, trail, goal < walk->readable.high ? goal : walk->readable.high);
        struct cursor at = {walk->ip, walk->bp, (const uintptr_t *)walk->sp, stack->depth};

        if (is_at_mark(&at, stack, mark)) {
            leave_trail(stack, trail, mark);
            return STEP_ON_TRAIL;
        }
        if (mark > trail->marks && (walk->sp >= goal || (frame && frame->rule.kind == RULE_PLAIN)))
            mark--;
        else if (stack->depth < stack->limit)
            step = step_on(walk, stack, trail, frame);
    }
    if (step == STEP_AT_END)
        leave_trail(stack, trail, trail->marks);
    else
        trail_cut(trail->marks);
    return step;
}

static inline bool reach_caller(struct walk *walk, const void *caller)
{
    const struct frame *frame;

    if (!readable_cover(&walk->readable, walk->sp))
        return false;
    for (int skipped = 0; walk->ip != (uintptr_t)caller; skipped++)
        if (skipped == MOST_OWN_FRAMES || step_slowly(walk, &frame) != STEP_TAKEN)
            return false;
    return true;
}

static inline bool is_on_own_stack(uintptr_t sp)
{
    return sp > this_thread.stack_low && sp < this_thread.stack_high && sp % WORD == 0;
}

static void conclude(struct stack *stack, struct origin origin, const struct walk *walk,
                     enum step step)
{
    if (step == STEP_NEEDS_PLAIN_WALK)
        stack_capture_plain(stack, origin);
    else if (step == STEP_FAILED)
        stack->cut = SAMPLE_UNWIND_FAILED;
    else
        stack->cut = step == STEP_TAKEN && walk->ip ? SAMPLE_TOO_DEEP : 0;
}

static __attribute__((noinline, no_sanitize("address", "thread"))) void
capture_from_start(struct stack *stack, struct origin origin)
{
    struct walk walk = {
        .bp = (uintptr_t)origin.frame[0],
        .ip = (uintptr_t)origin.frame[1],
        .sp = (uintptr_t)&origin.frame[2],
        .readable = readable_own_stack(),
    };
    const struct heaptap_provided_frame *provided = stack->provided;
    struct trail *trail = stack->trail;
    enum step step;

    if (!reach_caller(&walk, origin.caller)) {
        step = STEP_NEEDS_PLAIN_WALK;
    } else if (trail && is_on_own_stack(walk.sp) &&
               (trail->stack_high == this_thread.stack_high || trail_reset(trail))) {
        trail->walks++;
        step = walk_to_trail(&walk, stack, trail_check(trail, (const uintptr_t *)walk.sp));
    } else {
        stack->trail = NULL;
        step = walk_frames(&walk, stack);
    }

    if (step == STEP_NEEDS_PLAIN_WALK) {
        stack->provided_count += (size_t)(stack->provided - provided);
        stack->provided = provided;
    }
    conclude(stack, origin, &walk, step);
}

static __attribute__((noinline)) void capture_rest(struct stack *stack, struct origin origin,
                                                   const struct cursor *at, const struct mark *mark)
{
    struct walk walk = {at->ip, (uintptr_t)at->sp, at->bp, readable_own_stack()};

    conclude(stack, origin, &walk, walk_to_trail(&walk, stack, mark));
}

// Most walks need only plain steps from the origin to the trail.
__attribute__((no_sanitize("address", "thread"))) void stack_capture(struct stack *stack,
                                                                     struct origin origin)
{
    struct cursor at = {(uintptr_t)origin.frame[1], (uintptr_t)origin.frame[0],
                        (const uintptr_t *)&origin.frame[2]};
    struct trail *trail = stack->trail;

    if (unlikely(!trail || at.ip != (uintptr_t)origin.caller ||
                 !is_on_own_stack((uintptr_t)at.sp) ||
                 trail->stack_high != this_thread.stack_high)) {
        capture_from_start(stack, origin);
        return;
    }

    const struct mark *mark = trail_check(trail, at.sp);
    trail->walks++;
    if (at.sp <= mark->place)
        step_plainly(&at, stack, trail, rule_cache_current(), (uintptr_t)(mark->place + 1));
    stack->depth = (uint32_t)at.depth;
    if (likely(is_at_mark(&at, stack, mark)))
        leave_trail(stack, trail, mark);
    else
        capture_rest(stack, origin, (struct cursor[]){at}, mark);
}
