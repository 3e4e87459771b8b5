// Threads do seeded random things to one exact heap, and compare it with plain arrays. Each has ids
// and tags of its own, so that its figures do not depend on how the threads interleave. For the
// heap's own peak they all allocate, meet, and then all free.
#include <pthread.h>

#include "extended.h"

enum { THREADS = 4, IDS = 256, TAGS = 3, ROUNDS = 10, STEPS = 2000 };

static struct model {
    uint64_t first_id;
    unsigned seed;
    heaptap_tag tags[TAGS];
    struct heaptap_totals totals[TAGS];
    struct model_block {
        bool is_live;
        uint64_t size;
        unsigned tag;
    } blocks[IDS];
} models[THREADS];

static uint32_t heap;
static pthread_barrier_t barrier;

static unsigned pick(struct model *model, unsigned count)
{
    return (unsigned)rand_r(&model->seed) % count;
}

static struct model_block model_remove(struct model *model, unsigned index)
{
    struct model_block block = model->blocks[index];

    if (block.is_live) {
        model->totals[block.tag].bytes -= block.size;
        model->totals[block.tag].blocks--;
    }
    model->blocks[index].is_live = false;
    return block;
}

static void model_put(struct model *model, unsigned index, struct model_block block)
{
    struct heaptap_totals *totals = &model->totals[block.tag];

    model_remove(model, index);
    if (!block.is_live)
        return;
    model->blocks[index] = block;
    if ((totals->bytes += block.size) > totals->peak_bytes)
        totals->peak_bytes = totals->bytes;
    if (++totals->blocks > totals->peak_blocks)
        totals->peak_blocks = totals->blocks;
}

static void allocate(struct model *model, unsigned index)
{
    struct model_block block = {true, pick(model, 1000), pick(model, TAGS)};

    REQUIRE(heaptap_report(heap, model->first_id + index, block.size,
                           WITH(.tag = model->tags[block.tag])) >= 0);
    model_put(model, index, block);
}

static void release(struct model *model, unsigned index)
{
    struct model_block expected = model_remove(model, index);
    struct heaptap_block block;

    REQUIRE(heaptap_free(heap, model->first_id + index, NULL, &block) ==
            (expected.is_live ? 0 : -ENOENT));
    if (expected.is_live)
        REQUIRE(block.size == expected.size && block.tag == model->tags[expected.tag]);
}

static void retag(struct model *model, unsigned index)
{
    struct model_block block = model->blocks[index];

    block.tag = pick(model, TAGS);
    heaptap_retag(heap, model->first_id + index, model->tags[block.tag]);
    model_put(model, index, block);
}

static void move(struct model *model, unsigned index)
{
    unsigned to = pick(model, IDS);

    heaptap_move(heap, model->first_id + index, model->first_id + to);
    model_put(model, to, model_remove(model, index));
}

static void release_range(struct model *model, unsigned index)
{
    unsigned last = index + pick(model, IDS - index) % 8;

    REQUIRE(heaptap_free_range(heap, model->first_id + index, model->first_id + last) == 0);
    while (index <= last)
        model_remove(model, index++);
}

static void compare(heaptap_tag tag, const struct heaptap_totals *expected)
{
    struct heaptap_totals totals;

    REQUIRE(heaptap_get_totals(heap, tag, &totals) == 0);
    REQUIRE(memcmp(&totals, expected, sizeof totals) == 0);
}

static void take_random_step(struct model *model)
{
    static void (*const steps[])(struct model *, unsigned) = {
        allocate, allocate, allocate, allocate, release, retag, move, release_range};
    unsigned index = pick(model, IDS);

    steps[pick(model, sizeof steps / sizeof *steps)](model, index);
    for (int tag = 0; tag < TAGS; tag++)
        compare(model->tags[tag], &model->totals[tag]);
}

// What the heap as a whole should say.
static struct heaptap_totals whole;

static void add_up(void)
{
    whole.bytes = whole.blocks = 0;
    for (int i = 0; i < THREADS * TAGS; i++) {
        whole.bytes += models[i / TAGS].totals[i % TAGS].bytes;
        whole.blocks += models[i / TAGS].totals[i % TAGS].blocks;
    }
}

static void note_peak(void)
{
    add_up();
    whole.peak_bytes = whole.bytes;
    whole.peak_blocks = whole.blocks;
}

static void reset_peaks(void)
{
    REQUIRE(heaptap_reset_peak(heap) == 0);
    for (int i = 0; i < THREADS * TAGS; i++) {
        struct heaptap_totals *totals = &models[i / TAGS].totals[i % TAGS];
        *totals =
            (struct heaptap_totals){totals->bytes, totals->blocks, totals->bytes, totals->blocks};
    }
}

static void compare_whole(void)
{
    add_up();
    compare(HEAPTAP_ALL_TAGS, &whole);
}

// The first thread runs `job` while the others wait.
static void meet(const struct model *model, void (*job)(void))
{
    pthread_barrier_wait(&barrier);
    if (model == models)
        job();
    pthread_barrier_wait(&barrier);
}

static void *run_model(void *argument)
{
    struct model *model = argument;

    for (int round = 0; round < ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++)
            take_random_step(model);
        meet(model, reset_peaks);

        for (unsigned index = 0; index < IDS; index++)
            if (!model->blocks[index].is_live)
                allocate(model, index);
        meet(model, note_peak);

        for (int step = 0; step < IDS; step++)
            release(model, pick(model, IDS));
        meet(model, compare_whole);
    }
    return NULL;
}

// The argument is the depth of stacks. It prints the live bytes of each tag.
SCENARIO(compare_with_model)
{
    pthread_t threads[THREADS];
    char name[16];

    heap = exact_heap("model", (struct heaptap_options){(uint32_t)strtol(arguments[2], NULL, 10)});
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (unsigned i = 0; i < THREADS; i++) {
        models[i].first_id = (uint64_t)i * IDS;
        models[i].seed = i + 1;
        for (unsigned tag = 0; tag < TAGS; tag++) {
            snprintf(name, sizeof name, "%u.%u", i, tag);
            models[i].tags[tag] = heaptap_tag_named(name);
        }
        REQUIRE(pthread_create(&threads[i], NULL, run_model, &models[i]) == 0);
    }

    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        for (int tag = 0; tag < TAGS; tag++)
            printf("%s %lu\n", heaptap_tag_name(models[i].tags[tag]), models[i].totals[tag].bytes);
    }
}
