#include "daemon/server/session/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "common/presence.h"
#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

// The client's next reservations are left alone, so that a release hardly ever holds it up.
enum { RELEASE_MARGIN = 2 * RING_RESERVATION, RELEASE_STEP = 256 << 10 };

// Returns the memfd, or a negative errno. The seals keep a client from shrinking it under us.
static int create(const char *name, size_t file_size, size_t size, int more_seals, void **memory)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *mapping = MAP_FAILED;

    if (fd >= 0 && ftruncate(fd, (off_t)file_size) == 0)
        mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping != MAP_FAILED &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | more_seals) == 0) {
        *memory = mapping;
        return fd;
    }

    int result = -errno;
    if (mapping != MAP_FAILED)
        munmap(mapping, size);
    descriptor_close(fd);
    return result;
}

static size_t shared_size(const struct ring *ring)
{
    return RING_DATA_OFFSET + ring_data_length(ring->size);
}

static char *ring_name(const char *prefix, const struct session_id *session_id)
{
    return memory_format("%sheaptap-ring[%u,%llu,%s]", prefix, session_id->daemon_pid,
                         (unsigned long long)session_id->daemon_start, session_id->name);
}

int shared_ring_create(struct ring *ring, const struct session_id *session_id, uint32_t most_shards)
{
    char *name = ring_name("", session_id);
    int fd = create(name, most_shards ? pool_offset(ring->size) + POOL_SIZE : shared_size(ring),
                    shared_size(ring), 0, (void **)&ring->status);

    free(name);
    if (fd < 0)
        return fd;
    ring->data = (char *)ring->status + RING_DATA_OFFSET;
    ring->status->most_shards = most_shards;
    return fd;
}

// The descriptor is closed by now. With an old size of 0, mremap() maps the same file again.
struct chunk_pool *shared_pool_open(const struct ring *ring)
{
    size_t offset = pool_offset(ring->size);
    char *whole = mremap(ring->status, 0, offset + POOL_SIZE, MREMAP_MAYMOVE);

    if (whole == MAP_FAILED)
        return NULL;
    munmap(whole, offset);
    return (struct chunk_pool *)(whole + offset);
}

void shared_pool_close(struct chunk_pool *pool)
{
    if (!pool)
        return;
    madvise(pool_chunk(pool, 1), POOL_SIZE - CHUNK_SIZE, MADV_REMOVE);
    munmap(pool, POOL_SIZE);
}

void shared_pool_release(struct merge *merge, uint64_t resident[CHUNKS / 64])
{
    if (getpagesize() > CHUNK_SIZE)
        return; // the kernel would clear the next chunk too
    for (uint32_t i = 0; merge->pool && i < CHUNKS / 64; i++) {
        for (uint64_t idle = resident[i] & ~merge->used_chunks[i]; idle; idle &= idle - 1) {
            uint32_t chunk = 64 * i + (uint32_t)__builtin_ctzll(idle);
            if (!pool_take(merge->pool, chunk))
                continue;
            madvise(pool_chunk(merge->pool, chunk), CHUNK_SIZE, MADV_REMOVE);
            pool_give_back(merge->pool, chunk);
            resident[i] &= ~(UINT64_C(1) << chunk % 64);
        }
        resident[i] |= merge->used_chunks[i];
        merge->used_chunks[i] = 0;
    }
}

bool shared_ring_is_mapped_by(pid_t pid, const struct session_id *session_id)
{
    char *name = ring_name("memfd:", session_id);
    bool is_mapped = process_has_mapped(pid, name);

    free(name);
    return is_mapped;
}

void shared_ring_notify(struct ring *ring)
{
    struct presence *page = (struct presence *)((char *)ring->status + RING_PRESENCE_OFFSET);

    if (ring->status->uses_presence_page)
        page->daemon_changes++;
}

// An attached process may have its hooks taken out from outside, and then keeps its mapping.
void shared_ring_destroy(struct ring *ring)
{
    if (ring->status && ring->status->uses_presence_page)
        madvise(ring->data, ring_data_length(ring->size), MADV_REMOVE);
    if (ring->status)
        munmap(ring->status, shared_size(ring));
}

// Bytes that were read at position P are next written at P plus the ring's size.
void shared_ring_release(struct ring *ring, struct ring_upkeep *upkeep, uint64_t least)
{
    uint64_t page = (uint64_t)getpagesize();

    if (upkeep->is_kept || ring->tail - upkeep->clean_until < least)
        return;

    uint64_t reserved = ring->status->reserved;
    uint64_t end = ring->tail / page * page + ring->size;
    uint64_t start = upkeep->clean_until + ring->size;
    if (reserved < ring->tail || reserved > end)
        return;
    if (start < reserved + RELEASE_MARGIN)
        start = (reserved + RELEASE_MARGIN) / page * page;

    for (uint64_t size; start < end && ring_take_room(ring, start); start += size) {
        uint64_t offset = start & (ring->size - 1);
        size = end - start < RELEASE_STEP ? end - start : RELEASE_STEP;
        size = size < ring->size - offset ? size : ring->size - offset;
        madvise(ring->data + offset, size, MADV_REMOVE);
    }
    ring_take_room(ring, 0);
    if (start >= end)
        upkeep->clean_until = end - ring->size;
}

// The list is the client's word, so the work is bounded by what the kernel says that it holds.
// glibc keeps a robust mutex's futex in its first word, and its links to others in the rest. The
// last seal keeps clients from writing to those. Before Linux 5.1 there is no such seal, and
// clients go by the heartbeat alone.
int shared_lifeline(void)
{
    static pid_t owner;
    static int fd = -1;
    pthread_mutexattr_t attributes;
    pthread_mutex_t *mutex = NULL;

    if (fd >= 0 && owner == getpid())
        return fd;
    owner = getpid();
    fd = create("heaptap-lifeline", sizeof(pthread_mutex_t), sizeof(pthread_mutex_t),
                F_SEAL_FUTURE_WRITE, (void **)&mutex);
    if (!mutex)
        return -1;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutex_lock(mutex);
    return fd;
}
