#include "client/stream/channel.h"

#include <errno.h>
#include <linux/futex.h>

#include "client/base/pages.h"
#include "client/stream/chunks.h"
#include "client/stream/socket.h"
#include "common/shards.h"

enum {
    SILENT_SECONDS = 10, // before the daemon is taken for dead
    SOCKET_STRAIN = 4096,
};

static const uint64_t LONGEST_WAIT = MILLISECONDS(4000);

// The steps of a wait grow, or many waiting processes would keep the daemon off the processors.
static const uint64_t FIRST_WAIT_STEP = MILLISECONDS(1) / 10;
static const uint64_t LAST_WAIT_STEP = MILLISECONDS(4);

static const uint64_t NARROWING_PERIOD = MILLISECONDS(250);

_Atomic uint32_t current_widening;

// There is one of each in a process, and a forked child lets go of its parent's.
static struct ring_status *status;
static const struct lifeline *lifeline; // NULL if the daemon sent none
static _Atomic bool has_suspended;
static struct own_socket carrier = {.fd = -1};

struct ring_status *channel_status(void)
{
    return status;
}

void channel_note_suspension(void)
{
    if (!atomic_load_explicit(&has_suspended, memory_order_relaxed) &&
        !atomic_exchange(&has_suspended, true) && status)
        status->has_suspended = 1;
}

static bool map_memory(struct channel *channel, int memory, uint32_t ring_size)
{
    if (!status)
        status = pages_map(RING_DATA_OFFSET);
    if (!status || !pages_share(status, RING_DATA_OFFSET, memory, 0))
        return false;
    channel->ring.status = status;
    atomic_store_explicit(&status->has_joined, 1, memory_order_relaxed);
    atomic_store_explicit(&status->forbidden_calls, system_forbidden_calls(), memory_order_relaxed);
    status->has_suspended = has_suspended;
    pages_publish(&status->mappings);
    if (ring_size == 0)
        return true;

    // Under a limit, the program is left at least as much as the ring takes.
    size_t length = ring_data_length(ring_size);
    if (pages_have_room(2 * length))
        channel->ring.data = pages_share(NULL, length, memory, RING_DATA_OFFSET);
    if (!channel->ring.data) {
        channel_depart(channel, DEPARTURE_NO_MEMORY);
        return false;
    }
    channel->ring.size = ring_size;
    if (status->most_shards)
        chunks_offer(memory, pool_offset(ring_size));
    return true;
}

static bool is_sound(const struct session_config *config)
{
    uint32_t ring_size = config->ring_size;

    return config->magic == STREAM_MAGIC && config->version == STREAM_VERSION &&
           (ring_size & (ring_size - 1)) == 0 &&
           (ring_size == 0 || ring_size >= 2 * MAX_RECORD_SIZE) && config->max_depth >= 1 &&
           config->max_depth <= MAX_DEPTH && config->rule_count <= MAX_HEAP_RULES;
}

static int shake_hands(struct channel *channel, const char *socket_path, uint32_t hello_flags,
                       uint64_t timeout, struct session_config *config, void *presence)
{
    struct hello hello = {STREAM_MAGIC, STREAM_VERSION, hello_flags};
    int files[2] = {-1, -1};

    int result = socket_connect(&carrier, socket_path, timeout);
    if (result == 0)
        result = socket_send(&carrier, &hello, sizeof hello);
    if (result == 0)
        result = socket_receive(&carrier, config, sizeof *config, files, timeout);
    if (result == 0 && !is_sound(config))
        result = -EPROTO;
    if (result == 0 && !map_memory(channel, files[0], config->ring_size))
        result = -ENOMEM;
    if (result == 0 && presence)
        status->uses_presence_page =
            pages_share(presence, SMALLEST_PAGE, files[0], RING_PRESENCE_OFFSET) != NULL;
    if (result == 0 && files[1] >= 0)
        lifeline = pages_share_read_only(sizeof *lifeline, files[1]);
    for (int i = 0; i < 2 && files[i] >= 0; i++)
        system_call(SYS_close, files[i]);
    return result;
}

