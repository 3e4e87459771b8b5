// Random streams of records go through the intake and the translator. The profile must equal a
// replay that copies every site's totals at each new peak.
#include <string.h>

#include "daemon/archive/translator.h"
#include "daemon/base/memory.h"
#include "daemon/intake/intake.h"
#include "test/unit/model.h"

enum { CLIENTS = 3, HEAPS = 2, THREADS = 2, FRAMES = 3, DEEPEST = 5, SLOTS = 300 };

// A stack is a number whose digits are its frames, innermost lowest.
enum { BASE = FRAMES + 1, STACKS = BASE * BASE * BASE * BASE * BASE };

static const char *const HEAP_NAMES[HEAPS] = {"exact", "sampled"};
static const uint64_t INTERVALS[HEAPS] = {1, 4096};

struct model_heap {
    struct tally allocated[THREADS][STACKS], live[THREADS][STACKS], peak[THREADS][STACKS];
    double live_bytes, peak_bytes;
    uint64_t peak_time;
};

struct model_block {
    struct model_heap *heap; // NULL unless it is live
    struct tally *live;
    struct tally weight;
};

static struct model_client {
    struct intake *intake; // NULL once it has gone
    struct translator *translator;
    ARRAY(char) unread;
    struct model_heap heaps[HEAPS];
    struct model_block blocks[SLOTS];
    uint32_t next_slot;
} clients[CLIENTS];

static struct profile *profile;
static struct symbolizer *symbolizer;
static uint64_t now;

static void put(struct model_client *client, void *record, enum record_type type, size_t size)
{
    struct record_header *header = record;
    uint8_t flags = header->flags;

    *header = record_header_for(type, size);
    header->flags = flags;
    memcpy(array_extend(&client->unread, header->size), record, size);
}

static void start_client(struct model_client *client)
{
    client->intake = intake_create(&(struct intake_options){0});
    client->translator = translator_create();
    for (uint32_t heap = 0; heap < HEAPS; heap++) {
        struct record_heap record = {.heap = heap + 1, .interval = INTERVALS[heap]};
        memcpy(record.name, HEAP_NAMES[heap], strlen(HEAP_NAMES[heap]) + 1);
        put(client, &record, RECORD_HEAP, sizeof record);
    }

    // Each address has two numbers, as in a library that was loaded twice.
    for (uint32_t frame = 0; frame < 2 * FRAMES; frame++) {
        struct record_frame record = {.address = frame % FRAMES + 1};
        put(client, &record, RECORD_FRAME, sizeof record);
    }
}

static void end_client(struct model_client *client)
{
    intake_destroy(client->intake);
    translator_destroy(client->translator);
    array_free(&client->unread);
    client->intake = NULL;
}

static void model_allocation(struct model_client *client, const struct record_sample *sample,
                             uint32_t thread, uint32_t stack)
{
    struct model_heap *heap = &client->heaps[sample->heap - 1];
    uint64_t interval = INTERVALS[sample->heap - 1] << sample->widening;
    struct tally weight = sample->header.flags & SAMPLE_WEIGHTED
                              ? tally_of_weighted_sample(sample->size, interval)
                              : tally_of_sample(sample->size, interval);

    client->blocks[sample->slot] = (struct model_block){heap, &heap->live[thread][stack], weight};
    tally_add(&heap->allocated[thread][stack], &weight);
    tally_add(&heap->live[thread][stack], &weight);
    heap->live_bytes += weight.bytes;
    if (heap->live_bytes > heap->peak_bytes) {
        heap->peak_bytes = heap->live_bytes;
        heap->peak_time = now;
        memcpy(heap->peak, heap->live, sizeof heap->peak);
    }
}

static void allocate(struct model_client *client, uint32_t slot)
{
    uint32_t thread = random_below(THREADS);
    struct record_thread name = {.name = {(char)('a' + thread)}};
    put(client, &name, RECORD_THREAD, sizeof name);

    size_t depth = random_below(DEEPEST + 1);
    size_t size = sizeof(struct record_sample) + depth * sizeof(uint32_t);
    struct record_sample *sample = memory_zeroed(1, size);
    sample->header.flags = random_below(8) ? 0 : SAMPLE_WEIGHTED;
    sample->slot = slot;
    sample->size = random_below(1 << random_below(16));
    sample->time = now;
    sample->heap = (uint16_t)(1 + random_below(HEAPS));
    sample->depth = (uint16_t)depth;
    sample->widening = random_below(4) ? 0 : random_below(3);

    uint32_t stack = 0;
    while (depth-- > 0) {
        uint32_t frame = random_below(2 * FRAMES);
        sample->frames[depth] = frame + 1;
        stack = stack * BASE + frame % FRAMES + 1;
    }
    put(client, sample, RECORD_SAMPLE, size);
    model_allocation(client, sample, thread, stack);
    free(sample);
}

