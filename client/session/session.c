#include "client/session/session.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/session/heaps.h"
#include "client/session/presence.h"
#include "client/session/sampler.h"
#include "client/session/state.h"
#include "common/text.h"

struct session session;
uint64_t session_timeout = MILLISECONDS(1000);

// Under `heaptap record` the program waits for the daemon, so the lock may be held for longer.
static const uint64_t RECORD_TIMEOUT = MILLISECONDS(10000);

// These outlive a fork.
static _Atomic bool is_started; // released by session_start_up()
static uint32_t process_flags;
static uint32_t sessions_joined;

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
    if (atomic_load(&session.number))
        publish_capacity(heap);
}

static void apply_rules(uint32_t heap)
{
    uint32_t number = session_number();

    heaps_apply(heap, session.config.rules, number ? session.config.rule_count : 0, number);
    session.has_unannounced_heaps = number != 0;
    if (number)
        publish_capacity(heap);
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

void session_poll(uint64_t now)
{
    struct live_set *live = &session.live;

    while (live->first_deferred != NO_SLOT && session_send_free(live->first_deferred, now)) {
        uint32_t heap = block_table_heap(&live->table, live->first_deferred);
        atomic_fetch_sub_explicit(&channel_status()->losses[heap].frees, 1, memory_order_relaxed);
        live_set_release_deferred(live);
    }
    channel_check(&session.channel, now, live->first_deferred != NO_SLOT);
}

static bool is_session_id_unchanged(void)
{
    return memcmp(&presence_page.shared.session_id, &session.config.session_id,
                  sizeof(struct session_id)) == 0;
}

// A daemon invites a process that is in no session again, if it still wants it.
static void clear_session_id(void)
{
    presence_page.shared.session_id.daemon_pid = 0;
}

void session_end(void)
{
    if (atomic_load_explicit(&channel_status()->departure, memory_order_relaxed) ==
            DEPARTURE_DAEMON_SILENT &&
        is_session_id_unchanged())
        clear_session_id();

    atomic_store_explicit(&session.number, 0, memory_order_release);
    apply_rules_to_all();
    live_set_close(&session.live);
    channel_close(&session.channel);
}

// Returns 0 or a negative errno. After a failure the caller closes the channel.
static int join(const char *socket, uint32_t flags)
{
    int result = socket ? channel_open(&session.channel, socket, process_flags | flags,
                                       session_timeout, &session.config)
                        : -ENOENT;

    if (result == 0 && !live_set_open(&session.live)) {
        channel_depart(&session.channel, DEPARTURE_NO_MEMORY);
        result = -ENOMEM;
    }
    if (result == 0 || result == -ENOMEM) // another try would only fail again
        presence_page.shared.session_id = session.config.session_id;
    if (result < 0)
        return result;

    session.journal = (struct journal_cursor){0};
    memset(session.thread_name, 0, sizeof session.thread_name);
    atomic_store_explicit(&session.max_depth, session.config.max_depth, memory_order_relaxed);
    atomic_store_explicit(&session.next_seed, session.config.seed, memory_order_relaxed);
    atomic_store(&session.number, ++sessions_joined);
    apply_rules_to_all();
    session_announce_heaps();
    return 0;
}

static void join_from_start(void)
{
    const char *own = presence_socket(INVITER_OWN);
    const char *system = presence_socket(INVITER_SYSTEM);
    int result = -EPIPE;

    if (presence_record_socket())
        result = join(presence_record_socket(), HELLO_FROM_START);
    if (result < 0 && result != -EPIPE && result != -ENOMEM)
        channel_count_lost_child();

    const char *daemons[] = {own, system && own && strcmp(system, own) == 0 ? NULL : system};
    for (int i = 0; i < 2 && result < 0; i++) {
        channel_close(&session.channel);
        if (presence_is_wanted_by(daemons[i]))
            result = join(daemons[i], HELLO_FROM_START);
    }
    if (result < 0)
        channel_close(&session.channel);
}

static void list_heap(uint32_t heap)
{
    heaps[heap].is_listed = true;
    presence_add_heap(heaps[heap].name);
    apply_rules(heap);
}

// Gives a new process, forked or just started, a presence of its own, and joins a session that
// waits for it. This is not put off until it allocates: by then it may be in a sandbox.
static void initialise(void)
{
    session.pid = getpid();
    live_filter_reject_all();
    presence_create();
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++)
        if (heaps_is_registered(heap))
            list_heap(heap);
    join_from_start();
    atomic_store_explicit(&session.is_initialised, true, memory_order_release);
}

static void accept_invitation(enum inviter inviter)
{
    int result = join(presence_socket(inviter), 0);

    presence_page.shared.join_error = result == -EPIPE ? 0 : (uint32_t)-result;
    if (result < 0)
        channel_close(&session.channel);
    if (result < 0 && result != -ENOMEM)
        clear_session_id();
}