int channel_open(struct channel *channel, const char *socket_path, uint32_t hello_flags,
                 uint64_t timeout, struct session_config *config, void *presence)
{
    if (!system_begin(NEEDED_TO_JOIN))
        return -EPERM;

    int result = shake_hands(channel, socket_path, hello_flags, timeout, config, presence);
    if (result < 0 || config->ring_size != 0)
        socket_close(&carrier);
    else if (*socket_path == '@')
        socket_keep(&carrier);
    system_end();
    channel->may_wait = result == 0 && config->may_wait;
    channel->start_time = clock_now();
    if (result < 0)
        return result;

    *channel->writer = (struct writer){.published = &status->head};
    channel->takes_differences = status->takes_differences;
    status->counts_ticks = channel->counts_ticks = HAS_CYCLE_COUNTER && status->takes_ticks;
    if (channel->counts_ticks)
        channel->start_time += TIME_IN_NANOSECONDS;
    return 0;
}

void channel_add_shard(uint32_t shard)
{
    if (atomic_load_explicit(&status->shard_count, memory_order_relaxed) <= shard)
        atomic_store_explicit(&status->shard_count, shard + 1, memory_order_release);
}

// The daemon reads the process's name from /proc, so the process must not end before that.
void channel_decline(const char *socket_path, enum obstacle obstacle, uint64_t timeout)
{
    struct hello hello = {STREAM_MAGIC, STREAM_VERSION, HELLO_FROM_START, obstacle};

    if (!system_begin(NEEDED_TO_JOIN))
        return;
    if (socket_connect(&carrier, socket_path, timeout) == 0 &&
        socket_send(&carrier, &hello, sizeof hello) == 0)
        socket_wait(&carrier, timeout);
    socket_close(&carrier);
    system_end();
}

// A daemon that does not want the child, or has stopped listening, knows of that itself.
void channel_count_lost_child(int result)
{
    if (status && result != -EPIPE && result != -ECONNREFUSED && result != -ENOMEM)
        atomic_fetch_add_explicit(result == -EPERM ? &status->sandboxed_children
                                                   : &status->lost_children,
                                  1, memory_order_relaxed);
}

void channel_count_lost_message(void)
{
    atomic_fetch_add_explicit(&status->lost_messages, 1, memory_order_relaxed);
}

void channel_leave_parent(struct channel *channel)
{
    struct ring ring = channel->ring;
    const struct lifeline *old_lifeline = lifeline;

    // A thread that forks meanwhile must not find the address of what is already unmapped.
    if (channel->writer)
        *channel->writer = (struct writer){0};
    *channel = (struct channel){0};
    lifeline = NULL;
    pages_publish(NULL);
    atomic_store_explicit(&current_widening, 0, memory_order_relaxed);

    pages_unmap(ring.data, ring_data_length(ring.size));
    chunks_close();
    pages_unmap(old_lifeline, sizeof *lifeline);
    socket_close(&carrier);
}

void channel_close(struct channel *channel)
{
    channel_leave_parent(channel);
    if (status)
        pages_replace(status, RING_DATA_OFFSET);
}

void channel_disown(struct channel *channel)
{
    if (channel->ring.data)
        pages_replace(channel->ring.data, ring_data_length(channel->ring.size));
    chunks_disown();
    pages_replace(status, RING_DATA_OFFSET);
    socket_close(&carrier);
    channel->is_broken = true;
}

void channel_depart(struct channel *channel, enum departure reason)
{
    atomic_store_explicit(&status->departure, reason, memory_order_release);
    channel->is_broken = true;
}

bool channel_has_lifeline(void)
{
    return lifeline;
}

static bool is_daemon_dead(void)
{
    return lifeline &&
           atomic_load_explicit(&lifeline->futex, memory_order_relaxed) & FUTEX_OWNER_DIED;
}

static bool is_over(void)
{
    return atomic_load_explicit(&status->is_over, memory_order_relaxed);
}

bool channel_is_deserted(void)
{
    return !status || is_over() || is_daemon_dead() || status->is_forwarder_gone;
}

