#include "client/session/shards.h"

#include "client/stream/chunks.h"

// In nanoseconds or ticks.
static const uint64_t CHECK_PERIOD = MILLISECONDS(100);

#define NO_JOURNAL UINT64_MAX

struct shard shards[MOST_SHARDS];
_Atomic bool claimed_regions[REGIONS];

static uint64_t others_open;
static bool has_claims;
static uint32_t threads_seen;

static uint64_t bit_of(const struct shard *shard)
{
    return UINT64_C(1) << (shard - shards);
}

uint64_t shards_open(void)
{
    return others_open | 1;
}

static void begin(struct shard *shard, uint32_t number)
{
    if (shard != MAIN_SHARD) {
        shard->writer = (struct writer){0};
        channel_add_shard(shard->live.shard);
    }
    shard->last_walk = shard->check_period = 0;
    shard->holds_session_lock = false;
    shard->journal_size = NO_JOURNAL;
    memset(shard->thread_name, 0, sizeof shard->thread_name);
    shard->session = number;
    if (shard->live.first_deferred != NO_SLOT)
        session.shards_with_deferred |= bit_of(shard);
}

void shards_begin(uint32_t number)
{
    shards_for_each (shard, shards_open())
        begin(shard, number);
}

static void close_shard(struct shard *shard)
{
    shard->session = 0;
    live_set_close(&shard->live);
}

void shards_close(void)
{
    uint64_t others = others_open;

    others_open = session.shards_with_deferred = 0;
    for (uint32_t region = 0; has_claims && region < REGIONS; region++)
        atomic_store_explicit(&claimed_regions[region], false, memory_order_relaxed);
    has_claims = false;
    live_filter_reject_all();
    close_shard(MAIN_SHARD);
    shards_for_each (shard, others) {
        if (lock_acquire(&shard->lock, session_timeout)) {
            close_shard(shard);
            lock_release(&shard->lock);
        } else {
            chunks_abandon();
        }
    }
}

// A holder that was stuck may have left it open.
static bool open_shard(struct shard *shard)
{
    if (!chunks_open() || !lock_acquire(&shard->lock, session_timeout))
        return false;
    close_shard(shard);

    bool is_open = live_set_open(&shard->live, (uint32_t)(shard - shards));
    if (is_open) {
        begin(shard, session_number());
        atomic_signal_fence(memory_order_seq_cst);
        others_open |= bit_of(shard);
    }
    lock_release(&shard->lock);
    return is_open;
}

// The first thread gets the main shard, so a program that allocates on one needs no other.
static void claim(uint32_t region)
{
    uint32_t most = atomic_load_explicit(&channel_status()->most_shards, memory_order_relaxed);

    if (!this_thread.shard)
        this_thread.shard = (uint8_t)(1 + threads_seen++ % MOST_SHARDS);
    uint32_t index = most && !system_has_one_thread() ? (this_thread.shard - 1U) % most : 0;

    has_claims = true;
    struct blocked_signals signals = index ? system_block_signals() : (struct blocked_signals){0};
    if (index && (others_open & bit_of(&shards[index]) || open_shard(&shards[index])))
        live_filter_assign(region, index);
    atomic_store_explicit(&claimed_regions[region], true, memory_order_release);
    system_unblock_signals(signals);
}

bool shards_claim_region(uint32_t region, uint32_t number)
{
    if (!session_lock_guarded())
        return false;
    if (number == session_number() &&
        !atomic_load_explicit(&claimed_regions[region], memory_order_relaxed))
        claim(region);
    session_unlock_guarded();
    return true;
}

void shard_unlock_slowly(struct shard *shard)
{
    shard->holds_session_lock = false;
    if (shard != MAIN_SHARD)
        lock_release(&shard->lock);
    session_unlock_guarded();
}

// A shard comes here before its first record in any CHECK_PERIOD. So while only one does, no other
// has records, and its times need not be comparable.
static void note_activity(const struct shard *shard, uint64_t time)
{
    static const struct shard *last = MAIN_SHARD;
    static uint64_t last_change;

    if (shard != last)
        last_change = time;
    last = shard;

    bool needs_order = others_open && time - last_change < 2 * CHECK_PERIOD;
    if (needs_order != atomic_load_explicit(&session.channel.needs_order, memory_order_relaxed))
        atomic_store_explicit(&session.channel.needs_order, needs_order, memory_order_relaxed);
}

// A signal handler may fork during the wait, and the child then has no such shard.
static bool lock_if_open(struct shard *shard)
{
    if (!lock_acquire(&shard->lock, session_timeout))
        return false;

    bool is_open = shard->session != 0;
    if (!is_open)
        lock_release(&shard->lock);
    return is_open;
}