static void answer_daemon(void)
{
    struct presence_invitation *invitation = &presence_page.shared.invitation;
    uint32_t daemon_changes = presence_daemon_changes();
    uint32_t number = atomic_load_explicit(&invitation->number, memory_order_relaxed);
    bool is_invited = number != 0 && number != session.invitation;

    session.invitation = number;
    if (session_number()) {
        session_poll(clock_now());

        // A daemon can invite a process that is just joining it unasked.
        if (is_invited && !session.channel.is_broken && !is_session_id_unchanged())
            channel_depart(&session.channel, DEPARTURE_INVITED_ELSEWHERE);
        if (session.channel.is_broken)
            session_end();
    }
    if (is_invited && !session_number())
        accept_invitation(invitation->inviter);
    atomic_store_explicit(&session.daemon_changes, daemon_changes, memory_order_release);
}

static bool is_initialised(void)
{
    return atomic_load_explicit(&session.is_initialised, memory_order_acquire);
}

static bool is_answered(void)
{
    return is_initialised() &&
           atomic_load_explicit(&session.daemon_changes, memory_order_acquire) ==
               presence_daemon_changes();
}

// It may leave the work to another call.
static void catch_up(void)
{
    if (is_answered() || !atomic_load_explicit(&is_started, memory_order_acquire) ||
        !session_lock())
        return;

    // The child of vfork() shares our memory, but the daemon would take it for another process.
    if (!is_initialised())
        initialise();
    else if (!is_answered() && session.pid == getpid())
        answer_daemon();
    session_unlock();
}

static void draw_countdowns(void)
{
    // Seeds far apart, since the generator mixes its state only once.
    uint64_t seed =
        atomic_fetch_add_explicit(&session.next_seed, 0x9e3779b97f4a7c15, memory_order_relaxed);

    // The number is read before any interval, so a later session's cannot pass for this one's.
    this_thread.session = session_number();
    this_thread.max_depth =
        (uint16_t)atomic_load_explicit(&session.max_depth, memory_order_relaxed);
    this_thread.random = sampler_random(&seed);
    this_thread.malloc_countdown =
        sampler_draw(&this_thread.random, heaps_interval(HEAP_MALLOC), channel_widening());
    this_thread.shared_countdown =
        sampler_draw(&this_thread.random, SAMPLER_UNIT, channel_widening());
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

// A child of a raw clone() has its parent's epoch, and finds its session wiped only when a
// countdown that it inherited runs out. Drawing that again would throw away the sample that is due.
static __attribute__((noinline)) bool refresh_after_clone(void)
{
    struct countdown inherited[] = {this_thread.malloc_countdown, this_thread.shared_countdown};
    uint64_t interval = heaps_interval(HEAP_MALLOC);

    session_refresh();
    if (interval != heaps_interval(HEAP_MALLOC))
        return true;
    this_thread.malloc_countdown = inherited[0];
    this_thread.shared_countdown = inherited[1];
    return false;
}

bool session_refresh_if_stale(void)
{
    if (unlikely(!presence_is_unchanged())) {
        session_refresh();
        return true;
    }
    return unlikely(!is_initialised()) && refresh_after_clone();
}

void session_check_daemon(void)
{
    if (!session_lock())
        return;
    if (session_number())
        session_poll(clock_now());
    session_unlock();
}

bool session_look_at_heap(uint32_t heap, uint32_t *number, uint64_t *interval)
{
    if (!session_lock())
        return false;
    *number = heaps[heap].session;
    *interval = heaps_interval(heap);
    session_unlock();
    return true;
}

static bool is_profiling(uint32_t heap)
{
    return session_number() && (!heap || heaps_interval(heap));
}

bool session_send(uint32_t heap, const struct record_header *record)
{
    session_refresh_if_stale();
    if (!is_profiling(heap))
        return false;
    if (!session_lock()) {
        channel_count_lost_message();
        return false;
    }

    // Another session may have taken that one's place while this thread waited.
    bool is_wanted = is_profiling(heap);
    bool is_sent = is_wanted && session_send_context() && channel_send(&session.channel, record);
    if (is_wanted && !is_sent)
        channel_count_lost_message();
    session_unlock();
    return is_sent;
}

bool session_snapshot(const char *name)
{
    struct record_snapshot record = {record_header_for(RECORD_SNAPSHOT, sizeof record)};

    text_add(&TEXT_IN(record.name), name && *name ? name : "snapshot");
    return session_send(0, &record.header);
}

void session_note_exit(void)
{
    if (session_number())
        atomic_store_explicit(&channel_status()->has_called_exit, 1, memory_order_relaxed);
}

void session_add_heap(uint32_t heap)
{
    // Without the lock the heap is not profiled until the next fork, but the program goes on.
    catch_up();
    if (!is_initialised() || !session_lock())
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
    catch_up();
}

void session_start_up(uint32_t hello_flags)
{
    system_call(SYS_madvise, &session, sizeof session, MADV_WIPEONFORK);
    presence_configure();
    if (presence_record_socket())
        session_timeout = RECORD_TIMEOUT;
    process_flags = hello_flags;

    atomic_store_explicit(&is_started, true, memory_order_release);
    catch_up();
}
