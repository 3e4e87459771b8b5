// A process has one core, however many copies of this library it holds: the shim, libheaptap.so,
// and static copies in the program and its plugins. Each copy carries an ELF note that leads to its
// `struct core`. The first to be needed becomes the primary, and the others forward to it.
#pragma once

#include "client/exact/queries.h"
#include "client/session/blocks.h"
#include "client/session/heaps.h"
#include "client/session/session.h"
#include "common/attach.h"

// What a `struct heaptap_realloc` holds.
struct __attribute__((may_alias)) reallocation {
    uint32_t heap;
    bool has_block, is_exact; // the core has taken the block out, and an exact heap had it
    struct detached sample;
    struct heaptap_block block;
};

static_assert(sizeof(struct reallocation) <= sizeof(struct heaptap_realloc), "it must fit");

// Copies from different releases meet through this, in both directions. So it only ever grows at
// the end, an entry keeps its meaning, and core_has() guards each call of an entry after `free`.
struct core {
    uint32_t size;
    _Atomic bool is_primary;

    AHeapInfo *(*create)(const char *name);
    AHeapInfo *(*on_enable)(AHeapInfo *info, enable_callback *callback, void *data);
    AHeapInfo *(*on_disable)(AHeapInfo *info, disable_callback *callback, void *data);
    uint32_t (*register_heap)(AHeapInfo *info, bool is_exact);
    int (*report)(uint32_t heap, uint64_t id, uint64_t size, const struct heaptap_details *details,
                  const void *caller);
    int (*report_sample)(uint32_t heap, uint64_t id, uint64_t size, const void *caller);
    int (*report_countdown)(struct heaptap_countdown *countdown, uint32_t heap, uint64_t id,
                            uint64_t size, const struct heaptap_details *details,
                            const void *caller);
    int (*free)(uint32_t heap, uint64_t id, const struct heaptap_details *details,
                struct heaptap_block *block, const void *caller);

    __typeof__(heaptap_tag_named) *tag_named;
    __typeof__(heaptap_tag_name) *tag_name;
    __typeof__(heaptap_frame_named) *frame_named;
    __typeof__(heaptap_describe_frame) *describe_frame;

    __typeof__(heaptap_retag) *retag;
    __typeof__(heaptap_free_range) *free_range;
    __typeof__(heaptap_move) *move;
    __typeof__(heaptap_sweep) *sweep;
    __typeof__(heaptap_set_capacity) *set_capacity;
    __typeof__(heaptap_snapshot) *snapshot;
    void (*suspend)(bool suspends);
    __typeof__(heaptap_set_tag) *set_tag;
    __typeof__(heaptap_set_frame_provider) *set_frame_provider;

    // Turns an id into the index that the rest take, or 0 if it is no exact heap's.
    uint32_t (*exact_index)(uint32_t heap);
    __typeof__(heaptap_configure) *configure;
    __typeof__(heaptap_should_fail) *should_fail;
    __typeof__(heaptap_find) *find;
    __typeof__(heaptap_each_block) *each_block;
    __typeof__(heaptap_clear) *clear;
    __typeof__(heaptap_get_totals) *totals;
    __typeof__(heaptap_each_tag) *each_tag;
    __typeof__(heaptap_reset_peak) *reset_peak;
    __typeof__(heaptap_exact_memory) *exact_memory;
    __typeof__(heaptap_check_leaks) *check_leaks;
    int (*add_finding)(uint32_t heap, const char *text, const struct heaptap_details *details,
                       const void *caller);
    __typeof__(heaptap_count_findings) *count_findings;

    __typeof__(heaptap_set_tag_provider) *set_tag_provider;
    __typeof__(heaptap_stack_depth) *stack_depth;
    __typeof__(heaptap_session_epoch) *session_epoch;

    // For a shim that is attached to a process which has a core already.
    __typeof__(session_join_at) *join_at;
    __typeof__(session_observe) *observe;
    __typeof__(system_forbidden_calls) *forbidden_calls;
    __typeof__(blocks_detach) *detach;
    __typeof__(blocks_settle) *settle;

    void (*take_block)(struct reallocation *call, uint64_t id, const void *caller);
    void (*settle_block)(const struct reallocation *call, bool is_freed);
};

static_assert(offsetof(struct core, count_findings) == 34 * sizeof(void *), "entries never move");
static_assert(sizeof(struct core) >= ATTACHABLE_CORE_SIZE,
              "the command reads the size from outside");

extern HIDDEN struct core own_core;

// The primary, or NULL before it is chosen. Released when set.
extern HIDDEN const struct core *_Atomic chosen_core;

const struct core *core_choose(void);

// Turns off the tests that programs make inline, for good.
void core_need_every_call(void);

// For the shim, which starts first and cannot forward.
const struct core *core_become_primary(void);

// Returns the primary. The first call chooses it, under the loader's lock.
static inline const struct core *core_primary(void)
{
    const struct core *known = atomic_load_explicit(&chosen_core, memory_order_acquire);
    return likely(known) ? known : core_choose();
}

// Whether the primary is new enough to have an entry.
#define core_has(entry) (offsetof(struct core, entry) < core_primary()->size)
