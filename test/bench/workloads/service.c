// A long-running process for the benchmarks. It prints its pid when it is ready, then takes one
// command a line and answers each with a number.
//
//   grow N    leaks a block from each of N distinct stacks, as fast as the daemon takes them in
//   hold N Z  leaks N blocks of Z bytes from one stack
//   drain     waits until the daemon has read every record
//   spread N  makes `steady` take turns among N stacks
//   churn N   makes N malloc/free pairs of 16 to 512 bytes
//   steady N  makes N pairs a millisecond until the next line comes; answers with the pairs made
//   pause     answers with the longest the daemon left the ring unread during `steady`, in µs
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/ring.h"

#define FRAME static __attribute__((noipa)) void
#define NO_TAIL_CALL() __asm__ volatile("")

enum { LEVELS = 10, SLOTS = 4096, MOST_UNREAD = 512 << 10 };

static void *volatile last_block;
static uint64_t longest_pause;
static unsigned steady_stacks = 1;
static unsigned pairs_per_step;

static uint64_t now_microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// The ring shows from inside the process when the daemon reads, and how far it has got.
static const struct ring_status *find_ring(void)
{
    FILE *maps = fopen("/proc/self/maps", "r"); // its malloc joins a session that is waiting
    char line[512];

    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, "heaptap-ring") && strstr(line, " 00000000 ")) {
            fclose(maps);
            return (const struct ring_status *)strtoull(line, NULL, 16);
        }
    }
    fputs("service: this process is in no session\n", stderr);
    exit(1);
}

FRAME leak(void)
{
    last_block = malloc(64);
}

FRAME hold(unsigned count, unsigned size)
{
    for (unsigned i = 0; i < count; i++) {
        last_block = malloc(size);
        *(char *)last_block = 1; // not every allocator touches a block by itself
    }
}

static void drain(void)
{
    const struct ring_status *ring = find_ring();

    while (ring->head != ring->tail)
        usleep(200);
}

static void (*leaf)(void);
static void (*const TURNS[4])(unsigned path, int level);

#define TURN(name)                                \
    FRAME name(unsigned path, int level)          \
    {                                             \
        if (level == LEVELS)                      \
            leaf();                               \
        else                                      \
            TURNS[path % 4](path / 4, level + 1); \
        NO_TAIL_CALL();                           \
    }

TURN(north)
TURN(east)
TURN(south)
TURN(west)

static void (*const TURNS[4])(unsigned path, int level) = {north, east, south, west};

// A session never makes a program wait, so this one waits by itself to keep its profile exact.
FRAME grow(unsigned count)
{
    const struct ring_status *ring = find_ring();

    leaf = leak;
    for (unsigned path = 0; path < count; path++) {
        while (ring->head - ring->tail > MOST_UNREAD)
            usleep(200);
        TURNS[path % 4](path / 4, 1);
    }
}

FRAME churn(unsigned pairs)
{
    static void *slots[SLOTS];
    static uint64_t random = 1;

    for (unsigned i = 0; i < pairs; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        void **slot = &slots[(random >> 52) % SLOTS];
        free(*slot);
        *slot = malloc(16 + (random >> 32) % 497);
    }
}

static void step(void)
{
    churn(pairs_per_step);
}

// A pause ends at the last look that finds the heartbeat unchanged, so that this process's own
// waits for a processor are not taken for the daemon's.
static uint64_t steady(void)
{
    const struct ring_status *ring = find_ring();
    uint32_t heartbeat = ring->heartbeat;
    uint64_t last_change = now_microseconds();
    uint64_t pairs = 0;

    longest_pause = 0;
    leaf = step;
    do {
        unsigned path = pairs / pairs_per_step % steady_stacks;
        TURNS[path % 4](path / 4, 1);
        pairs += pairs_per_step;

        uint64_t now = now_microseconds();
        if (heartbeat != ring->heartbeat) {
            heartbeat = ring->heartbeat;
            last_change = now_microseconds();
        } else if (now - last_change > longest_pause) {
            longest_pause = now - last_change;
        }
    } while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) == 0);
    return pairs;
}

int main(void)
{
    char line[64];
    unsigned count, size;

    setvbuf(stdin, NULL, _IONBF, 0); // or poll() would miss a line that has been read ahead
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", getpid());
    while (fgets(line, sizeof line, stdin)) {
        uint64_t answer = 0;
        if (sscanf(line, "grow %u", &count) == 1)
            grow(count);
        else if (sscanf(line, "churn %u", &count) == 1)
            churn(count);
        else if (sscanf(line, "steady %u", &pairs_per_step) == 1)
            answer = steady();
        else if (sscanf(line, "hold %u %u", &count, &size) == 2)
            hold(count, size);
        else if (sscanf(line, "spread %u", &count) == 1)
            steady_stacks = count;
        else if (strcmp(line, "drain\n") == 0)
            drain();
        else
            answer = longest_pause;
        printf("%" PRIu64 "\n", answer);
    }
    return 0;
}
