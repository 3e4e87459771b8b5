// The heaps' part in a session: listing them, applying its rules, and telling the daemon of them.
#include "client/session/heaps.h"
#include "client/session/presence.h"
#include "client/session/session.h"
#include "client/session/state.h"

static void publish_capacity(uint32_t heap)
{
    struct ring_capacity *shared = &channel_status()->capacities[heap];
    uint64_t bytes = atomic_load(&heaps[heap].capacity);

    atomic_store_explicit(&shared->bytes, bytes, memory_order_relaxed);
    if (bytes > atomic_load_explicit(&shared->peak, memory_order_relaxed))
        atomic_store_explicit(&shared->peak, bytes, memory_order_relaxed);
}

// Sequentially consistent with join(), so that one of the two publishes the new value.
void session_set_capacity(uint32_t heap, uint64_t bytes)
{
    atomic_store(&heaps[heap].capacity, bytes);
    if (atomic_load(&membership.number))
        publish_capacity(heap);
}

static void apply_rules(uint32_t heap)
{
    uint32_t number = session_number();

    if (heap == HEAP_UNLISTED)
        heaps_set_interval(heap, number && channel_status()->wants_mappings, number);
    else
        heaps_apply(heap, session.config.rules, number ? session.config.rule_count : 0, number);
    session.has_unannounced_heaps = number != 0;
    if (number)
        publish_capacity(heap);
}

void session_apply_rules(void)
{
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++)
        if (heaps[heap].is_listed)
            apply_rules(heap);
    presence_announce_change();
}

static bool announce_heaps(void)
{
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++) {
        if (!heaps[heap].is_listed || heaps[heap].is_announced ||
            (heap == HEAP_UNLISTED && !heaps_interval(heap)))
            continue;

        struct record_heap record = {record_header_for(RECORD_HEAP, sizeof record), heap,
                                     heaps_interval(heap)};
        memcpy(record.name, heaps[heap].name, sizeof record.name);
        if (!channel_send(&session.channel, &record.header))
            return false;
        heaps[heap].is_announced = true;
    }
    session.has_unannounced_heaps = false;
    return true;
}

// A record that was sent twice would make the daemon drop the process, so this is not to be
// abandoned.
bool session_announce_heaps(void)
{
    struct blocked_signals signals = system_block_signals();
    bool is_sent = announce_heaps();

    system_unblock_signals(signals);
    return is_sent;
}

void session_list_heap(uint32_t heap)
{
    heaps[heap].is_listed = true;
    if (heap != HEAP_UNLISTED)
        presence_add_heap(heaps[heap].name);
    apply_rules(heap);
}

void session_note_heap_limit(void)
{
    if (heaps_has_refused() && atomic_load(&membership.number))
        channel_status()->lacks_heap_ids = 1;
}

bool session_picks_heap(const char *name)
{
    return session_number() &&
           heap_rules_choose(session.config.rules, session.config.rule_count, name, false);
}
