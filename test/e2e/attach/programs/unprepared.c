// A service that knows nothing of heaptap, and notices when it is disturbed.
//
//   unprepared KIND     KINDS says what its threads do
//
// SIGUSR1 makes it wait until each thread that works has got on, and then allocate: keep_rows()
// keeps 10 MB, and drop_rows() frees as much through a pointer to free() that was saved at
// start-up. SIGUSR2 makes its threads rest for good. It answers each with a line of what it has
// noticed, or "nothing".
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "site.h"

#define PLUGIN "./unprepared_plugin.so"
#define NO_VECTORS __attribute__((noinline, target("general-regs-only")))
#define NUMBERS_BELOW_16 "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define NUMBERS_BELOW_32 \
    NUMBERS_BELOW_16 ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"

enum { ROWS = 10, ROW_SIZE = 1000000, BLOCKS = 64, MOST_THREADS = 5, MOST_DESCRIPTORS = 2048 };
enum { PAGE = 4096, FIBER_STACK = 2 * PAGE, SIGNAL_STACK = 4 * PAGE, CHILD_SECONDS = 20 };

typedef void step_function(void);

static const char *_Atomic noticed = "nothing";
static void (*volatile saved_free)(void *);
static atomic_bool is_resting;
static atomic_int resting_threads;
static int poller;

pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER; // which the plugin's constructor takes

static void expect(bool holds, const char *fault)
{
    if (!holds)
        noticed = fault;
}

SITE void keep_rows(void)
{
    for (int i = 0; i < ROWS; i++)
        keep(malloc(ROW_SIZE));
}

SITE void drop_rows(void)
{
    void *rows[ROWS];

    for (int i = 0; i < ROWS; i++)
        rows[i] = keep(malloc(ROW_SIZE));
    for (int i = 0; i < ROWS; i++)
        saved_free(rows[i]);
}

// Blocks this large skip the thread's cache, so it holds its arena's lock for much of the time.
static void allocate(void)
{
    static __thread unsigned char *blocks[BLOCKS];
    static __thread size_t turn;

    for (int i = 0; i < BLOCKS; i++, turn++) {
        size_t size = 2000 + turn % 2000;
        expect(!blocks[i] || blocks[i][1999] == i, "a block was overwritten");
        errno = EDOM;
        if (i % 8 == 0) {
            blocks[i] = realloc(blocks[i], size);
        } else {
            free(blocks[i]);
            blocks[i] = i % 8 == 1 ? calloc(1, size) : malloc(size);
        }
        keep(blocks[i]);
        expect(errno == EDOM, "errno changed");
        blocks[i][1999] = (unsigned char)i;
    }
}

// Keeps values in vector registers and in the red zone.
SITE void compute(void)
{
    typedef double vector __attribute__((vector_size(16)));
    volatile long red_zone[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    vector sum = {0, 0};

    for (int i = 0; i < 100000; i++)
        sum += (vector){1, 2};
    expect(sum[0] == 1e5 && sum[1] == 2e5 && red_zone[0] + red_zone[7] == 9, "a sum is wrong");
}

// A caller that was compiled with its allocator knows which registers that leaves alone.
NO_VECTORS static void allocate_between_vectors(void)
{
    enum { WORDS = 32 * 8 };
    unsigned long before[WORDS];
    unsigned long after[WORDS];
    bool is_wide = __builtin_cpu_supports("avx512f");

    for (int i = 0; i < WORDS; i++)
        before[i] = (unsigned long)&before[i];
    if (is_wide)
        __asm__ volatile(".irp n, " NUMBERS_BELOW_32 "; vmovups \\n*64(%0), %%zmm\\n; .endr"
                         :
                         : "r"(before)
                         : "memory");
    else
        __asm__ volatile(".irp n, " NUMBERS_BELOW_16 "; movups \\n*16(%0), %%xmm\\n; .endr"
                         :
                         : "r"(before)
                         : "memory");
    for (int i = 0; i < BLOCKS; i++)
        free(keep(malloc(3000)));
    if (is_wide)
        __asm__ volatile(".irp n, " NUMBERS_BELOW_32 "; vmovups %%zmm\\n, \\n*64(%0); .endr"
                         : "+r"((void *){after})
                         :
                         : "memory");
    else
        __asm__ volatile(".irp n, " NUMBERS_BELOW_16 "; movups %%xmm\\n, \\n*16(%0); .endr"
                         : "+r"((void *){after})
                         :
                         : "memory");
    expect(memcmp(before, after, is_wide ? sizeof before : 16 * 16) == 0, "a vector changed");
}

static void load_plugin(void)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);

    expect(plugin && dlsym(plugin, "plugin_name") && dlclose(plugin) == 0, "dlopen failed");
}

