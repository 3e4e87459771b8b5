#include "test/fuzz/heap_image.h"

#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/inspect/glibc/layout.h"
#include "test/fuzz/fuzz.h"

// A size that is a whole number of pages on any machine.
#define UNIT UINT64_C(0x10000)

#define BREAK UINT64_C(0x550000000000)
#define THREAD_HEAP UINT64_C(0x7e0000000000)
#define NEXT_THREAD_HEAP (THREAD_HEAP + (64 << 20))
#define MAPPED UINT64_C(0x7e1000000000)
#define JEMALLOC_BASE UINT64_C(0x7e2000000000)
#define JEMALLOC_EXTENTS UINT64_C(0x7e2040000000)
#define DATA UINT64_C(0x7f0000000000)

struct builder {
    struct heap_image image;
    unsigned variant;
    uint64_t at;    // the next chunk
    uint64_t flags; // of a used one
    bool follows_free;
};

uint64_t heap_image_get(const struct heap_image *image, uint64_t address)
{
    uint64_t value = 0;

    REQUIRE(pread(image->file, &value, sizeof value, (off_t)address) >= 0);
    return value;
}

void heap_image_set(const struct heap_image *image, uint64_t address, uint64_t value)
{
    REQUIRE(pwrite(image->file, &value, sizeof value, (off_t)address) == sizeof value);
}

static void put(struct builder *builder, uint64_t address, uint64_t value)
{
    heap_image_set(&builder->image, address, value);
    *array_push(&builder->image.words) = address;
}

#define PUT_ALL(builder, address, ...)                     \
    do {                                                   \
        const uint64_t values[] = {__VA_ARGS__};           \
        for (size_t i = 0; i < COUNT_OF(values); i++)      \
            put(builder, (address) + i * WORD, values[i]); \
    } while (0)

static void map(struct builder *builder, uint64_t start, uint64_t size, const char *name)
{
    *array_push(&builder->image.mappings) = (struct mapping){
        .start = start,
        .end = start + size,
        .inode = *name == '/',
        .protection = PROT_READ | PROT_WRITE,
        .name = memory_copy_text(name),
    };
}

static void add_probe(struct builder *builder, uint64_t address)
{
    *array_push(&builder->image.probes) = (struct probe){.address = address, .size = 8};
}

static uint64_t add_chunk(struct builder *builder, uint64_t size, uint64_t flags)
{
    uint64_t chunk = builder->at;

    put(builder, chunk + WORD, size | flags | (builder->follows_free ? 0 : PREVIOUS_IN_USE));
    builder->at += size;
    builder->follows_free = false;
    return chunk;
}

static uint64_t add_live(struct builder *builder, uint64_t size)
{
    add_probe(builder, builder->at + CHUNK_HEADER);
    return add_chunk(builder, size, builder->flags);
}

static void add_free(struct builder *builder, uint64_t size)
{
    add_chunk(builder, size, 0);
    put(builder, builder->at, size);
    builder->follows_free = true;
}

// Returns the head of a list of three, whose links point `offset` bytes into each chunk.
static uint64_t add_list(struct builder *builder, uint64_t size, uint64_t offset)
{
    uint64_t head = 0;

    for (int i = 0; i < 3; i++) {
        uint64_t link = add_chunk(builder, size, builder->flags) + CHUNK_HEADER;
        put(builder, link, builder->variant & IMAGE_PLAIN_LINKS ? head : head ^ link >> 12);
        head = link - CHUNK_HEADER + offset;
    }
    return head;
}

static void add_tcache(struct builder *builder)
{
    bool is_new = builder->variant & IMAGE_AFTER_2_42;
    uint64_t bins = is_new ? TCACHE_MOST_BINS : TCACHE_SMALL_BINS;
    uint64_t counts = add_live(builder, is_new ? 768 : 656) + CHUNK_HEADER;

    for (uint64_t bin = 4; is_new && bin < bins; bin += 4)
        heap_image_set(&builder->image, counts + bin * 2, 0x0007000700070007);
    put(builder, counts, is_new ? 0x0007000700070004 : 3);
    put(builder, counts + bins * 2, add_list(builder, size_of_bin(0), CHUNK_HEADER));
}