bool shard_catch_up(struct shard *shard)
{
    uint32_t number = shard->session;
    uint64_t time = channel_time(&session.channel);
    bool is_due = time - shard->check_time >= shard->check_period;

    if (shard != MAIN_SHARD) {
        lock_release(&shard->lock);
        if (!session_lock_guarded())
            return false;
    }
    if (number == session_number() && is_due)
        session_poll();
    if (shard != MAIN_SHARD && (number != session_number() || !lock_if_open(shard))) {
        session_unlock_guarded();
        return false;
    }

    shard->holds_session_lock = true;
    if (is_due) {
        shard->check_time = channel_time(&session.channel);
        note_activity(shard, shard->check_time);
        shard->check_period = session.shards_with_deferred ? 0 : CHECK_PERIOD;
    }
    return true;
}

static bool send_order(struct shard *shard)
{
    struct record_order record = {record_header_for(RECORD_ORDER, sizeof record), 0,
                                  channel_time(&session.channel), MAIN_SHARD->writer.head};
    return shard_send(shard, &record.header);
}

bool shard_follow_context(struct shard *shard)
{
    if (!session_send_context())
        return false;
    if (shard->journal_size != session.journal.sent && shard != MAIN_SHARD && !send_order(shard))
        return false;
    shard->journal_size = session.journal.sent;
    return true;
}

bool shards_mark_time(void)
{
    if (!others_open)
        return true;
    note_activity(MAIN_SHARD, channel_time(&session.channel));
    return send_order(MAIN_SHARD);
}

// A child's first record may be the free of a block that it has inherited, in the main stream.
static bool send_free(struct shard *shard, uint32_t slot)
{
    if (shard != MAIN_SHARD && shard->writer.head == 0 && !send_order(shard))
        return false;

    struct record_free record = {record_header_for(RECORD_FREE, sizeof record), slot,
                                 channel_time(&session.channel)};
    return shard_send(shard, &record.header);
}

static _Atomic uint64_t *lost_frees(const struct shard *shard, uint32_t slot)
{
    return &channel_status()->losses[block_table_heap(&shard->live.table, slot)].frees;
}

// A free that finds no room counts as lost until it is sent, in case it never is.
void shard_send_free(struct shard *shard, uint32_t slot)
{
    if (send_free(shard, slot)) {
        live_set_release(&shard->live, slot);
        return;
    }
    atomic_fetch_add_explicit(lost_frees(shard, slot), 1, memory_order_relaxed);
    session.shards_with_deferred |= bit_of(shard);
    live_set_defer(&shard->live, slot);
    shard->check_period = 0;
}

// A free that was sent twice would make the daemon drop the process, so signals wait.
static void send_deferred_frees(struct shard *shard)
{
    struct live_set *live = &shard->live;
    struct blocked_signals signals = system_block_signals();

    while (live->first_deferred != NO_SLOT && send_free(shard, live->first_deferred)) {
        atomic_fetch_sub_explicit(lost_frees(shard, live->first_deferred), 1, memory_order_relaxed);
        live_set_release_deferred(live);
    }
    if (live->first_deferred == NO_SLOT)
        session.shards_with_deferred &= ~bit_of(shard);
    system_unblock_signals(signals);
}

void shards_send_deferred_frees(void)
{
    shards_for_each (shard, session.shards_with_deferred) {
        if (shard != MAIN_SHARD && !lock_if_open(shard))
            continue;
        if (channel_has_room(&session.channel, shard->live.shard, &shard->writer))
            send_deferred_frees(shard);
        if (shard != MAIN_SHARD)
            lock_release(&shard->lock);
    }
}

// The live set may have a block that the daemon does not, or the reverse, but only one.
void shard_repair(struct shard *shard)
{
    shard->holds_session_lock = false;
    if (!shard->session)
        return;
    writer_repair(&shard->writer);
    block_table_repair(&shard->live.table);
    shard->last_walk = 0;
    memset(shard->thread_name, UINT8_MAX, sizeof shard->thread_name);
}

void shards_recover(void)
{
    for (struct shard *shard = &shards[1]; shard < shards + MOST_SHARDS; shard++) {
        if (lock_is_mine(&shard->lock)) {
            shard_repair(shard);
            lock_release(&shard->lock);
        }
    }
}

void shards_drop_foreign(void)
{
    for (struct shard *shard = shards; shard < shards + MOST_SHARDS; shard++) {
        if (lock_peek(&shard->lock) && !lock_is_mine(&shard->lock)) {
            shard->session = 0;
            shard->live = (struct live_set){0};
            shard->lock = (struct lock){0};
        }
    }
}
