#include "client/core/session.h"

#include <sys/mman.h>
#include <unistd.h>

#include "client/core/heaps.h"
#include "client/core/presence.h"
#include "client/core/sampler.h"

struct session session;
uint64_t session_patience = MILLISECONDS(1000);

// Under `heaptap record` the program waits for the daemon, so the lock may be held for longer.
static const uint64_t RECORD_PATIENCE = MILLISECONDS(10000);

// These outlive a fork.
static _Atomic bool is_started; // released by session_start_up()
static uint32_t process_flags;
static uint64_t sessions_joined;

static void apply_rules(uint32_t heap)
{
    uint64_t number = session_number();

    heaps_apply(heap, session.welcome.rules, number ? session.welcome.rule_count : 0, number);
    session.has_unannounced_heaps = number != 0;
}

static void apply_rules_to_all(void)
{
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++)
        if (heaps[heap].is_listed)
            apply_rules(heap);
    presence_announce_change();
}

bool session_announce_heaps(void)
{
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++) {
        if (!heaps[heap].is_listed || heaps[heap].is_announced)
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

void session_end(void)
{
    atomic_store_explicit(&session.number, 0, memory_order_release);
    apply_rules_to_all();
    live_set_close(&session.live);
    channel_close(&session.channel);
}

static bool join(const char *socket, uint32_t flags)
{
    if (!socket || !channel_open(&session.channel, socket, process_flags | flags, session_patience,
                                 &session.welcome))
        return false;
    if (!live_set_open(&session.live)) {
        channel_depart(&session.channel, DEPARTURE_NO_MEMORY);
        channel_close(&session.channel);
        return false;
    }

    presence_page.shared.claim = session.welcome.claim;
    session.journal = (struct journal_cursor){0};
    memset(session.thread_name, 0, sizeof session.thread_name);
    atomic_store_explicit(&session.max_depth, session.welcome.max_depth, memory_order_relaxed);
    atomic_store_explicit(&session.next_seed, session.welcome.seed, memory_order_relaxed);
    atomic_store_explicit(&session.number, ++sessions_joined, memory_order_release);
    apply_rules_to_all();
    session_announce_heaps();
    return true;
}

static void join_from_start(void)
{
    const char *own = presence_socket(INVITER_OWN);
    const char *system = presence_socket(INVITER_SYSTEM);

    if (join(presence_record_socket(), HELLO_FROM_START))
        return;
    if (presence_is_wanted_by(own) && join(own, HELLO_FROM_START))
        return;
    if (system && strcmp(system, own) != 0 && presence_is_wanted_by(system))
        join(system, HELLO_FROM_START);
}

static void list_heap(uint32_t heap)
{
    heaps[heap].is_listed = true;
    presence_add_heap(heaps[heap].name);
    apply_rules(heap);
}

// Gives a new process, forked or just started, a presence of its own and no session.
static void settle(void)
{
    session.pid = getpid();
    channel_forget_parent();
    live_filter_reject_all();
    presence_create();
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++)
        if (heaps_is_registered(heap))
            list_heap(heap);
    atomic_store_explicit(&session.is_settled, true, memory_order_release);
}

static void answer_bell(void)
{
    struct presence_invitation *invitation = &presence_page.shared.invitation;
    uint32_t bell = presence_bell();
    uint32_t number = atomic_load_explicit(&invitation->number, memory_order_relaxed);
    bool is_invited = number != 0 && number != session.invitation;

    // A daemon invites only a process whose last session is over, or whose last daemon is dead.
    if (session_number() &&
        (is_invited || atomic_load_explicit(&channel_status()->is_over, memory_order_relaxed)))
        session_end();

    session.invitation = number;
    if (!atomic_load_explicit(&session.has_looked, memory_order_relaxed))
        join_from_start();
    if (is_invited && !session_number())
        join(presence_socket(invitation->inviter), 0);

    atomic_store_explicit(&session.has_looked, true, memory_order_release);
    atomic_store_explicit(&session.bell, bell, memory_order_release);
}

static bool is_answered(void)
{
    return atomic_load_explicit(&session.has_looked, memory_order_acquire) &&
           atomic_load_explicit(&session.bell, memory_order_acquire) == presence_bell();
}

// Returns false if the bell is left for another call to answer.
static bool catch_up(void)
{
    if (is_answered())
        return true;
    if (!atomic_load_explicit(&is_started, memory_order_acquire) || !session_lock())
        return false;

    if (!atomic_load_explicit(&session.is_settled, memory_order_relaxed))
        settle();
    // The child of vfork() shares our memory, but the daemon would take it for another process.
    bool is_own_process = session.pid == getpid();
    if (is_own_process)
        answer_bell();
    session_unlock();
    return is_own_process;
}

static void draw_countdowns(void)
{
    uint64_t seed = atomic_fetch_add_explicit(&session.next_seed, 1, memory_order_relaxed);

    this_thread.random = sampler_random(&seed);
    this_thread.malloc_countdown =
        sampler_draw(&this_thread.random, heaps_interval(HEAP_MALLOC), session_widening());
    this_thread.shared_countdown =
        sampler_draw(&this_thread.random, SAMPLER_UNIT, session_widening());
}

void session_refresh(void)
{
    // The epoch is read first, so that any later change brings this thread back.
    uint64_t epoch = presence_epoch();

    if (!is_answered()) {
        catch_up();
        epoch = presence_epoch();
    }
    this_thread.epoch = is_answered() ? epoch : 0;
    draw_countdowns();
}

void session_add_heap(uint32_t heap)
{
    // Without the lock the heap is not profiled until the next fork, but the program goes on.
    if (!catch_up() && !atomic_load_explicit(&session.is_settled, memory_order_acquire))
        return;
    if (!session_lock())
        return;

    if (!heaps[heap].is_listed) {
        list_heap(heap);
        presence_announce_change();
    }
    if (session_number())
        session_announce_heaps();
    session_unlock();
}

void session_after_fork(void)
{
    // For kernels and emulators that ignore MADV_WIPEONFORK.
    memset(&session, 0, sizeof session);
    this_thread.name_time = 0;
    settle();
}

void session_start_up(uint32_t hello_flags)
{
    system_call(SYS_madvise, &session, sizeof session, MADV_WIPEONFORK);
    presence_configure();
    if (presence_record_socket())
        session_patience = RECORD_PATIENCE;
    process_flags = hello_flags;

    atomic_store_explicit(&is_started, true, memory_order_release);
    catch_up();
}
