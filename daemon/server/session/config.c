// Turns a session's settings into what its clients are told.
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "common/shards.h"
#include "daemon/base/table.h"
#include "daemon/server/session/internal.h"

enum { FINE_INTERVAL = 64 << 10 };

// The ring is a memfd, and so counts as a file.
static void shrink_to_file_limit(uint32_t *ring_size)
{
    struct rlimit limit = {RLIM_INFINITY};

    getrlimit(RLIMIT_FSIZE, &limit);
    while (*ring_size && RING_DATA_OFFSET + ring_data_length(*ring_size) > limit.rlim_cur)
        *ring_size = *ring_size > SMALL_RING / 16 ? *ring_size / 2 : 0;
}

// A pool takes addresses, in the client and here, and counts as a file too. There are more shards
// than cores, since a thread that loses its core may be holding a lock.
static uint32_t choose_most_shards(void)
{
    enum { SHARDS_PER_CORE = 4 };
    const rlim_t ample_addresses = (rlim_t)4 << 30;
    struct rlimit file = {RLIM_INFINITY}, addresses = {RLIM_INFINITY};

    getrlimit(RLIMIT_FSIZE, &file);
    getrlimit(RLIMIT_AS, &addresses);
    if (file.rlim_cur < pool_offset(LARGE_RING) + POOL_SIZE || addresses.rlim_cur < ample_addresses)
        return 0;
    return (uint32_t)clamp(SHARDS_PER_CORE * (uint64_t)get_nprocs(), 1, MOST_SHARDS);
}

static int copy_heap_names(struct heap_names *copy, char *const *names, size_t count,
                           struct error *error)
{
    for (; copy->count < count; copy->count++) {
        const char *name = names[copy->count];
        if (copy->count == MOST_HOOKED_HEAPS || strlen(name) >= HEAP_NAME_SIZE)
            return error_set(error, EINVAL,
                             "a session hooks at most %d heaps, with names of %d bytes",
                             MOST_HOOKED_HEAPS, HEAP_NAME_SIZE - 1);
        memcpy(copy->items[copy->count], name, strlen(name));
    }
    return 0;
}

int session_configure(struct session *session, const Control__Settings *settings,
                      struct error *error)
{
    struct session_config *config = &session->config;

    if (settings->max_depth < 1 || settings->max_depth > MAX_DEPTH)
        return error_set(error, EINVAL, "the depth must be from 1 to %d", MAX_DEPTH);
    if (settings->n_heaps > MAX_HEAP_RULES)
        return error_set(error, EINVAL, "a session takes at most %d heap globs",
                         MAX_HEAP_RULES - 2);

    for (size_t i = 0; i < settings->n_heaps; i++) {
        const Control__HeapRule *rule = settings->heaps[i];
        if (strlen(rule->glob) >= HEAP_NAME_SIZE)
            return error_set(error, EINVAL, "the heap glob '%s' is longer than %d bytes",
                             rule->glob, HEAP_NAME_SIZE - 1);
        if (rule->interval > MAX_INTERVAL)
            return error_set(error, EINVAL, "an interval must be at most 1 GiB");
        memcpy(config->rules[i].glob, rule->glob, strlen(rule->glob));
        config->rules[i].interval = rule->interval;
        session->is_fine |= rule->interval && rule->interval < FINE_INTERVAL;
    }

    config->rule_count = (uint32_t)settings->n_heaps;
    config->magic = STREAM_MAGIC;
    config->version = STREAM_VERSION;
    config->session_id = session->options.session_id;
    config->may_wait = session->options.is_launch;
    config->seed = settings->seed ? settings->seed : hash_pair(units_now(), 0);
    config->ring_size = settings->over_socket ? 0 : session->is_fine ? LARGE_RING : SMALL_RING;
    shrink_to_file_limit(&config->ring_size);
    session->most_shards = choose_most_shards();
    config->max_depth = settings->max_depth;
    return copy_heap_names(&session->heaps_without_frees, settings->heaps_without_frees,
                           settings->n_heaps_without_frees, error);
}
