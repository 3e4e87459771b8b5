// Keeps blocks where a search of a running process could overlook them.
//
//   hiding PLACE
//
// It prints "ready", and after a line of input allocates and prints "hidden". lose_blocks() leaks
// 100 blocks of 1000 bytes. Nothing that hide_block() allocates is a leak.
//
// The places that start with "late_" first block a thread in a transfer, for which a search waits
// after it has listed the blocks. They act at the next line, and then let the search go on.
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "site.h"

enum { PAGE = 4096, BLOCK_SIZE = 200, MANY_DESCRIPTORS = 300 };

static int ends[2];
static char transferred[1 << 20];
static void *volatile kept[3];
static void **volatile owned;

static void require(int condition)
{
    if (!condition)
        abort();
}

static void say(const char *line)
{
    dprintf(STDOUT_FILENO, "%s\n", line);
}

static void await_line(void)
{
    if (read(STDIN_FILENO, &(char){0}, 1) != 1)
        _exit(0);
}

SITE static void wipe_traces(void)
{
    char below[16384];

    free(keep(malloc(BLOCK_SIZE)));
    explicit_bzero(below, sizeof below);
}

SITE static void *hide_block(void)
{
    return keep(calloc(1, BLOCK_SIZE));
}

SITE static void lose_blocks(void)
{
    for (int i = 0; i < 100; i++)
        keep(calloc(1, 1000));
}

// An entry lasts as long as its file, whatever becomes of its descriptor.
static void fill_epoll_set(int files, int numbers)
{
    enum { FIRST_NUMBER = 500 };
    int set = epoll_create1(0);

    for (int i = 0; i < files; i++) {
        int file = eventfd(0, 0);
        for (int number = FIRST_NUMBER; number < FIRST_NUMBER + numbers; number++) {
            struct epoll_event event = {EPOLLIN, {hide_block()}};
            require(epoll_ctl(set, EPOLL_CTL_ADD, dup2(file, number), &event) == 0);
            close(number);
        }
    }
}

static void in_crowded_epoll(void)
{
    fill_epoll_set(100, 200);
}

static void in_epoll(void)
{
    fill_epoll_set(10, 1);
}

static void send_blocks(void)
{
    for (int i = 0; i < 10; i++) {
        void *block = hide_block();
        require(write(ends[1], "+", 1) == 1 && write(ends[1], &block, sizeof block) > 0);
    }
}

static void in_pipe(void)
{
    require(pipe(ends) == 0);
    send_blocks();
}

static void in_stream(void)
{
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    send_blocks();
}

static void in_datagrams(void)
{
    require(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    for (int i = 0; i < 10; i++)
        require(write(ends[1], &(void *){hide_block()}, sizeof(void *)) > 0);
}

struct link {
    struct link *previous, *next, *spare[3];
};

SITE static struct link *hide_link(void)
{
    return keep(calloc(1, sizeof(struct link)));
}

SITE static struct link *lose_link(void)
{
    return keep(calloc(1, sizeof(struct link)));
}

// Their links alternate in the heap. One list is held by its tail, and the other is lost.
static void in_lists(void)
{
    enum { LINKS = 5000, STRIDE = 1237 };
    static struct link *links[2][LINKS];

    for (int i = 0; i < LINKS; i++)
        links[0][i * STRIDE % LINKS] = hide_link(), links[1][i * STRIDE % LINKS] = lose_link();
    for (int list = 0; list < 2; list++) {
        for (int i = 1; i < LINKS; i++) {
            links[list][i]->previous = links[list][i - 1];
            links[list][i - 1]->next = links[list][i];
        }
    }
    kept[0] = links[0][LINKS - 1];
    explicit_bzero(links, sizeof links);
}

// As a compiler does with the operand of an instruction.
static void in_code(void)
{
    for (int i = 0; i < 10; i++) {
        char *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code + 100 + i, &(void *){hide_block()}, sizeof(void *));
        require(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
        madvise(code, PAGE, i % 2 ? MADV_DONTFORK : MADV_NORMAL);
    }
}

// It is as if the thread were in the middle of realloc(), with a new block that has no stack yet.
SITE static void *move_block(void)
{
    void **block = calloc(10, sizeof *block);

    for (int i = 0; i < 10; i++)
        block[i] = hide_block();
    return block - 2;
}

static void *hold_header(void *barrier)
{
    keep(kept[0] = malloc(BLOCK_SIZE));
    void *header = move_block();

    wipe_traces();
    pthread_barrier_wait(barrier);
    pause();
    return header;
}

static void behind_header(void)
{
    static pthread_barrier_t barrier;
    pthread_t thread;

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, hold_header, &barrier);
    pthread_barrier_wait(&barrier);
}

