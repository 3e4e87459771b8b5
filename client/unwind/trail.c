#include "client/unwind/trail.h"

#include "client/loader/module.h"
#include "client/unwind/readable.h"
#include "client/unwind/rule_cache.h"
#include "client/unwind/unwinder.h"
#include "common/text.h"

struct trail_step {
    const uintptr_t *sp;
    const struct frame *frame;
};

// A larger frame may be one that switches stacks.
enum { LARGEST_VARIABLE_FRAME = 16 << 10 };

static bool is_watched;
static struct loaded_module libc;

static inline struct trail_step step_at(const struct trail *trail, uint32_t depth)
{
    return (struct trail_step){trail->stack_pointers[depth % KEPT_STEPS],
                               trail->frames[depth % KEPT_STEPS]};
}

// The words that are compared may be stale, and memcheck would report each.
void trail_start(uintptr_t address_in_libc)
{
    if (!module_find((const void *)address_in_libc, &libc))
        libc = (struct loaded_module){0};
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        is_watched |= map->l_name && text_matches("*/vgpreload_memcheck*", map->l_name);
}

bool trail_reset(struct trail *trail)
{
    static _Atomic uint64_t trails;

    trail->stack_high = 0;
    atomic_signal_fence(memory_order_seq_cst);
    trail->marks[0].place = (const uintptr_t *)this_thread.stack_high - 1;
    trail_cut(trail->marks);
    if (!trail->walks)
        trail->walks = (atomic_fetch_add_explicit(&trails, 1, memory_order_relaxed) + 1) << 44;
    atomic_signal_fence(memory_order_seq_cst);
    trail->stack_high = is_watched ? 0 : this_thread.stack_high;
    return !is_watched;
}

// `mark` is that of the frame's caller. Returns the frame's own, or NULL if it can have none.
static inline struct mark *add_frame(struct mark *mark, struct trail_step step)
{
    const struct rule rule = step.frame->rule;
    const uintptr_t *cfa = mark->place + 1;
    const uint32_t depth = mark->depth;
    uint64_t address =
        atomic_load_explicit(&step.frame->key, memory_order_relaxed) & ~KEY_NOT_PLAIN;
    uintptr_t bp = mark->bp;

    if (unlikely(address >> KEY_ADDRESS_BITS))
        return NULL;
    if (unlikely(bp) && rule.bp_words) {
        if (cfa + rule.bp_words < step.sp || rule.bp_words > -2)
            return NULL;
        *++mark = (struct mark){cfa + rule.bp_words, bp};
        bp = 0;
    }
    if (unlikely(rule.kind != RULE_PLAIN)) {
        uintptr_t own_bp = (uintptr_t)(cfa - rule.cfa_words);
        if (rule.kind != RULE_FROM_BP || (bp && bp != own_bp) ||
            cfa - step.sp > LARGEST_VARIABLE_FRAME / (int)sizeof *cfa)
            return NULL;
        bp = own_bp;
    }
    *++mark = (struct mark){step.sp - 1, address, bp, step.frame->number, depth + 1};
    return mark;
}

// Only a stack that starts where its process or its thread did has a trail. A fiber's may lie just
// below a stack that has no guard page, and be unmapped later.
static bool add_outermost(struct trail *trail, struct trail_step step)
{
    uint64_t address =
        atomic_load_explicit(&step.frame->key, memory_order_relaxed) & ~KEY_NOT_PLAIN;
    bool is_entry =
        readable_is_process_entry((uintptr_t)step.sp) ||
        (module_holds(&libc, (const void *)address) && !unwinder_is_fiber_entry(address));

    trail->marks[1] = (struct mark){step.sp - 1, address, 0, step.frame->number, 1};
    return is_entry && step.frame->rule.kind == RULE_OUTERMOST && !(address >> KEY_ADDRESS_BITS) &&
           (uintptr_t)step.sp <= this_thread.stack_high;
}

void trail_extend(struct trail *trail, const struct mark *outer, uint32_t depth)
{
    const struct mark *const last = &trail->marks[MOST_MARKS - 3];
    const uint32_t first = depth > KEPT_STEPS ? depth - KEPT_STEPS : 0;
    const uintptr_t owner = trail->stack_high;
    struct mark *mark = &trail->marks[outer - trail->marks];

    // If this is abandoned, the trail is nobody's.
    trail->stack_high = 0;
    atomic_signal_fence(memory_order_seq_cst);
    if (mark == trail->marks && depth > 0 && add_outermost(trail, step_at(trail, --depth)))
        mark++;
    for (struct mark *next; mark > trail->marks && mark <= last && depth > first; mark = next)
        if (!(next = add_frame(mark, step_at(trail, --depth))))
            break;
    trail_cut(mark);
    atomic_signal_fence(memory_order_seq_cst);
    trail->stack_high = owner;
}

void trail_copy(const struct trail *trail, uint32_t depth, uint32_t *frames)
{
    for (const struct mark *mark = &trail->marks[1]; depth > 0; mark++)
        if (mark->number)
            frames[--depth] = mark->number;
}
