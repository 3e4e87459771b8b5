// A signal handler leaves a report by siglongjmp(), or forks and returns into it, after each of its
// instructions in turn. The processor's trap flag raises the signal, so this is for x86-64.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "extended.h"

enum { TRAP_FLAG = 0x100, SYSCALL_INSTRUCTION = 0x050f, STEPS = 900, BLOCKS = 1000, SIZE = 4096 };

static sigjmp_buf escape;
static void (*interruption)(void);
static volatile int steps_left;
static volatile bool is_child;
static uint32_t pool;

REPORTER(interrupted)
REPORTER(afterwards)
REPORTER(in_child)

// A trap while signals are blocked would be fatal, so the stepping ends at the call that blocks
// them.
static void on_step(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint16_t instruction;

    (void)number, (void)info;
    memcpy(&instruction, (void *)registers[REG_RIP], sizeof instruction);
    if (--steps_left > 0 &&
        (instruction != SYSCALL_INSTRUCTION || registers[REG_RAX] != SYS_rt_sigprocmask))
        return;
    steps_left = 0;
    registers[REG_EFL] &= ~TRAP_FLAG;
    interruption();
}

SITE static void step_through(void (*action)(uint64_t id), int steps)
{
    if (sigsetjmp(escape, true))
        return;
    steps_left = steps;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    action((uint64_t)steps * 16);
    while (steps_left > 0)
        continue;
}

static void *report_afterwards(void *unused)
{
    static uint64_t next = 1 << 30;

    for (int i = 0; i < 2 * BLOCKS; i++)
        afterwards(pool, next += 16, 1);
    for (int i = 0; i < BLOCKS; i++)
        AHeapProfile_reportFree(pool, next - (uint64_t)i * 16);
    keep(mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return unused;
}

static void report_and_free(uint64_t id)
{
    interrupted(pool, id, 1);
    AHeapProfile_reportFree(pool, id);
}

static void map_and_unmap(uint64_t id)
{
    munmap(mmap(NULL, id, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), id);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void interrupt_everywhere(void (*how)(void))
{
    struct sigaction handler = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    void (*action)(uint64_t) = strcmp(arguments[2], "mmap") == 0 ? map_and_unmap : report_and_free;
    pthread_t thread;

    pool = sampled_heap("pool");
    if (strcmp(arguments[2], "ordered") == 0)
        heaptap_free_range(pool, 0, 1);
    if (strcmp(arguments[2], "threaded") == 0)
        REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0 &&
                pthread_join(thread, NULL) == 0);
    REQUIRE(sigaction(SIGTRAP, &handler, NULL) == 0);
    interruption = how;

    // Downwards, so that the first rounds run to their end and teach the unwinder.
    for (int steps = STEPS; steps > 0; steps--) {
        step_through(action, steps);
        if (is_child) {
            in_child(pool, 8, 1);
            _exit(0);
        }
    }
    report_afterwards(NULL);
    REQUIRE(pthread_create(&thread, NULL, report_afterwards, NULL) == 0);
    pthread_join(thread, NULL);
}

static void jump_out(void)
{
    siglongjmp(escape, 1);
}

static void fork_and_return(void)
{
    pid_t child = fork();

    if (child == 0)
        is_child = true;
    else
        await_success(child);
}

SCENARIO(jumps)
{
    interrupt_everywhere(jump_out);
}

SCENARIO(forks)
{
    interrupt_everywhere(fork_and_return);
}
