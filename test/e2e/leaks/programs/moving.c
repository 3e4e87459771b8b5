// A service whose threads keep moving their only pointers from place to place.
//
//   moving [WAY...]
//
// Each way gets a thread, and with none named all do. It allocates nothing until it has read a
// line. Then lose_blocks() leaks 100 blocks of 1000 bytes, and it prints "moving". Nothing else
// ever leaks. At the end of its input it exits, with 0 only if no call has failed.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "site.h"

enum { SLOTS = 256, TABLE_SIZE = SLOTS * sizeof(void *), PARCEL_SIZE = 600 };

typedef void *_Atomic slot;

static slot global_table[SLOTS];
static slot *tables[6];
static pthread_barrier_t started;

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        _exit(1);
    }
}

static unsigned next_random(void)
{
    static _Thread_local uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return (unsigned)(state >> 33);
}

// A stale copy of a pointer would make up for a root that a search had missed.
SITE static void wipe_traces(void)
{
    char below[16384];

    explicit_bzero(below, sizeof below);
#ifdef __x86_64__
    __asm__ volatile(".irp r, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
                     "xor %%\\r, %%\\r\n"
                     ".endr"
                     :
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");
#endif
}

// Its content is reached only through it.
SITE static void *make_parcel(void)
{
    void **parcel = calloc(1, PARCEL_SIZE);

    parcel[3] = calloc(1, PARCEL_SIZE);
    return parcel;
}

// Puts one down in any table, and picks up what was there.
static void *trade(void *parcel)
{
    slot *table = tables[next_random() % (sizeof tables / sizeof *tables)];

    return atomic_exchange(&table[next_random() % SLOTS], parcel);
}

static void *by_tables(void *parcel)
{
    static _Thread_local slot own;

    return atomic_exchange(&own, trade(parcel));
}

static void *by_registers(void *parcel)
{
#ifdef __x86_64__
    __asm__ volatile("mov $200, %%ecx; 1: pause; loop 1b\n"
                     "movq %0, %%xmm9; xor %0, %0\n"
                     "mov $200, %%ecx; 1: pause; loop 1b\n"
                     "movq %%xmm9, %0; pxor %%xmm9, %%xmm9\n"
                     "mov %0, -120(%%rsp); xor %0, %0\n"
                     "mov $200, %%ecx; 1: pause; loop 1b\n"
                     "xchg %0, -120(%%rsp)"
                     : "+r"(parcel)
                     :
                     : "rcx", "xmm9", "cc");
#endif
    return keep(parcel);
}

// It grows in place, moves within the heap, and is remapped.
static void *by_realloc(void *parcel)
{
    static _Thread_local void **vector;
    void **old = vector ? vector : calloc(8, sizeof *vector);
    void *taken = old[5];

    vector = NULL;
    old[5] = parcel;
    vector = realloc(old, 64 + next_random() % (next_random() % 256 ? 4000 : 40 << 20));
    return taken;
}

// Threads stop inside malloc, and the profiler's tables grow and shrink.
static void *by_churn(void *parcel)
{
    void **head = NULL;

    for (unsigned left = 1 + next_random() % 200; left > 0; left--) {
        void **link = malloc(32 + next_random() % 3000);
        link[2] = head ? head : parcel;
        link[3] = head;
        head = link;
    }
    for (void **next; head; head = next) {
        parcel = head[2];
        next = head[3];
        explicit_bzero(head, 32);
        free(head);
    }
    return parcel;
}

static void *by_threads(void *parcel)
{
    pthread_t thread;

    require(pthread_create(&thread, NULL, by_registers, parcel) == 0, "pthread_create");
    require(pthread_join(thread, &parcel) == 0, "pthread_join");
    return parcel;
}

static void *by_epoll(void *parcel)
{
    static _Thread_local int set, ready;
    struct epoll_event event = {EPOLLIN, {parcel}};

    if (!set) {
        set = epoll_create1(0);
        ready = eventfd(1, 0);
    }
    require(epoll_ctl(set, EPOLL_CTL_ADD, ready, &event) == 0, "epoll_ctl");
    explicit_bzero(&event, sizeof event);
    wipe_traces();
    require(epoll_wait(set, &event, 1, -1) == 1, "epoll_wait");
    require(epoll_ctl(set, EPOLL_CTL_DEL, ready, NULL) == 0, "epoll_ctl");
    return event.data.ptr;
}

static void *by_pipe(void *parcel)
{
    static _Thread_local int ends[2];

    require(ends[0] || pipe(ends) == 0, "pipe");
    require(write(ends[1], &parcel, sizeof parcel) == sizeof parcel, "write");
    explicit_bzero(&parcel, sizeof parcel);
    wipe_traces();
    require(read(ends[0], &parcel, sizeof parcel) == sizeof parcel, "read");
    return parcel;
}

static void on_signal(int number)
{
    (void)number;
    by_registers(NULL);
}

// The handler runs on a stack of its own.
static void *by_signal(void *parcel)
{
    static char stack[1 << 16];

    sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR2);
    return parcel;
}

static struct way {
    const char *name;
    void *(*carry)(void *parcel);
} ways[] = {{"tables", by_tables}, {"registers", by_registers}, {"realloc", by_realloc},
            {"churn", by_churn},   {"threads", by_threads},     {"epoll", by_epoll},
            {"pipe", by_pipe},     {"signal", by_signal}};

static void *move_forever(void *argument)
{
    const struct way *way = argument;

    pthread_setname_np(pthread_self(), way->name);
    pthread_barrier_wait(&started);
    for (void *parcel = NULL;; wipe_traces())
        parcel = way->carry(trade(parcel));
    return NULL;
}

static slot *map_table(int flags, int advice)
{
    void *table = mmap(NULL, TABLE_SIZE, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

    require(madvise(table, TABLE_SIZE, advice) == 0, "madvise");
    return table;
}

SITE static void fill_tables(void)
{
    tables[0] = global_table;
    tables[1] = malloc(TABLE_SIZE);
    tables[2] = malloc(40 << 20);
    tables[3] = map_table(MAP_PRIVATE, MADV_DONTFORK);
    tables[4] = map_table(MAP_PRIVATE, MADV_WIPEONFORK);
    tables[5] = map_table(MAP_SHARED, MADV_NORMAL);
    for (size_t i = 0; i < sizeof tables / sizeof *tables * SLOTS; i++)
        tables[i / SLOTS][i % SLOTS] = make_parcel();
}

SITE static void lose_blocks(void)
{
    for (int i = 0; i < 100; i++)
        keep(calloc(1, 1000));
    free(keep(malloc(1000))); // so that the last leaves no trace in a register
}

int main(int argc, char **argv)
{
    const unsigned count = sizeof ways / sizeof *ways;
    pthread_t thread;
    char byte;

    require(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) == 1, "start");
    fill_tables();
    lose_blocks();
    wipe_traces();

    pthread_barrier_init(&started, NULL, argc > 1 ? (unsigned)argc : count + 1);
    for (struct way *way = ways; way < ways + count; way++)
        for (int i = argc > 1; i < argc; i++)
            if (argc == 1 || strcmp(argv[i], way->name) == 0)
                pthread_create(&thread, NULL, move_forever, way);
    pthread_barrier_wait(&started);
    require(write(STDOUT_FILENO, "moving\n", 7) == 7, "write");
    require(read(STDIN_FILENO, &byte, 1) == 0, "read");
    _exit(0);
}
