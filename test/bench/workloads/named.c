// named PAIRS THREADS: each thread replaces blocks under eight names, with 1,024 of its own live.
// It is built once on libucs and once on libheaptap-memtrack, and prints the tracker's dump.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef WITH_LIBUCS
void *ucs_malloc(size_t size, const char *name);
void ucs_free(void *block);
#else
#include <heaptap/ucx_memtrack.h>
#endif

enum { LIVE = 1024, MOST_THREADS = 8 };

static long pairs;

static void *churn(void *unused)
{
    static const char *const names[] = {
        "vfs_node",   "ucp worker",    "mm_recv_desc",  "config array",
        "mpool_data", "string_buffer", "async handler", "config_sscanf_string",
    };
    void *blocks[LIVE] = {0};

    for (long i = 0; i < pairs; i++) {
        ucs_free(blocks[i % LIVE]);
        blocks[i % LIVE] = ucs_malloc(16 + (size_t)i % 31 * 16, names[i % 8]);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

    if (count < 1 || count > MOST_THREADS) {
        fputs("usage: named PAIRS THREADS\n", stderr);
        return 2;
    }
    pairs = strtol(argv[1], NULL, 10) / count;

#ifndef WITH_LIBUCS
    ucs_memtrack_init();
#endif
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, churn, NULL) != 0)
            return 1;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
#ifndef WITH_LIBUCS
    ucs_memtrack_cleanup();
#endif
}
