// The rules of named allocation, through the names of UCX.
#include <heaptap/ucx_memtrack.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include "memtrack_starve.h"

#define GIB ((size_t)1 << 30)

static void start(void)
{
    heaptap_named_init(&(struct heaptap_named_options){.destination = "none"});
}

static bool has(const char *name, uint64_t bytes, uint64_t peak_bytes, uint64_t blocks,
                uint64_t peak_blocks)
{
    struct heaptap_totals totals = heaptap_named_totals(name);
    return totals.bytes == bytes && totals.peak_bytes == peak_bytes && totals.blocks == blocks &&
           totals.peak_blocks == peak_blocks;
}

static void *map(size_t length, int fd, const char *name)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE;
    return ucs_mmap(NULL, length, PROT_NONE, flags, fd, 0, name);
}

// Live: 10 + 60 + 100 + 6 + 4 + 8192 + 200 bytes, in 7 blocks.
SITE static void use_every_allocator(void)
{
    void *aligned, *grown = NULL;

    REQUIRE(ucs_malloc(10, "malloc"));
    REQUIRE(memcmp(ucs_calloc(3, 20, "calloc"), (char[60]){0}, 60) == 0);
    REQUIRE(ucs_posix_memalign(&aligned, 256, 100, "aligned") == 0);
    REQUIRE((uintptr_t)aligned % 256 == 0);
    REQUIRE(strcmp(ucs_strdup("hello", "strdup"), "hello") == 0);
    REQUIRE(strcmp(ucs_strndup("hello", 3, "strndup"), "hel") == 0);
    REQUIRE(map(8192, -1, "mmap") != MAP_FAILED);
    REQUIRE(ucs_posix_memalign_realloc(&grown, 64, 6, "small") == 0);
    memcpy(grown, "hello", 6);
    REQUIRE(ucs_posix_memalign_realloc(&grown, 4096, 200, "grown") == 0);
    REQUIRE((uintptr_t)grown % 4096 == 0 && strcmp(grown, "hello") == 0);
}

SCENARIO(as_the_environment_says)
{
    ucs_memtrack_init();
    use_every_allocator();
    printf("%d %d\n", getpid(), ucs_memtrack_is_enabled());
    ucs_memtrack_cleanup();
}

SCENARIO(with_options)
{
    heaptap_named_init(&(struct heaptap_named_options){"stdout", 1000});
    ucs_malloc(999, "below");
    ucs_malloc(1, "reaches");
}

SCENARIO(large_and_odd_names)
{
    start();
    ucs_malloc(5, "two\nlines %s");
    ucs_free(ucs_malloc(50, "freed"));
    REQUIRE(map(3 * GIB, -1, "3 GiB") != MAP_FAILED && map(5 * GIB, -1, "5 GiB") != MAP_FAILED);
    ucs_memtrack_dump(stdout);
}

SCENARIO(out_of_memory)
{
    enum { BLOCKS = 200000 };

    setvbuf(stdout, NULL, _IONBF, 0);
    start();
    void *block = ucs_malloc(10, "kept");
    starve();
    REQUIRE(!ucs_malloc(GIB, "kept") && !ucs_realloc(block, GIB, "kept") && errno == ENOMEM);
    for (uintptr_t i = 1; i < BLOCKS; i++)
        ucs_memtrack_allocated((void *)i, 1, "kept");
    ucs_memtrack_dump(stdout);
}

SCENARIO(rule_names_compare_by_content)
{
    char name[] = "first";

    start();
    void *block = ucs_malloc(10, name);
    ucs_malloc(20, "first");
    name[0] = 'F';
    ucs_malloc(40, name);
    ucs_free(block);
    REQUIRE(has("first", 20, 30, 1, 2) && has("First", 40, 40, 1, 1) && has("other", 0, 0, 0, 0));

    ucs_memtrack_entry_t total;
    ucs_memtrack_total(&total);
    REQUIRE(total.size == 60 && total.peak_size == 70 && total.count == 2 && total.peak_count == 3);
}

SCENARIO(rule_null_and_empty_names_are_unnamed)
{
    start();
    REQUIRE(ucs_malloc(1, NULL) && ucs_malloc(2, ""));
    REQUIRE(has("(unnamed)", 3, 3, 2, 2));
}

SCENARIO(rule_realloc_moves_a_block_to_the_new_name)
{
    start();
    void *block = ucs_realloc(ucs_realloc(NULL, 10, "old"), 5000, "new");
    REQUIRE(has("old", 0, 10, 0, 1) && has("new", 5000, 5000, 1, 1) && has(NULL, 5000, 5000, 1, 1));
    REQUIRE(!ucs_realloc(block, 0, "new") && has(NULL, 0, 5000, 0, 1));
}