static bool try_socket(struct channel *channel, const struct record_header *record)
{
    // A child that another thread forks meanwhile must not name a position that the daemon is past.
    channel->writer->head += record->size;
    int result = socket_send(&carrier, record, record->size);

    if (result < 0 && result != -EAGAIN)
        channel_depart(channel, system_forbidden_calls() & calls_needed(NEEDED_TO_JOIN)
                                    ? DEPARTURE_SANDBOX
                                    : DEPARTURE_SOCKET_LOST);
    if (result < 0)
        channel->writer->head -= record->size;
    atomic_store_explicit(&status->head, channel->writer->head, memory_order_relaxed);
    return result == 0;
}

// With many processes, the daemon would rather have them wait than fill a whole ring each.
static uint64_t at_most_wait_level(const struct channel *channel, uint64_t fill)
{
    uint64_t level = atomic_load_explicit(&status->wait_level, memory_order_relaxed);
    bool applies = channel->may_wait && !channel->is_stalled && level >= MAX_RECORD_SIZE;

    return applies && level < fill ? level : fill;
}

// The most that may be unread, out of `capacity`, once this record is sent.
static uint64_t limit_for(const struct channel *channel, const struct record_header *record,
                          uint64_t capacity)
{
    bool is_free = record->type == RECORD_FREE || record->type == RECORD_TRIM;
    return at_most_wait_level(channel, is_free ? capacity : capacity / 8 * 7);
}

static struct ring *ring_of(struct channel *channel)
{
    channel->ring.head = channel->writer->head;
    return &channel->ring;
}