// It is as if a thread had stopped halfway through a split, where the top once started.
static void behind_stale_top(void)
{
    void *volatile *first = calloc(1, 2000);
    uint64_t *split = calloc(1, 2000);
    void **owner = calloc(1, 2000);

    for (int i = 0; i < 10; i++)
        first[i] = hide_block();
    memcpy(owner, (void *)first, 10 * sizeof *owner);
    explicit_bzero((void *)first, 2000);
    kept[0] = (void *)first, kept[1] = split, kept[2] = owner;
    split[-1] = 1024 | 1;
    split[127] = ((uint64_t)sbrk(0) - (uint64_t)&split[126]) | 1;
}

static void *transfer(void *unused)
{
    require(write(ends[1], transferred, sizeof transferred) == sizeof transferred);
    return unused;
}

static void hold_up_search(void)
{
    pthread_t thread;

    require(pipe2(ends, O_CLOEXEC) == 0);
    pthread_create(&thread, NULL, transfer, NULL);
}

static void before_change(void)
{
    owned = calloc(10, sizeof *owned);
    for (int i = 0; i < 10; i++)
        owned[i] = hide_block();
    hold_up_search();
}

static void among_many_descriptors(void)
{
    for (int i = 0; i < MANY_DESCRIPTORS; i++)
        require(dup(STDIN_FILENO) >= 0);
    before_change();
}

static void move_to_epoll(void)
{
    struct epoll_event event = {EPOLLIN, {owned}};

    owned = NULL;
    require(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, eventfd(0, 0), &event) == 0);
}

// heaptap's tables grow, and leave holes that these mappings fill.
static void grow(void)
{
    enum { BLOCKS = 50000, MAPPINGS = 2000 };
    static void *blocks[BLOCKS];

    for (int i = 0; i < BLOCKS; i++)
        keep(blocks[i] = malloc(8));
    for (int i = 0; i < MAPPINGS; i++) {
        void **page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (i < 10)
            *page = owned[i], owned[i] = NULL;
    }
    keep(blocks);
}

static void call_exec(void)
{
    execl("/proc/self/exe", "hiding", "replaced", NULL);
}

static const struct place {
    const char *name;
    void (*hide)(void), (*act_late)(void);
} PLACES[] = {
    {"crowded_epoll", in_crowded_epoll},
    {"epoll_after_main", in_epoll},
    {"pipe", in_pipe},
    {"stream", in_stream},
    {"datagrams", in_datagrams},
    {"lists", in_lists},
    {"code", in_code},
    {"header", behind_header},
    {"stale_top", behind_stale_top},
    {"late_growth", before_change, grow},
    {"late_epoll", before_change, move_to_epoll},
    {"late_epoll_among_many", among_many_descriptors, move_to_epoll},
    {"late_exec", before_change, call_exec},
    {0},
};

static void *finish(void *argument)
{
    const struct place *place = argument;

    say("hidden");
    await_line();
    place->act_late();
    wipe_traces();
    for (size_t left = sizeof transferred; left > 0;)
        left -= (size_t)read(ends[0], transferred, left);
    await_line();
    return NULL;
}

int main(int argc, char **argv)
{
    const struct place *place = PLACES;
    static void *replacements[200];
    pthread_t thread;

    while (place->name && strcmp(place->name, argv[argc - 1]) != 0)
        place++;
    if (!place->name) {
        for (size_t i = 0; i < sizeof replacements / sizeof *replacements; i++)
            replacements[i] = hide_block();
        keep(replacements);
        say("replaced");
        await_line();
    }

    say("ready");
    await_line();
    lose_blocks();
    place->hide();
    wipe_traces();
    if (strcmp(place->name, "epoll_after_main") == 0) {
        pthread_create(&thread, NULL, finish, (void *)place);
        pthread_exit(NULL);
    }
    finish((void *)place);
}
