// Does the steps that its arguments name, in order. Each site allocates 100,000 bytes and frees
// none. Those named lose_* have lost them, and those named hold_* can still reach them.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

enum { COUNT = 500, SIZE = 200, STACK_SIZE = 1 << 16 };

struct node {
    struct node *next;
};

struct node *cache;
char *middle;
__thread struct node *per_thread;
static pthread_barrier_t is_held;
static ucontext_t home, fiber;

static inline __attribute__((always_inline)) struct node *prepend(struct node *head)
{
    struct node *added = keep(calloc(1, SIZE));

    added->next = head;
    return added;
}

static inline __attribute__((always_inline)) struct node *make_list(void)
{
    struct node *head = NULL;

    for (int i = 0; i < COUNT; i++)
        head = prepend(head);
    return keep(head);
}

static SITE void lose_list(void)
{
    make_list();
}

static SITE void lose_ring(void)
{
    struct node *head = make_list();
    struct node *last = head;

    while (last->next)
        last = last->next;
    last->next = head;
    keep(last);
}

static SITE void *reuse_the_table(void)
{
    return keep(malloc(COUNT * sizeof(void *)));
}

// Their only pointers are in a freed table, whose bytes are handed out again and kept.
static SITE void lose_behind_stale_pointers(void)
{
    static void *volatile reused;
    void **table = malloc(COUNT * sizeof *table);

    for (int i = 0; i < COUNT; i++)
        table[i] = calloc(1, SIZE);
    free(keep(table));
    reused = reuse_the_table();
    keep(reused);
}

static SITE void hold_in_global(void)
{
    cache = make_list();
}

static SITE void hold_by_middle(void)
{
    middle = (char *)make_list() + SIZE / 2;
}

static SITE void hold_in_thread_local(void)
{
    per_thread = make_list();
}

static SITE void hold_in_mapping(void)
{
    struct node **page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *page = make_list();
    keep(page);
}

static SITE void *hold_on_other_stack(void *unused)
{
    struct node *volatile head = make_list();

    pthread_setname_np(pthread_self(), "keeper");
    pthread_barrier_wait(&is_held);
    while (head)
        pause();
    return unused;
}

static void start_keeper(void)
{
    pthread_t thread;

    pthread_barrier_init(&is_held, NULL, 2);
    pthread_create(&thread, NULL, hold_on_other_stack, NULL);
    pthread_barrier_wait(&is_held);
}

static SITE void hold_in_fiber(void)
{
    struct node *volatile head = make_list();

    swapcontext(&fiber, &home);
    keep(head);
}

static void suspend_fiber(void)
{
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&fiber, hold_in_fiber, 0);
    swapcontext(&home, &fiber);
}

static SITE void hold_in_epoll(void)
{
    int ends[2];

    if (pipe(ends) == 0)
        epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0],
                  &(struct epoll_event){EPOLLIN, {.ptr = make_list()}});
}

static SITE void hold_while_exiting(void)
{
    struct node *volatile head = make_list();

    exit(head == NULL);
}

static SITE void lose_steadily(void)
{
    keep(calloc(COUNT, SIZE));
}

static SITE void hold_steadily(void)
{
    for (int i = 0; i < 3 * COUNT; i++)
        cache = prepend(cache);
}

// It catches up after a delay, so its pace is even on a busy machine.
static void grow(void)
{
    struct itimerspec period = {{0, 50 * 1000 * 1000}, {0, 1}};
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t due = 0;

    timerfd_settime(timer, 0, &period, NULL);
    for (int i = 0; i < 80 && (due || read(timer, &due, sizeof due) > 0); i++, due--) {
        lose_steadily();
        hold_steadily();
    }
}

static void continue_in_child(void)
{
    if (fork() != 0) {
        wait(NULL);
        exit(0);
    }
}

static void end_at_once(void)
{
    _exit(0);
}

static void die(void)
{
    raise(SIGKILL);
}

static const struct {
    const char *name;
    void (*run)(void);
} STEPS[] = {
    {"list", lose_list},
    {"ring", lose_ring},
    {"stale", lose_behind_stale_pointers},
    {"global", hold_in_global},
    {"middle", hold_by_middle},
    {"local", hold_in_thread_local},
    {"mapping", hold_in_mapping},
    {"thread", start_keeper},
    {"fiber", suspend_fiber},
    {"epoll", hold_in_epoll},
    {"exit", hold_while_exiting},
    {"grow", grow},
    {"fork", continue_in_child},
    {"_exit", end_at_once},
    {"die", die},
};

// A step's frames leave pointers on the stack, which later frames might keep alive.
static SITE void wipe_stack(void)
{
    char below[STACK_SIZE];

    explicit_bzero(below, sizeof below);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        for (size_t step = 0; step < sizeof STEPS / sizeof *STEPS; step++)
            if (strcmp(argv[i], STEPS[step].name) == 0)
                STEPS[step].run();
        wipe_stack();
    }
    return 0;
}