static uint64_t smaller(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static void write_record(struct writer *writer, const struct record_header *record)
{
    memcpy(writer_place(writer), record, record->size);
    writer_publish(writer, record->size);
}

static bool try_ring(struct channel *channel, const struct record_header *record)
{
    struct ring *ring = ring_of(channel);
    struct writer *writer = channel->writer;
    uint64_t lap = ring->head & ~(ring->size - 1);

    if (!ring_fits(ring, record->size, limit_for(channel, record, ring->size)) ||
        !ring_reserve(ring, record->size))
        return false;
    writer->base = (uintptr_t)ring->data - lap;
    atomic_signal_fence(memory_order_seq_cst);
    writer->calm_end = smaller(ring->tail + at_most_wait_level(channel, ring->size / 2),
                               smaller(ring->reserved, lap + ring->size));
    write_record(writer, record);
    return true;
}

// The pool, less the chunks that shards are still filling.
enum { POOL_CAPACITY = POOL_SIZE - MOST_SHARDS * CHUNK_SIZE };

static bool try_chunk(struct channel *channel, uint32_t shard, struct writer *writer,
                      const struct record_header *record)
{
    uint64_t unread = chunks_unread();

    if (chunks_room(shard, writer) < record->size &&
        (unread >= limit_for(channel, record, POOL_CAPACITY) || !chunks_extend(shard, writer)))
        return false;
    bool is_calm = channel->may_wait || unread <= POOL_CAPACITY / 2;
    writer->calm_end = is_calm ? writer->head + chunks_room(shard, writer) : 0;
    write_record(writer, record);
    return true;
}

static bool try_send(struct channel *channel, uint32_t shard, struct writer *writer,
                     const struct record_header *record)
{
    if (channel->is_broken)
        return false;
    if (shard)
        return try_chunk(channel, shard, writer, record);
    return channel->ring.size ? try_ring(channel, record) : try_socket(channel, record);
}

// It rises only when the daemon has read from the ring or given a chunk back.
static uint64_t progress(const struct channel *channel)
{
    return channel->ring.tail - chunks_unread();
}

static bool wait_and_send(struct channel *channel, uint32_t shard, struct writer *writer,
                          const struct record_header *record)
{
    for (uint64_t waited = 0; waited < LONGEST_WAIT && !channel->is_broken && !is_over();) {
        if (is_daemon_dead())
            channel_depart(channel, DEPARTURE_DAEMON_SILENT);
        waited += clock_wait(waited < LAST_WAIT_STEP ? waited + FIRST_WAIT_STEP : LAST_WAIT_STEP);
        if (try_send(channel, shard, writer, record))
            return true;
    }
    channel->is_stalled = true;
    channel->stalled_progress = progress(channel);
    return false;
}

// Doubles the interval each time that a further share of the ring's size is offered.
static void add_strain(struct channel *channel, uint32_t size)
{
    uint32_t widening = channel_widening();

    channel->calm_since = clock_now();
    channel->strain += size;
    if (channel->strain >= (channel->ring.size ? channel->ring.size / 32 : SOCKET_STRAIN) &&
        widening < MAX_WIDENING) {
        atomic_store_explicit(&current_widening, widening + 1, memory_order_relaxed);
        channel->strain = 0;
    }
}

static __attribute__((cold, noinline)) bool send_under_pressure(struct channel *channel,
                                                                uint32_t shard,
                                                                struct writer *writer,
                                                                const struct record_header *record)
{
    struct ring *ring = ring_of(channel);
    bool is_crowded = shard ? chunks_unread() > POOL_CAPACITY / 2
                            : ring->size && !ring_fits(ring, record->size, ring->size / 2);
    bool is_sent = try_send(channel, shard, writer, record);

    if (channel->is_stalled &&
        (ring->size ? (int64_t)(progress(channel) - channel->stalled_progress) > 0 : is_sent))
        channel->is_stalled = false;
    if (channel->may_wait && !channel->is_stalled)
        return is_sent || wait_and_send(channel, shard, writer, record);

    if (is_crowded || !is_sent)
        atomic_store_explicit(&status->is_strained, 1, memory_order_relaxed);
    if (record->type == RECORD_SAMPLE && (is_crowded || !is_sent))
        add_strain(channel, record->size);
    return is_sent;
}

bool channel_send_in(struct channel *channel, uint32_t shard, struct writer *writer,
                     const struct record_header *record)
{
    if (!writer_has_room(writer, record->size))
        return send_under_pressure(channel, shard, writer, record);
    write_record(writer, record);
    return true;
}

bool channel_has_room(struct channel *channel, uint32_t shard, const struct writer *writer)
{
    struct ring *ring = ring_of(channel);

    if (shard)
        return chunks_room(shard, writer) >= sizeof(struct record_free) ||
               chunks_unread() < POOL_CAPACITY;
    return !ring->size || ring_fits(ring, sizeof(struct record_free), ring->size);
}

static void narrow(struct channel *channel, uint64_t now, bool has_frees_waiting)
{
    uint32_t widening = channel_widening();
    uint32_t least = atomic_load_explicit(&status->least_widening, memory_order_relaxed);
    struct ring *ring = ring_of(channel);

    if ((ring->size && !ring_fits(ring, 0, ring->size / 8)) || chunks_unread() > POOL_CAPACITY / 8)
        channel->calm_since = now;
    for (; widening > 0 && now >= channel->calm_since + NARROWING_PERIOD; widening--)
        channel->calm_since += NARROWING_PERIOD;

    if (widening <= least && !has_frees_waiting)
        atomic_store_explicit(&status->is_strained, 0, memory_order_relaxed);
    if (widening < least && least <= MAX_WIDENING)
        widening = least;
    atomic_store_explicit(&current_widening, widening, memory_order_relaxed);
}

// Silence is counted in checks a second or more apart, so that a stop of the whole job is one.
static void watch_heartbeat(struct channel *channel, uint64_t now)
{
    uint32_t heartbeat = atomic_load_explicit(&status->heartbeat, memory_order_relaxed);

    if (is_daemon_dead()) {
        channel_depart(channel, DEPARTURE_DAEMON_SILENT);
    } else if (heartbeat != channel->heartbeat) {
        channel->heartbeat = heartbeat;
        channel->silent_checks = 0;
        channel->silence_time = now;
    } else if (now >= channel->silence_time + MILLISECONDS(1000)) {
        channel->silence_time = now;
        if (++channel->silent_checks >= SILENT_SECONDS)
            channel_depart(channel, DEPARTURE_DAEMON_SILENT);
    }
}

void channel_check(struct channel *channel, uint64_t now, bool has_frees_waiting)
{
    channel->is_broken |= is_over();
    watch_heartbeat(channel, now);
    narrow(channel, now, has_frees_waiting);
}
