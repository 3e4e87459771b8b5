// Gives the daemon's intake samples with 20-frame stacks, each with its free, and prints how many
// it takes in a second of CPU time. Fails unless the totals are right.
//
//   intake_rate STACKS LIVE_SAMPLES SAMPLES
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/base/memory.h"
#include "daemon/intake/intake.h"

enum {
    DEPTH = 20,
    FRAMES = 2 * DEPTH,
    HEAP = 1,
    INTERVAL = 4096,
    BATCH = 8192, // samples, for about as many bytes as the daemon finds in a busy ring
    SAMPLE_SIZE = sizeof(struct record_sample) + sizeof(uint32_t[DEPTH]),
    NANOSECONDS_A_SAMPLE = 300,
};

struct client {
    struct intake *intake;
    uint32_t stacks, live_samples;
    uint64_t samples, random;
    double seconds; // spent in the intake
    char *buffer;
    size_t size;
};

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint32_t random_below(struct client *client, uint32_t limit)
{
    client->random = client->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(client->random >> 33) % limit;
}

// The caller sets every field after the header.
static void *add_record(struct client *client, enum record_type type, size_t size)
{
    struct record_header *header = (struct record_header *)(client->buffer + client->size);

    *header = record_header_for(type, size);
    client->size += header->size;
    return header;
}

static void deliver(struct client *client)
{
    struct error error;
    size_t used;
    double start = cpu_seconds();

    if (intake_read(client->intake, client->buffer, client->size, client->size, &used, &error)) {
        fprintf(stderr, "intake_rate: %s\n", error.text);
        exit(1);
    }
    client->seconds += cpu_seconds() - start;
    client->size = 0;
}

static void announce(struct client *client)
{
    struct record_heap *heap = add_record(client, RECORD_HEAP, sizeof *heap);

    *heap = (struct record_heap){heap->header, HEAP, INTERVAL, "bench"};
    for (uint64_t i = 1; i <= FRAMES; i++) {
        struct record_frame *frame = add_record(client, RECORD_FRAME, sizeof *frame);
        frame->module = 0;
        frame->address = i << 12;
    }
}

// Once the live set is full, each sample takes the place of one that is picked at random.
static void add_sample(struct client *client)
{
    uint64_t time = client->samples * NANOSECONDS_A_SAMPLE;
    uint32_t slot = (uint32_t)client->samples;

    if (client->samples++ >= client->live_samples) {
        struct record_free *freed = add_record(client, RECORD_FREE, sizeof *freed);
        freed->slot = slot = random_below(client, client->live_samples);
        freed->time = time;
    }

    struct record_sample *sample = add_record(client, RECORD_SAMPLE, SAMPLE_SIZE);
    uint32_t path = random_below(client, client->stacks);
    *sample = (struct record_sample){
        sample->header, slot, 16 + random_below(client, 497), time, HEAP, DEPTH,
    };
    for (uint32_t level = 0; level < DEPTH; level++)
        sample->frames[level] = 1 + 2 * level + (path >> level & 1);
}

static void send_samples(struct client *client, uint64_t samples)
{
    for (uint64_t i = 1; i <= samples; i++) {
        add_sample(client);
        if (i % BATCH == 0 || i == samples)
            deliver(client);
    }
}

static bool has_right_totals(const struct client *client)
{
    struct update update;
    double live = 0, allocated = 0;

    intake_take_update(client->intake, &update);
    array_for_each (site, &update.totals) {
        live += site->totals.live.samples;
        allocated += site->totals.allocated.samples;
    }
    update_clear(&update);
    return live == client->live_samples && allocated == (double)client->samples;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    struct client client = {
        .intake = intake_create(&(struct intake_options){0}),
        .stacks = strtoul(argv[1], NULL, 10),
        .live_samples = strtoul(argv[2], NULL, 10),
        .buffer = memory_zeroed(BATCH + 1, SAMPLE_SIZE + sizeof(struct record_free)),
    };
    uint64_t samples = strtoull(argv[3], NULL, 10);

    announce(&client);
    deliver(&client);
    send_samples(&client, client.live_samples);
    client.seconds = 0;
    send_samples(&client, samples);

    bool is_right = has_right_totals(&client);
    if (is_right)
        printf("%.0f\n", (double)samples / client.seconds);
    else
        fputs("intake_rate: the totals are wrong\n", stderr);
    intake_destroy(client.intake);
    free(client.buffer);
    return !is_right;
}
