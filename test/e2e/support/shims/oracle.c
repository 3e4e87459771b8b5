// Repeats every walk with libunwind alone, and counts the outcomes in the file that ORACLE_COUNTS
// names. All the processes of a test share that file.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/base/scratch.h"
#include "client/unwind/stack.h"
#include "client/unwind/trail.h"

// The plain walk gets libunwind's stepper, whichever the build has.
#define stepper_start __wrap_stepper_start
#define stepper_begin __wrap_stepper_begin
#define stepper_step __wrap_stepper_step
#define stepper_register __wrap_stepper_register
#define stepper_left_signal_frame __wrap_stepper_left_signal_frame
#include "client/unwind/stepper_libunwind.c" // NOLINT(bugprone-suspicious-include)

typedef void walker(struct stack *stack, struct origin origin);
walker __real_stack_capture, __wrap_stack_capture;
walker __real_stack_capture_plain, __wrap_stack_capture_plain;

static struct counts {
    _Atomic uint64_t equal, unequal;
    _Atomic uint64_t handed_over; // the cached walk left them to libunwind, so they prove nothing
    _Atomic uint64_t reused;      // they met the trail of the last
} * counts;

// The shim's constructors run before those of any library that could allocate.
__attribute__((constructor)) static void map_counts(void)
{
    const char *path = getenv("ORACLE_COUNTS");
    int file = path ? open(path, O_RDWR) : -1;

    counts = pages_share(NULL, sizeof *counts, file, 0);
    if (!counts)
        abort();
    close(file);
}

void __wrap_stack_capture_plain(struct stack *stack, struct origin origin)
{
    counts->handed_over++;
    __real_stack_capture_plain(stack, origin);
}

static void compare(const struct stack *cached, const struct stack *plain)
{
    uint32_t same = 0;

    while (same < cached->depth && same < plain->depth &&
           cached->frames[same] == plain->frames[same])
        same++;
    if (same == cached->depth && same == plain->depth && cached->cut == plain->cut) {
        counts->equal++;
    } else {
        counts->unequal++;
        dprintf(STDERR_FILENO, "cached: %u frames, cut %u; plain: %u frames, cut %u; %u agree\n",
                cached->depth, cached->cut, plain->depth, plain->cut, same);
    }
}

void __wrap_stack_capture(struct stack *stack, struct origin origin)
{
    struct scratch *scratch = scratch_find(&origin);
    struct stack plain = {.frames = (uint32_t *)scratch->record, .limit = stack->limit};

    __real_stack_capture(stack, origin);
    __real_stack_capture_plain(&plain, origin);
    struct stack whole = *stack;
    if (stack->shared)
        trail_copy(stack->trail, stack->shared, stack->frames + stack->depth);
    whole.depth += stack->shared;
    counts->reused += stack->shared > 0;
    compare(&whole, &plain);
    scratch_return(scratch);
}
