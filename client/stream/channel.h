// The client's end of a session's stream: one interface over the ring, the socket and the shards'
// chunks, with the rules for a daemon that falls behind or dies. Used under the session's lock,
// except as noted.
#pragma once

#include "client/base/clock.h"
#include "client/stream/writer.h"

struct channel {
    // Any thread may read these.
    uint64_t start_time; // of the hello, as channel_time() subtracts it
    bool counts_ticks;
    bool takes_differences;
    _Atomic bool needs_order; // more shards than one have had records lately; relaxed

    // The main stream. Its head moves even when records go over the socket.
    _Alignas(CACHE_LINE) struct writer *writer;
    struct ring ring; // of size 0 with the socket; its head lags behind the writer's
    bool may_wait;
    bool is_stalled; // a wait ran out, and the daemon has read nothing since
    bool is_broken;  // the session must end
    uint64_t stalled_progress;

    uint32_t strain; // bytes offered under pressure since it last widened
    uint64_t calm_since;

    uint32_t heartbeat;
    uint32_t silent_checks;
    uint64_t silence_time;
};

// How many times each interval is doubled now. Relaxed, and read with no lock when a gap is drawn.
extern HIDDEN _Atomic uint32_t current_widening;

static inline uint32_t channel_widening(void)
{
    return atomic_load_explicit(&current_widening, memory_order_relaxed);
}

// Connects and waits up to `timeout` nanoseconds for the daemon's answer. Returns 0 or a negative
// errno, which is -EPIPE if the daemon does not want this process, and -EPERM if a sandbox forbids
// it. Close the channel either way. The page at RING_PRESENCE_OFFSET is mapped at `presence`,
// unless that is NULL. The caller sets `writer` first.
int channel_open(struct channel *channel, const char *socket_path, uint32_t hello_flags,
                 uint64_t timeout, struct session_config *config, void *presence);

// Whether the daemon has ended the session or died, or the command that attached has. It needs no
// lock.
bool channel_is_deserted(void);

void channel_close(struct channel *channel);

// A forked child lets go of all but its parent's status, and if it cannot connect it says so there.
// `result` is channel_open()'s.
void channel_leave_parent(struct channel *channel);
void channel_count_lost_child(int result);

// For a forked child that is in the middle of a record: sends the rest of it nowhere.
void channel_disown(struct channel *channel);

// Tells a daemon why this process will not join.
void channel_decline(const char *socket_path, enum obstacle obstacle, uint64_t timeout);

void channel_count_lost_message(void);

// The time for a record. It needs no lock.
static inline uint64_t channel_time(const struct channel *channel)
{
    if (HAS_CYCLE_COUNTER && likely(channel->counts_ticks) &&
        likely(!atomic_load_explicit(&clock_in_use, memory_order_relaxed)))
        return clock_ticks(atomic_load_explicit(&channel->needs_order, memory_order_relaxed));
    return clock_now() - channel->start_time;
}

// Tells the daemon that a further shard may have records.
void channel_add_shard(uint32_t shard);

// Sends a record in a shard's stream. Returns false if it was not sent. Samples are refused first,
// to leave room for frees.
bool channel_send_in(struct channel *channel, uint32_t shard, struct writer *writer,
                     const struct record_header *record);

// The same for the main stream.
static inline bool channel_send(struct channel *channel, const struct record_header *record)
{
    return channel_send_in(channel, 0, channel->writer, record);
}

// False if not even a free would fit.
bool channel_has_room(struct channel *channel, uint32_t shard, const struct writer *writer);

// Narrows the interval when there is room again, and sets `is_broken` if the daemon has ended the
// session or died. Call it about ten times a second, while there are records.
void channel_check(struct channel *channel, uint64_t now, bool has_frees_waiting);

// Whether channel_check() learns at once that the daemon has died, and not only from its silence.
bool channel_has_lifeline(void);

// Tells the daemon why the client is leaving, and sets `is_broken`.
void channel_depart(struct channel *channel, enum departure reason);

// The status of the last channel that was opened. It stays at one address and stays mapped, so
// losses can be counted in it with no lock.
struct ring_status *channel_status(void);

// Tells every session from now on that the process may have blocks which it has not reported.
void channel_note_suspension(void);