static void step(struct model_client *client, bool is_growing)
{
    uint32_t slot = random_below(client->next_slot + (client->next_slot < SLOTS));
    struct model_block *block = &client->blocks[slot];

    now++;
    if (!block->heap && (is_growing || random_below(4) == 0)) {
        client->next_slot += slot == client->next_slot;
        allocate(client, slot);
    } else if (block->heap && (!is_growing || random_below(4) == 0)) {
        struct record_free record = {.slot = slot, .time = now};
        put(client, &record, RECORD_FREE, sizeof record);
        tally_remove(block->live, &block->weight);
        block->heap->live_bytes -= block->weight.bytes;
        block->heap = NULL;
    }
}

// The bytes arrive in pieces that end anywhere, as they do from a socket.
static void deliver(struct model_client *client)
{
    struct error error;
    struct update update;

    for (size_t at = 0, used; at < client->unread.count; at += used) {
        size_t size = 1 + random_below(client->unread.count - at);
        expect(intake_read(client->intake, client->unread.items + at, size, size, &used, &error) ==
               0);
    }
    client->unread.count = 0;

    intake_take_update(client->intake, &update);
    update.process.pid = (uint32_t)(client - clients);
    translator_apply(client->translator, &update, profile, symbolizer);
    update_clear(&update);
}

static uint32_t stack_of(uint32_t index)
{
    uint32_t stack = 0;

    for (uint32_t place = 1; index != 0; place *= BASE) {
        const struct profile_node *node = &profile->nodes.items[index];
        stack += place * (uint32_t)profile->locations.items[node->location].address;
        index = node->parent;
    }
    return stack;
}

static bool are_equal(const struct tally *left, const struct tally *right)
{
    return left->bytes == right->bytes && left->blocks == right->blocks &&
           left->bytes_variance == right->bytes_variance &&
           left->blocks_variance == right->blocks_variance && left->samples == right->samples;
}

static void compare_site(const struct profile_site *site)
{
    const struct profile_heap *heap = &profile->heaps.items[site->heap];
    const struct model_client *client = &clients[profile->processes.items[heap->process].pid];
    const struct model_heap *model =
        &client->heaps[strcmp(profile_text(profile, heap->name), HEAP_NAMES[0]) != 0];
    int thread = profile_text(profile, site->thread)[0] - 'a';
    uint32_t stack = stack_of(site->node);

    expect(client->intake && thread >= 0 && thread < THREADS && stack < STACKS);
    expect(are_equal(&site->totals->allocated, &model->allocated[thread][stack]));
    expect(are_equal(&site->totals->live, &model->live[thread][stack]));
    expect(are_equal(profile_site_peak(profile, site), &model->peak[thread][stack]));
    expect(heap->peak_time == model->peak_time);
}

static size_t count_sites(const struct model_client *client)
{
    size_t sites = 0;

    for (int heap = 0; heap < HEAPS; heap++)
        for (int thread = 0; thread < THREADS; thread++)
            for (int stack = 0; stack < STACKS; stack++)
                sites += client->heaps[heap].allocated[thread][stack].samples != 0;
    return sites;
}

static void play_and_compare(int updates)
{
    for (int update = 0; update < updates; update++) {
        size_t sites = 0;
        for (struct model_client *client = clients; client < clients + CLIENTS; client++) {
            if (!client->intake)
                continue;
            bool is_growing = random_below(3);
            for (uint32_t steps = random_below(300); steps > 0; steps--)
                step(client, is_growing);
            deliver(client);
            sites += count_sites(client);
        }

        expect(profile->sites.count == sites);
        array_for_each (site, &profile->sites)
            compare_site(site);
    }
}

static void start(unsigned seed)
{
    srandom(seed + 1);
    profile = profile_create();
    symbolizer = symbolizer_create(&(struct symbolizer_options){0});
    for (int i = 0; i < CLIENTS; i++)
        start_client(&clients[i]);
}

static void finish(void)
{
    for (int i = 0; i < CLIENTS; i++)
        if (clients[i].intake)
            end_client(&clients[i]);
    symbolizer_destroy(symbolizer);
    profile_destroy(profile);
}

START_TEST(totals_and_shares_of_the_peak_equal_a_replay_after_every_update)
{
    start(_i);
    play_and_compare(100);
    finish();
}

START_TEST(pruning_a_process_leaves_the_others_right_and_able_to_go_on)
{
    bool is_kept[CLIENTS] = {_i != 0, _i != 1, _i != 2};

    start(_i);
    play_and_compare(10);
    end_client(&clients[_i]);

    struct renumbering renumbering = profile_prune(profile, is_kept);
    for (int i = 0; i < CLIENTS; i++)
        if (is_kept[i])
            translator_renumber(clients[i].translator, &renumbering);
    renumbering_free(&renumbering);
    ck_assert_uint_eq(profile->processes.count, CLIENTS - 1);
    ck_assert_uint_eq(profile->heaps.count, (CLIENTS - 1) * HEAPS);

    play_and_compare(40);
    finish();
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, totals_and_shares_of_the_peak_equal_a_replay_after_every_update, 0,
                        4);
    tcase_add_loop_test(tests, pruning_a_process_leaves_the_others_right_and_able_to_go_on, 0,
                        CLIENTS);
}
