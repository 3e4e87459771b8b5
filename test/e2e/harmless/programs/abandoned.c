// A signal handler leaves a report by siglongjmp(), or forks and returns into it, after each of its
// instructions in turn. The processor's trap flag raises the signal, so this is for x86-64.
//
//   abandoned jumps KIND STRIDE    a jump takes a report of its own, so it may skip instructions
//   abandoned forks KIND
//
// It prints how often it interrupted.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "extended.h"

enum { TRAP_FLAG = 0x100, SYSCALL_INSTRUCTION = 0x050f, BLOCKS = 1000, SIZE = 4096 };
enum { MOST_CUT_REPORTS = 100 };

typedef void action(uint64_t id);

static sigjmp_buf escape;
static volatile int steps, jump_step, interruptions;
static volatile bool is_forking, is_cut, is_child;
static uint32_t pool;

REPORTER(interrupted)
REPORTER(afterwards)
REPORTER(in_child)

static void fork_and_return(void)
{
    pid_t child = fork();

    interruptions++;
    if (child == 0)
        is_child = true;
    else
        await_success(child);
}

// It reads the clock again if the kernel's tick has come meanwhile, as one does during a fork.
static bool is_in_vdso(uintptr_t address)
{
    return address - getauxval(AT_SYSINFO_EHDR) < 2 * SIZE;
}

// A trap while signals are blocked would be fatal, so the stepping is cut at the call that blocks
// them. Only rare steps make it, as when the unwinder learns a frame.
static void on_step(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint16_t instruction;

    (void)number, (void)info;
    if (++steps == jump_step) {
        interruptions++;
        siglongjmp(escape, 1);
    }
    if (is_forking && !is_in_vdso(registers[REG_RIP]))
        fork_and_return();

    memcpy(&instruction, (void *)registers[REG_RIP], sizeof instruction);
    is_cut = instruction == SYSCALL_INSTRUCTION && registers[REG_RAX] == SYS_rt_sigprocmask;
    if (is_cut || is_child)
        registers[REG_EFL] &= ~TRAP_FLAG;
}

// Out of line, so that the compiler moves nothing across it.
SITE static void set_trap_flag(uint64_t flag)
{
    __builtin_ia32_writeeflags_u64((__builtin_ia32_readeflags_u64() & ~TRAP_FLAG) | flag);
}

// Returns whether it was stepped to its end.
SITE static bool step_through(action *act)
{
    static uint64_t id;
    static int cut_reports;

    if (sigsetjmp(escape, true))
        return false;
    steps = 0;
    id += 16;
    set_trap_flag(TRAP_FLAG);
    act(id);
    set_trap_flag(0);
    if (is_child) {
        in_child(pool, 8, 1);
        _exit(0);
    }
    REQUIRE((cut_reports += is_cut) < MOST_CUT_REPORTS);
    return !is_cut;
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

static action *prepare(const char *kind)
{
    struct sigaction handler = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    pthread_t thread;

    pool = sampled_heap("pool");
    if (strcmp(kind, "ordered") == 0)
        heaptap_free_range(pool, 0, 1);
    if (strcmp(kind, "threaded") == 0)
        REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0 &&
                pthread_join(thread, NULL) == 0);
    REQUIRE(sigaction(SIGTRAP, &handler, NULL) == 0);
    return strcmp(kind, "mmap") == 0 ? map_and_unmap : report_and_free;
}

static void go_on(void)
{
    pthread_t thread;

    report_afterwards(NULL);
    REQUIRE(pthread_create(&thread, NULL, report_afterwards, NULL) == 0);
    pthread_join(thread, NULL);
    printf("%d\n", interruptions);
}

SCENARIO(jumps)
{
    action *act = prepare(arguments[2]);
    int stride = (int)strtol(arguments[3], NULL, 10);

    while (!step_through(act))
        continue;
    for (jump_step = steps; jump_step > 0; jump_step -= stride)
        step_through(act);
    go_on();
}

// The forks begin once a report has been stepped to its end, and last for another such.
SCENARIO(forks)
{
    action *act = prepare(arguments[2]);

    for (int whole_reports = 0; whole_reports < 2; whole_reports += step_through(act))
        is_forking = whole_reports == 1;
    go_on();
}

static void on_alarm(int number)
{
    (void)number;
    fork_and_return();
}

// The range is too long to step through.
SCENARIO(forks_in_a_range)
{
    pool = sampled_heap("pool");
    for (uint64_t id = 1; id <= 200000; id++)
        interrupted(pool, 16 * id, 16);
    heaptap_free_range(pool, 0, 16);
    signal(SIGALRM, on_alarm);
    ualarm(500, 0);
    heaptap_free_range(pool, 0, UINT64_MAX);
    while (!interruptions)
        continue;
    if (is_child)
        _exit(0);
    go_on();
}
