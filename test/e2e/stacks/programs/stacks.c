// Allocates in leaf() under one kind of stack, which its first argument names.
#include <alloca.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

enum { BLOCK_SIZE = 1000, OTHER_STACK_SIZE = 64 << 10 };

static unsigned long number; // the second argument

// Twice, since the first walk learns the frames and the second takes them from the cache.
SITE void leaf(void)
{
    for (int i = 0; i < 2; i++)
        keep(malloc(BLOCK_SIZE));
}

// With a page on each side that faults, so that a walk which strays is caught.
static char *map_guarded(size_t size, int access)
{
    size_t page = (size_t)getpagesize();
    char *start = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    mprotect(start + page, size, access);
    return start + page;
}

SITE void plain(void)
{
    leaf();
    keep(NULL);
}

SITE void aligned(void)
{
    _Alignas(256) char buffer[256];

    keep(buffer);
    leaf();
    keep(buffer);
}

// gcc reaches the caller of such a frame through a pointer that it saves in it.
SITE void realigned(void)
{
    _Alignas(128) char buffer[128];

    keep(alloca(number + 8));
    aligned();
    keep(buffer);
}

SITE void huge(void)
{
    char buffer[3 << 20];

    keep(buffer);
    leaf();
    keep(buffer);
}

SITE void growing(void)
{
    for (size_t size = 16; size <= 1 << 20; size *= 16) {
        keep(alloca(size));
        leaf();
    }
}

SITE void recurse(unsigned long depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
    keep(NULL);
}

SITE void deep(void)
{
    recurse(number);
    keep(NULL);
}

SITE void inner_handler(int signal)
{
    leaf();
    keep(&signal);
}

SITE void outer_handler(int signal)
{
    raise(SIGUSR2);
    keep(&signal);
}

SITE void signals(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    keep(NULL);
}

SITE void alternate(void)
{
    char *stack = map_guarded(OTHER_STACK_SIZE, PROT_READ | PROT_WRITE);

    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = OTHER_STACK_SIZE}, NULL);
    signals();
    keep(NULL);
}

static ucontext_t scheduler, fiber_contexts[2];

SITE void fiber_body(int index)
{
    plain();
    swapcontext(&fiber_contexts[index], &scheduler);
    plain();
    keep(NULL);
}

SITE void fibers(void)
{
    for (int i = 0; i < 2; i++) {
        getcontext(&fiber_contexts[i]);
        fiber_contexts[i].uc_link = &scheduler;
        fiber_contexts[i].uc_stack.ss_sp = map_guarded(OTHER_STACK_SIZE, PROT_READ | PROT_WRITE);
        fiber_contexts[i].uc_stack.ss_size = OTHER_STACK_SIZE;
        makecontext(&fiber_contexts[i], (void (*)(void))fiber_body, 1, i);
    }
    for (int turn = 0; turn < 4; turn++)
        swapcontext(&scheduler, &fiber_contexts[turn % 2]);
}

// Leaves leaf() only `number` bytes of the smallest stack that a thread can have.
SITE void *thread_body(void *unused)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t size;

    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &lowest, &size);
    keep(alloca((uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest - number));
    leaf();
    return keep(unused);
}

SITE void small_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_create(&thread, &attributes, thread_body, NULL);
    pthread_join(thread, NULL);
}

#ifdef __x86_64__
typedef void trampoline(void (*callee)(void), uintptr_t rbp);

static trampoline *generate(const char *code, size_t size)
{
    char *page = map_guarded(4096, PROT_READ | PROT_WRITE);

    memcpy(page, code, size);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    return (trampoline *)page;
}

// push rbp; mov rbp, rsp; call rdi; pop rbp; ret
static const char WITH_FRAME_POINTER[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";

// push rbp; mov rbp, rsi; call rdi; pop rbp; ret
static const char WITH_DATA_IN_RBP[] = "\x55\x48\x89\xf5\xff\xd7\x5d\xc3";

// The same, with unwind data.
trampoline described_trampoline;
__asm__(".pushsection .text\n"
        ".type described_trampoline, @function\n"
        "described_trampoline: .cfi_startproc\n"
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "mov %rsi, %rbp; call *%rdi\n"
        "pop %rbp; .cfi_def_cfa_offset 8\n"
        "ret; .cfi_endproc\n"
        ".size described_trampoline, . - described_trampoline\n"
        ".popsection");

SITE void generated(void)
{
    generate(WITH_FRAME_POINTER, sizeof WITH_FRAME_POINTER)(plain, 0);
    keep(NULL);
}

SITE void with_junk(trampoline *call)
{
    uintptr_t cycle[2] = {(uintptr_t)cycle, 0x1234};
    uintptr_t text[2] = {0x4141414141414141, 0x4242424242424242};
    uintptr_t unreadable = (uintptr_t)map_guarded(4096, PROT_NONE);
    uintptr_t junk[] = {0,
                        1,
                        UINTPTR_MAX,
                        UINTPTR_MAX - 7,
                        1UL << 47,
                        unreadable,
                        (uintptr_t)cycle,
                        (uintptr_t)text,
                        (uintptr_t)text + 3};

    for (size_t i = 0; i < sizeof junk / sizeof *junk; i++)
        call(plain, junk[i]);
    keep(NULL);
}

SITE void generated_junk(void)
{
    with_junk(generate(WITH_DATA_IN_RBP, sizeof WITH_DATA_IN_RBP));
    keep(NULL);
}

SITE void described_junk(void)
{
    with_junk(described_trampoline);
    keep(NULL);
}

SITE void stepped_inner(void)
{
    char buffer[200];

    keep(buffer);
}

SITE void stepped_outer(void)
{
    keep(alloca(number + 8));
    stepped_inner();
    keep(NULL);
}

SITE void step_handler(int signal, siginfo_t *info, void *context)
{
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

    if (signal == SIGUSR1)
        *flags ^= TRAP_FLAG;
    else
        leaf();
    keep(info);
}

// A signal arrives after every instruction: in prologues, epilogues, the PLT and libc.
SITE void single_steps(void)
{
    struct sigaction action = {.sa_sigaction = step_handler, .sa_flags = SA_SIGINFO};
    pid_t self = getpid();

    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    kill(self, SIGUSR1);
    stepped_outer();
    kill(self, SIGUSR1);
    keep(NULL);
}
#endif

#define KIND(name)  \
    {               \
#name, name \
    }

static const struct {
    const char *name;
    void (*run)(void);
} KINDS[] = {
    KIND(plain),     KIND(realigned),      KIND(huge),           KIND(growing),      KIND(deep),
    KIND(signals),   KIND(alternate),      KIND(fibers),         KIND(small_thread),
#ifdef __x86_64__
    KIND(generated), KIND(generated_junk), KIND(described_junk), KIND(single_steps),
#endif
};

int main(int argc, char **argv)
{
    number = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) {
        if (strcmp(argv[1], KINDS[i].name) == 0) {
            KINDS[i].run();
            return 0;
        }
    }
    return 2;
}
