// Walks the stack from unwind data at every step: the portable path, the way through frames that no
// rule describes, and the oracle of the tests.
#include <string.h>
#include <ucontext.h>

#include "client/base/scratch.h"
#include "client/loader/guard.h"
#include "client/unwind/goroutine.h"
#include "client/unwind/readable.h"
#include "client/unwind/rule_cache.h"
#include "client/unwind/stack.h"
#include "client/unwind/stepper.h"
#include "client/unwind/unwinder.h"

enum { MOST_OWN_FRAMES = 16 };

struct request {
    struct stack *stack;
    uintptr_t caller;
    ucontext_t *context;
};

struct thread_target {
    struct unwind_target target;
    mcontext_t *registers;
    struct readable readable;
    uintptr_t goroutine_top; // 0 until the walk is on a goroutine's stack
};

static bool read_register(struct unwind_target *target, int number, uintptr_t *value)
{
    const mcontext_t *registers = ((struct thread_target *)target)->registers;

#if defined(__x86_64__)
    static const int in_dwarf_order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                         REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                         REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    if (number < 0 || number > STEPPER_IP)
        return false;
    *value = (uintptr_t)registers->gregs[in_dwarf_order[number]];
#elif defined(__aarch64__)
    if (number < 0 || number > STEPPER_IP)
        return false;
    if (number >= STEPPER_SP)
        *value = number == STEPPER_SP ? registers->sp : registers->pc;
    else
        *value = registers->regs[number];
#else
#error "heaptap unwinds on x86-64 and AArch64"
#endif
    return true;
}

static bool read_memory(struct unwind_target *target, uintptr_t address, uintptr_t *value)
{
    return readable_load(&((struct thread_target *)target)->readable, address, value);
}

static bool add_frame(struct stack *stack, uintptr_t return_address)
{
    const struct frame *frame = rule_cache_learn(return_address);

    if (frame)
        stack->frames[stack->depth++] = frame->number;
    return frame != NULL;
}

static bool reach_caller(struct unwind_target *target, uintptr_t caller)
{
    for (int skipped = 0; stepper_register(STEPPER_IP) != caller; skipped++)
        if (skipped == MOST_OWN_FRAMES || stepper_step(target) <= 0)
            return false;
    return true;
}

#ifdef __x86_64__
// A stepper's own guess at a frame with no unwind data can invent a caller, so the walk is started
// again from the caller's registers. It then stands inside the call, as if it had been interrupted
// there.
static int restart_at(struct thread_target *thread, uintptr_t ip, uintptr_t sp, uintptr_t bp)
{
    greg_t *registers = thread->registers->gregs;

    memset(registers, 0, sizeof(gregset_t));
    registers[REG_RBP] = (greg_t)bp;
    registers[REG_RIP] = (greg_t)(ip - 1);
    registers[REG_RSP] = (greg_t)sp;
    return stepper_begin(&thread->target) ? 1 : -1;
}

static int step_without_data(struct thread_target *thread, uintptr_t ip, uintptr_t sp, uintptr_t bp)
{
    uintptr_t top = thread->goroutine_top;
    uintptr_t saved[2];
    unsigned words;

    if (!top && goroutine_is_switch(ip, &words)) {
        struct go_frame frame = {ip, sp, bp};
        thread->goroutine_top = goroutine_enter(&thread->readable, words, &frame);
        return thread->goroutine_top ? restart_at(thread, frame.ip, frame.sp, frame.bp) : -1;
    }

    if (top ? goroutine_is_at_start(top, bp, sp) : readable_is_process_entry(sp))
        return 0;
    if (top ? !goroutine_has_frame(top, bp, sp) : !readable_may_be_frame(bp, sp))
        return -1;
    if (!readable_load(&thread->readable, bp, &saved[0]) ||
        !readable_load(&thread->readable, bp + sizeof bp, &saved[1]))
        return -1;
    return restart_at(thread, saved[1], bp + sizeof saved, saved[0]);
}
#else
// Here a frame pointer does not tell where the caller's frame begins.
static int step_without_data(struct thread_target *thread, uintptr_t ip, uintptr_t sp, uintptr_t bp)
{
    (void)thread, (void)ip, (void)bp;
    return readable_is_process_entry(sp) ? 0 : -1;
}
#endif

// Returns as stepper_step() does. `is_exact` says whether the cursor is then at an instruction,
// and not at a return address.
static int step(struct thread_target *thread, uintptr_t ip, uintptr_t sp, bool *is_exact)
{
    struct unwind_target *target = &thread->target;
    uintptr_t bp = stepper_register(STEPPER_FRAME_POINTER);

#ifdef __aarch64__
    // Here libunwind knows a signal's trampoline by its instructions, before the step, and passes
    // it with no unwind data.
    if (stepper_left_signal_frame()) {
        *is_exact = true;
        return stepper_step(target);
    }
#endif
    int result = stepper_step(target);

    *is_exact = !target->has_unwind_data || stepper_left_signal_frame();
    return target->has_unwind_data ? result : step_without_data(thread, ip, sp, bp);
}

// Returns the stack's `cut`.
static uint8_t walk_frames(struct thread_target *thread, struct stack *stack)
{
    for (bool is_exact = false; stack->depth < stack->limit;) {
        uintptr_t sp = stepper_register(STEPPER_SP);
        uintptr_t return_address = stepper_register(STEPPER_IP) + is_exact;
        if (return_address == 0)
            return 0;

        int result = unwinder_is_fiber_entry(return_address)
                         ? 0
                         : step(thread, return_address, sp, &is_exact);
        if (result > 0)
            stack_add_provided(stack, sp, stepper_register(STEPPER_SP));
        if (stack->depth == stack->limit)
            break;
        if (!add_frame(stack, return_address))
            return SAMPLE_UNWIND_FAILED;
        if (result <= 0)
            return result == 0 ? 0 : SAMPLE_UNWIND_FAILED;
    }
    return SAMPLE_TOO_DEEP;
}

static void walk_job(void *argument)
{
    struct request *request = argument;
    struct thread_target thread = {.target = {read_register, read_memory}};

    if (request->context)
        thread.registers = &request->context->uc_mcontext;
    if (request->context && stepper_begin(&thread.target) &&
        reach_caller(&thread.target, request->caller))
        request->stack->cut = walk_frames(&thread, request->stack);
    else
        add_frame(request->stack, request->caller);
}

void stack_capture_plain(struct stack *stack, struct origin origin)
{
    struct guard guard;

    guard_push(&guard, scratch_abandon, &guard);
    struct scratch *scratch = scratch_find(&guard);
    ucontext_t *context = scratch ? (ucontext_t *)scratch->record : NULL;
    struct request request = {stack, (uintptr_t)origin.caller, context};

    stack->trail = NULL;
    stack->depth = 0;
    stack->cut = SAMPLE_UNWIND_FAILED;
    if (stack->limit > 0 && system_begin(NEEDED_TO_UNWIND)) {
        if (context)
            getcontext(context); // it asks the kernel for the signal mask
        system_end();
        unwinder_run(walk_job, &request);
    }
    if (scratch)
        scratch_return(scratch);
    guard_pop(&guard);
}

#ifndef HEAPTAP_CACHED_UNWINDER
void stack_capture(struct stack *stack, struct origin origin)
{
    stack_capture_plain(stack, origin);
}
#endif
