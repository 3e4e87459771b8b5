// Takes every stack with the portable walk, whichever unwinder the build has.
#include "client/unwind/stack.h"

void __wrap_stack_capture(struct stack *stack, struct origin origin);

void __wrap_stack_capture(struct stack *stack, struct origin origin)
{
    stack_capture_plain(stack, origin);
}
