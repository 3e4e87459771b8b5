// Allocations on a coroutine's stack, full of junk and between guard pages, are attributed.
// expect: fiber_main inuse_space 12345
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "site.h"

enum { PAGE = 4096, STACK = 8 * PAGE };

SITE void on_fiber(void)
{
    keep(malloc(12345));
}

SITE void fiber_main(void)
{
    on_fiber();
    keep(NULL);
}

int main(void)
{
    char *stack =
        (char *)mmap(NULL, STACK + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
    mprotect(stack, STACK, PROT_READ | PROT_WRITE);
    memset(stack, 0x5a, STACK);
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    fiber.uc_link = &home;
    makecontext(&fiber, fiber_main, 0);
    swapcontext(&home, &fiber);
    puts("back");
}