static void add_mixture(struct builder *builder)
{
    for (uint64_t i = 1; i <= 4; i++) {
        add_live(builder, 48 * i);
        add_free(builder, 144 << i);
        add_live(builder, 112);
    }
}

// Fills the heap up to a fence that ends at `end`.
static void add_fence(struct builder *builder, uint64_t end, uint64_t last_size)
{
    add_free(builder, end - SMALLEST_CHUNK - builder->at);
    add_chunk(builder, CHUNK_HEADER, 0);
    add_chunk(builder, last_size, 0);
}

static uint64_t top_offset(const struct builder *builder)
{
    return builder->variant & IMAGE_AFTER_2_42 ? TOP_WITHOUT_FASTBINS : TOP_AFTER_FASTBINS;
}

// Ends the heap with a fastbin's chunks and the top.
static void add_arena(struct builder *builder, uint64_t arena, uint64_t end, uint64_t next,
                      uint64_t system_bytes)
{
    uint64_t tail = arena + top_offset(builder);
    uint64_t last_bin = tail + offsetof(struct arena_tail, bins[BINS - 1]);

    if (!(builder->variant & IMAGE_AFTER_2_42))
        put(builder, tail - (uint64_t)(FASTBINS - 5) * WORD, add_list(builder, size_of_bin(5), 0));
    put(builder, tail, add_chunk(builder, end - builder->at, 0));
    PUT_ALL(builder, last_bin, last_bin - CHUNK_HEADER, last_bin - CHUNK_HEADER);
    PUT_ALL(builder, tail + offsetof(struct arena_tail, next), next, 0, 1, system_bytes);
}

// Another's sbrk() has left a gap in it.
static void add_main_arena(struct builder *builder)
{
    map(builder, BREAK, 3 * UNIT, "[heap]");
    builder->at = BREAK;
    add_tcache(builder);
    add_mixture(builder);
    add_fence(builder, BREAK + UNIT, CHUNK_HEADER);

    builder->at = BREAK + 2 * UNIT;
    for (int i = 0; i < 3; i++)
        add_mixture(builder);
    add_arena(builder, DATA + 1024, BREAK + 3 * UNIT, THREAD_HEAP + 48, 3 * UNIT);
    put(builder, DATA + 1024,
        builder->variant & IMAGE_SCATTERED ? (uint64_t)NONCONTIGUOUS << 32 : 0);
    PUT_ALL(builder, DATA + 256, 3 * UNIT, 3 * UNIT, BREAK, TCACHE_SMALL_BINS, 1032, 7);
}

static void add_thread_arena(struct builder *builder)
{
    uint64_t arena = THREAD_HEAP + 48;

    map(builder, THREAD_HEAP, 128 << 20, "");
    PUT_ALL(builder, THREAD_HEAP, arena, 0, UNIT, UNIT);
    builder->at =
        align_up(arena + top_offset(builder) + sizeof(struct arena_tail), CHUNK_ALIGNMENT);
    builder->flags = NON_MAIN_ARENA;
    add_mixture(builder);
    add_fence(builder, THREAD_HEAP + UNIT, 0);

    PUT_ALL(builder, NEXT_THREAD_HEAP, arena, THREAD_HEAP, UNIT, 2 * UNIT);
    builder->at = NEXT_THREAD_HEAP + 48;
    add_mixture(builder);
    add_tcache(builder);
    add_arena(builder, arena, NEXT_THREAD_HEAP + UNIT, DATA + 1024, 2 * UNIT);
}

