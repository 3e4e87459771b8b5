// A signal handler allocates after each instruction of a fast path in turn. The processor's trap
// flag raises the signal, so this is for x86-64.
#include <dlfcn.h>
#include <signal.h>
#include <ucontext.h>

#include "extended.h"

enum { TRAP_FLAG = 0x100, STEPS = 40, TRIES = 50, HALF_INTERVAL = 2048, LARGE = 1 << 20 };

static void (*interruption)(void);
static volatile int steps_left;
static struct dl_find_object c_library;
static uint32_t pool;
static _Atomic uint64_t blocks;

static void on_step(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    void *next = (void *)registers[REG_RIP];

    (void)number;
    (void)info;
    if (--steps_left > 0)
        return;
    registers[REG_EFL] &= ~TRAP_FLAG;

    // The real allocator must not be entered twice.
    if (next < c_library.dlfo_map_start || next >= c_library.dlfo_map_end)
        interruption();
}

SITE static void trap_after(int steps)
{
    steps_left = steps;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
}

static void interrupt_at_each_step(void (*action)(void))
{
    struct sigaction handler = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};

    REQUIRE(_dl_find_object((void *)getpid, &c_library) == 0);
    REQUIRE(sigaction(SIGTRAP, &handler, NULL) == 0);
    interruption = action;
    action();

    for (int i = 0; i < STEPS * TRIES; i++) {
        trap_after(1 + i % STEPS);
        action();
        while (steps_left > 0)
            continue;
    }
}

static void reallocate(void)
{
    free(keep(realloc(keep(NULL), HALF_INTERVAL)));
}

static void report(void)
{
    AHeapProfile_reportAllocation(pool, blocks++, HALF_INTERVAL);
}

static void report_one_byte(void)
{
    AHeapProfile_reportAllocation(pool, blocks++, 1);
}

ALLOCATOR(allocate_afterwards, LARGE)
REPORTER(report_afterwards)

SCENARIO(reallocations)
{
    interrupt_at_each_step(reallocate);
    allocate_afterwards();
}

SCENARIO(reports)
{
    pool = sampled_heap("pool");
    interrupt_at_each_step(report);
    report_afterwards(pool, blocks++, LARGE);
}

SCENARIO(one_byte_reports)
{
    pool = sampled_heap("pool");
    interrupt_at_each_step(report_one_byte);
    printf("%lu ", blocks);
}
