// Allocates on small and unusual stacks, and from signal handlers.
#include <heaptap/heap_profile.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "scenario.h"

// What a first sample may take of a stack, with malloc itself.
enum { HEADROOM = 2048, SIGNALS = 200 };

ALLOCATOR(kept, 1000)

static char *guarded_stack(size_t size)
{
    size_t page = getpagesize();
    size_t usable = (size + page - 1) / page * page;
    char *guard = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(mprotect(guard + page, usable, PROT_READ | PROT_WRITE) == 0);
    return guard + page;
}

SITE static void *nearly_fill_stack(void *unused)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;

    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom, &size);
    keep(alloca((char *)__builtin_frame_address(0) - (char *)bottom - HEADROOM));
    kept();
    return keep(unused);
}

SCENARIO(minimal_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    REQUIRE(pthread_create(&thread, &attributes, nearly_fill_stack, NULL) == 0);
    pthread_join(thread, NULL);
}

SITE static void allocate_in_handler(int number)
{
    kept();
    keep(&number);
}

SCENARIO(alternate_stack)
{
    size_t size = sysconf(_SC_MINSIGSTKSZ) + HEADROOM;
    struct sigaction action = {.sa_handler = allocate_in_handler, .sa_flags = SA_ONSTACK};

    REQUIRE(sigaltstack(&(stack_t){.ss_sp = guarded_stack(size), .ss_size = size}, NULL) == 0);
    sigaction(SIGUSR1, &action, NULL);
    for (int i = 0; i < 3; i++)
        REQUIRE(raise(SIGUSR1) == 0);
}

static ucontext_t home, fiber;

SITE static void fiber_main(void)
{
    for (;;) {
        kept();
        swapcontext(&fiber, &home);
    }
}

static void *resume_fiber(void *unused)
{
    swapcontext(&home, &fiber);
    return unused;
}

// Each fiber runs on two threads in turn, and then its stack is unmapped.
SCENARIO(migrating_fibers)
{
    for (int i = 0; i < 10; i++) {
        pthread_t thread;

        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = guarded_stack(4096), .ss_size = 4096};
        makecontext(&fiber, fiber_main, 0);
        resume_fiber(NULL);
        pthread_create(&thread, NULL, resume_fiber, NULL);
        pthread_join(thread, NULL);
        munmap(fiber.uc_stack.ss_sp, fiber.uc_stack.ss_size);
    }
}

enum { FIBER_STACK = 256 << 10 };

static void run_fiber_once(char *stack)
{
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_STACK};
    makecontext(&fiber, fiber_main, 0);
    for (int i = 0; i < 5; i++)
        resume_fiber(NULL);
}

static void *drop_the_middle_stack(void *lowest)
{
    char *middle = (char *)lowest + FIBER_STACK;

    run_fiber_once(lowest);
    run_fiber_once(middle);
    munmap(middle, FIBER_STACK);
    run_fiber_once(lowest);
    return NULL;
}

// No guard page shows where the thread's own stack ends and its two fibers' begin.
SCENARIO(adjoining_fibers)
{
    char *stacks = guarded_stack((size_t)3 * FIBER_STACK);
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stacks + (size_t)2 * FIBER_STACK, FIBER_STACK);
    REQUIRE(pthread_create(&thread, &attributes, drop_the_middle_stack, stacks) == 0);
    pthread_join(thread, NULL);
}

static uint32_t heap;
static atomic_int signals;

SITE static void report_in_handler(int number)
{
    if (signals < SIGNALS)
        AHeapProfile_reportAllocation(heap, ++signals, 1);
    keep(&number);
}

SITE static void report_in_loop(void)
{
    AHeapProfile_reportAllocation(heap, 0, 100);
    AHeapProfile_reportFree(heap, 0);
    keep(NULL);
}

SCENARIO(interrupted_reports)
{
    heap = AHeapProfile_registerHeap(AHeapInfo_create("pool"));
    signal(SIGALRM, report_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (signals < SIGNALS)
        report_in_loop();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