static void allocate_under_lock(void)
{
    pthread_mutex_lock(&registry_lock);
    allocate();
    pthread_mutex_unlock(&registry_lock);
    sched_yield();
}

static void allocate_with_dlerror_pending(void)
{
    expect(!dlerror() && !dlopen("./absent.so", RTLD_NOW), "dlerror has a stray text");
    for (int i = 0; i < 100; i++)
        allocate();

    const char *text = dlerror();
    expect(text && strstr(text, "absent.so"), "dlerror lost its text");
}

static void wait_for_events(void)
{
    resting_threads++;
    epoll_wait(poller, &(struct epoll_event){0}, 1, -1);
    noticed = "epoll_wait was broken off";
}

static void sleep_long(void)
{
    resting_threads++;
    nanosleep(&(struct timespec){3600}, NULL);
    noticed = "nanosleep was broken off";
}

static void sleep_in_handler(int signal)
{
    int old_errno = errno;

    (void)signal;
    nanosleep(&(struct timespec){0, 300000}, NULL);
    errno = old_errno;
}

static void start_timer(void)
{
    signal(SIGALRM, sleep_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
}

static void await_child(pid_t child)
{
    int status = -1;

    expect(child > 0 && waitpid(child, &status, 0) == child, "a child was lost");
    expect(status == 0, WTERMSIG(status) == SIGALRM ? "a child hung" : "a child failed");
}

static void fork_to(step_function *work)
{
    pid_t child = fork();

    if (child == 0) {
        alarm(CHILD_SECONDS);
        work();
        _exit(strcmp(noticed, "nothing") != 0);
    }
    await_child(child);
}

// As a child does that looks up a user before it calls exec.
static void allocate_and_load(void)
{
    allocate();
    load_plugin();
}

static void fork_a_loader(void)
{
    fork_to(allocate_and_load);
}

static void fork_only(void)
{
    fork_to(compute);
}

static void allocate_in_fork_handlers(void)
{
    pthread_atfork(allocate, allocate, allocate);
}

// Shells allocate in a child of vfork().
static void vfork_and_spawn(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

    if (child == 0) {
        allocate();
        _exit(0);
    }
    await_child(child);
    expect(posix_spawn(&child, "./absent", NULL, NULL, (char *[]){"absent", NULL}, NULL) == ENOENT,
           "posix_spawn went wrong");
    allocate();
}

static void *map_guarded_stack(size_t size)
{
    char *guard = mmap(NULL, PAGE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    mprotect(guard + PAGE, size, PROT_READ | PROT_WRITE);
    return guard + PAGE;
}

static void allocate_in_fiber(void)
{
    static void *stack;
    ucontext_t caller;
    ucontext_t fiber;

    stack = stack ? stack : map_guarded_stack(FIBER_STACK);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){stack, 0, FIBER_STACK};
    fiber.uc_link = &caller;
    makecontext(&fiber, allocate, 0);
    swapcontext(&caller, &fiber);
}

static void allocate_in_handler(int signal)
{
    (void)signal;
    allocate();
}

static void use_signal_stack(void)
{
    struct sigaction action = {.sa_handler = allocate_in_handler, .sa_flags = SA_ONSTACK};

    sigaltstack(&(stack_t){map_guarded_stack(SIGNAL_STACK), 0, SIGNAL_STACK}, NULL);
    sigaction(SIGURG, &action, NULL);
}

static void raise_signal(void)
{
    stack_t stack;

    raise(SIGURG);
    sigaltstack(NULL, &stack);
    expect(stack.ss_size == SIGNAL_STACK && !stack.ss_flags, "the signal stack changed");
}

// Each thread repeats one step. Without one, the first thread sleeps in sigwaitinfo().
static const struct kind {
    const char *name;
    step_function *first, *others[MOST_THREADS], *set_up;
} KINDS[] = {
    {"busy", .others = {allocate, compute}},
    {"asleep", .others = {wait_for_events, sleep_long}},
    {"alone", allocate},
    {"five", .others = {allocate, allocate, allocate, allocate, allocate}},
    {"loader", load_plugin},
    {"loader-beside", .others = {load_plugin, allocate}},
    {"lock", .others = {load_plugin, allocate_under_lock}},
    {"dlerror", allocate_with_dlerror_pending},
    {"handler", allocate, .set_up = start_timer},
    {"fork-handlers", fork_only, {sleep_long}, allocate_in_fork_handlers},
    {"forks", .others = {fork_a_loader, allocate}},
    {"vforks", vfork_and_spawn},
    {"fiber", allocate_in_fiber},
    {"signal-stack", raise_signal, .set_up = use_signal_stack},
    {"vectors", .others = {allocate_between_vectors, allocate_between_vectors}},
};

static struct worker {
    step_function *step;
    atomic_long steps;
} workers[MOST_THREADS];
static int worker_count;

static void take_step(step_function *step)
{
    sigset_t before = {0};
    sigset_t after = {0};

    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    step();
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    expect(memcmp(&before, &after, sizeof before) == 0, "the signal mask changed");
    expect(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP, "the rounding mode changed");
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    for (; !is_resting; worker->steps++)
        take_step(worker->step);
    resting_threads++;
    pause();
    noticed = "pause was broken off";
    return NULL;
}

static bool only_sleeps(const struct worker *worker)
{
    return worker->step == wait_for_events || worker->step == sleep_long;
}

static void await_steps(void)
{
    for (struct worker *worker = workers; worker < workers + worker_count; worker++)
        for (long steps = worker->steps; !only_sleeps(worker) && worker->steps == steps;)
            usleep(200);
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int await_order(const sigset_t *orders, step_function *step)
{
    for (;;) {
        if (step)
            take_step(step);
        int order = sigtimedwait(orders, NULL, step ? &(struct timespec){0} : NULL);
        if (order > 0)
            return order;
        expect(step, "sigwaitinfo was broken off");
    }
}

// This does not allocate.
static void answer(void)
{
    char line[100];

    if (write(STDOUT_FILENO, line, (size_t)snprintf(line, sizeof line, "%s\n", noticed)) < 0)
        _exit(1);
}

static void start_workers(const struct kind *kind)
{
    for (; worker_count < MOST_THREADS && kind->others[worker_count]; worker_count++) {
        workers[worker_count].step = kind->others[worker_count];
        pthread_create(&(pthread_t){0}, NULL, work, &workers[worker_count]);
    }
}

int main(int argc, char **argv)
{
    const struct kind *kind = KINDS;
    sigset_t orders;

    while (argc != 2 || strcmp(kind->name, argv[1]) != 0)
        if (++kind == KINDS + sizeof KINDS / sizeof *KINDS)
            return 2;

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    saved_free = free;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &orders, NULL);
    poller = epoll_create1(0);
    int descriptors = count_descriptors();
    if (kind->set_up)
        kind->set_up();
    start_workers(kind);
    await_steps();

    for (answer(); await_order(&orders, kind->first) == SIGUSR1; answer()) {
        await_steps();
        keep_rows();
        drop_rows();
    }

    for (is_resting = true; resting_threads < worker_count;)
        usleep(200);
    drop_rows();
    expect(count_descriptors() == descriptors, "a descriptor was opened or closed");
    answer();
    for (;;)
        pause();
}