SCENARIO(rule_failures_lose_nothing_and_add_nothing)
{
    start();
    void *block = ucs_malloc(10, "kept"), *same = block;
    REQUIRE(!ucs_realloc(block, SIZE_MAX, "failed") && errno == ENOMEM);
    REQUIRE(ucs_posix_memalign_realloc(&same, 64, SIZE_MAX, "failed") == ENOMEM);
    REQUIRE(ucs_posix_memalign_realloc(&same, 0, 10, "failed") == EINVAL && same == block);
    REQUIRE(ucs_posix_memalign(&same, 3, 10, "failed") == EINVAL);
    REQUIRE(!ucs_malloc(SIZE_MAX, "failed") && !ucs_calloc(SIZE_MAX / 2 + 2, 2, "failed"));
    REQUIRE(map(4096, 999, "failed") == MAP_FAILED && errno == EBADF);
    REQUIRE(has("kept", 10, 10, 1, 1) && has(NULL, 10, 10, 1, 1));
    ucs_free(block);
    REQUIRE(has(NULL, 0, 10, 0, 1));
}

SCENARIO(rule_freeing_no_bytes_lowers_the_count)
{
    start();
    void *block = ucs_malloc(0, "empty");
    REQUIRE(has("empty", 0, 0, 1, 1));
    ucs_free(block);
    REQUIRE(has("empty", 0, 0, 0, 1));
}

SCENARIO(rule_null_and_unknown_frees_are_ignored)
{
    start();
    ucs_malloc(10, "kept");
    ucs_free(NULL);
    ucs_free(keep(malloc(20)));
    REQUIRE(has(NULL, 10, 10, 1, 1));
}

SCENARIO(rule_munmap_drops_the_whole_block_unless_it_fails)
{
    start();
    void *mapping = map(1 << 20, -1, "mapped");
    REQUIRE(ucs_munmap(mapping, 0) == -1 && errno == EINVAL && has(NULL, 1 << 20, 1 << 20, 1, 1));
    REQUIRE(ucs_munmap(mapping, 4096) == 0 && has(NULL, 0, 1 << 20, 0, 1));
}

SCENARIO(rule_init_nests_and_starts_again_from_zero)
{
    ucs_memtrack_cleanup();
    start();
    void *old = ucs_malloc(10, "old");
    ucs_memtrack_init();
    ucs_memtrack_cleanup();
    REQUIRE(ucs_memtrack_is_enabled() && has(NULL, 10, 10, 1, 1));
    ucs_memtrack_cleanup();
    REQUIRE(!ucs_memtrack_is_enabled() && has(NULL, 0, 0, 0, 0));
    start();
    ucs_free(old);
    REQUIRE(ucs_memtrack_is_enabled() && has(NULL, 0, 0, 0, 0));
}

// This realloc does what another thread might: it takes the old address before the call returns.
static void *reused;
static bool reuses_addresses;
void *__libc_realloc(void *block, size_t size);

void *realloc(void *block, size_t size)
{
    void *resized = __libc_realloc(block, size);

    if (reuses_addresses)
        reused = ucs_malloc(2000, "reuser");
    return resized;
}

SCENARIO(rule_the_old_address_may_be_reused_during_a_realloc)
{
    start();
    void *block = ucs_malloc(2000, "moved");
    keep(malloc(2000)); // so that it cannot grow in place
    reuses_addresses = true;
    REQUIRE(ucs_realloc(block, 50000, "moved") != block && reused == block);
    REQUIRE(has("moved", 50000, 50000, 1, 1) && has("reuser", 2000, 2000, 1, 1));
}

// Each thread ends with one block of 77 bytes.
static void *resize_often(void *name)
{
    void *block = NULL;

    for (size_t i = 0; i < 20000; i++) {
        block = ucs_realloc(block, 1100 + i * 7919 % 5000, name);
        ucs_free(ucs_malloc(1100 + i * 31 % 5000, "passing"));
    }
    return ucs_realloc(block, 77, name);
}

SCENARIO(rule_threads_that_share_addresses_stay_exact)
{
    char names[][2] = {"a", "b", "c", "d"};
    pthread_t threads[4];

    mallopt(M_ARENA_MAX, 1);
    start();
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&threads[i], NULL, resize_often, names[i]) == 0);
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0 && has(names[i], 77, 6099, 1, 1));
    REQUIRE(heaptap_named_totals(NULL).bytes == 4 * 77 && heaptap_named_totals(NULL).blocks == 4);
}

static void *start_and_stop_often(void *unused)
{
    for (;;) {
        start();
        ucs_free(ucs_malloc(1, "passing"));
        ucs_memtrack_cleanup();
    }
    return unused;
}

SCENARIO(rule_a_child_keeps_the_records_and_finds_no_lock_held)
{
    pthread_t thread;

    start();
    void *block = ucs_malloc(10, "inherited");
    REQUIRE(pthread_create(&thread, NULL, start_and_stop_often, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            start();
            ucs_free(block);
            _exit(!has("inherited", 0, 10, 0, 1));
        }
        await_success(child);
    }
}
