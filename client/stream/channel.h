// The client's end of a session's stream: one interface over the ring and the socket, with the
// rules for a daemon that falls behind or dies. Used under the session's lock, except as noted.
#pragma once

#include "client/base/clock.h"
#include "common/ring.h"

struct channel {
    struct ring ring;    // of size 0 when records go over the socket; its head moves even so
    uint64_t calm_end;   // up to this position, a record needs no further thought
    uint64_t start_time; // of the hello
    bool may_wait;
    bool is_stalled; // a wait ran out, and the daemon has read nothing since
    bool is_broken;  // the session must end
    uint64_t stalled_tail;

    uint32_t strain; // bytes offered under pressure since it last widened
    uint64_t calm_since;

    uint64_t next_check;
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
// unless that is NULL.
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

// For a thread that has abandoned a record.
void channel_repair(struct channel *channel);

// Tells a daemon why this process will not join.
void channel_decline(const char *socket_path, enum obstacle obstacle, uint64_t timeout);

void channel_count_lost_message(void);

__attribute__((cold)) bool channel_send_under_pressure(struct channel *channel,
                                                       const struct record_header *record);

// channel_send() for a record whose size is a constant, which is then copied without a call.
static inline __attribute__((always_inline)) bool
channel_send_sized(struct channel *channel, const struct record_header *record, uint16_t size)
{
    if (unlikely(channel->ring.head + size > channel->calm_end))
        return channel_send_under_pressure(channel, record);
    ring_write(&channel->ring, record, size);
    return true;
}

// Returns false if the record was not sent. Samples are refused first, to leave room for frees.
static inline bool channel_send(struct channel *channel, const struct record_header *record)
{
    return channel_send_sized(channel, record, record->size);
}

// False if not even a free would fit.
static inline bool channel_has_room(struct channel *channel)
{
    struct ring *ring = &channel->ring;
    return !ring->size || ring_fits(ring, sizeof(struct record_free), ring->size);
}

// Narrows the interval when there is room again, and sets `is_broken` if the daemon has ended the
// session or died. Call it when `now` reaches `next_check`.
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