// The second is from memalign(), and comes after a stranger's memory.
static void add_mapped_chunks(struct builder *builder)
{
    uint64_t trailer = builder->variant & IMAGE_AFTER_2_42 ? 16 : 0;

    map(builder, MAPPED, 4 * UNIT, "");
    PUT_ALL(builder, MAPPED, 0, (UNIT - trailer) | IS_MMAPPED);
    add_probe(builder, MAPPED + CHUNK_HEADER);
    PUT_ALL(builder, MAPPED + 2 * UNIT, 0, (2 * UNIT - trailer) | IS_MMAPPED);
    PUT_ALL(builder, MAPPED + 2 * UNIT + 240, 240, (2 * UNIT - 240 - trailer) | IS_MMAPPED);
    add_probe(builder, MAPPED + 2 * UNIT + 256);
}

// As jemalloc 5.3 has it with pages of 4 KiB. Each extent is 16 KiB.
static uint64_t add_extent(struct builder *builder, uint64_t index, uint64_t size_class,
                           uint64_t flags)
{
    uint64_t leaf = JEMALLOC_BASE + (2 << 20), record = JEMALLOC_BASE + 8192 + index * 128;
    uint64_t start = JEMALLOC_EXTENTS + index * 16384;

    PUT_ALL(builder, record, flags | size_class << 20, start, 16384);
    for (uint64_t page = 0; page < 4; page++)
        put(builder, leaf + (index * 4 + page) * WORD, size_class << 48 | record);
    put(builder, start, 1);
    return record;
}

static void add_jemalloc(struct builder *builder)
{
    enum { NO_CLASS = 232, LARGE_CLASS = 36, CLASS_OF_2048 = 24, SLAB = 1 << 12, DIRTY = 1 << 17 };
    uint64_t cache = DATA + 8192, bins = cache + 256, stack = DATA + 12288;

    map(builder, JEMALLOC_BASE, 4 << 20, "");
    map(builder, JEMALLOC_EXTENTS, 2 * UNIT, "");
    PUT_ALL(builder, JEMALLOC_BASE, 4 << 20, 0, 0xafff | NO_CLASS << 20, JEMALLOC_BASE + 65536);
    put(builder, DATA + 4096, JEMALLOC_BASE + (2 << 20));

    // Of the slab's eight slots, the first is live, the second is cached and the rest are free.
    put(builder, add_extent(builder, 0, CLASS_OF_2048, SLAB | UINT64_C(6) << 28) + 64, 0xfc);
    put(builder, JEMALLOC_EXTENTS + 4096, 1);
    add_probe(builder, JEMALLOC_EXTENTS);
    add_extent(builder, 1, NO_CLASS, DIRTY);
    for (uint64_t index = 2; index < 8; index++) {
        add_extent(builder, index, LARGE_CLASS, 0);
        add_probe(builder, JEMALLOC_EXTENTS + index * 16384);
    }

    PUT_ALL(builder, JEMALLOC_BASE + 1024, cache - 16, cache);
    PUT_ALL(builder, cache, cache, cache, bins, JEMALLOC_BASE + 512);
    for (uint64_t bin = 0; bin <= CLASS_OF_2048; bin++) {
        heap_image_set(&builder->image, bins + bin * 24, stack + WORD);
        heap_image_set(&builder->image, bins + bin * 24 + 16, ((stack + WORD) & 0xffff) << 32);
    }
    put(builder, bins + (uint64_t)CLASS_OF_2048 * 24, stack);
    put(builder, stack, JEMALLOC_EXTENTS + 2048);
}

struct heap_image heap_image_build(unsigned variant)
{
    struct builder builder = {{memfd_create("image", MFD_CLOEXEC)}, variant};

    REQUIRE(builder.image.file >= 0);
    add_main_arena(&builder);
    add_thread_arena(&builder);
    add_mapped_chunks(&builder);
    add_jemalloc(&builder);
    map(&builder, DATA, UNIT, "/lib/libc.so.6");
    return builder.image;
}
