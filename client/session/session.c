#include "client/session/session.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/session/heaps.h"
#include "client/session/heritage.h"
#include "client/session/presence.h"
#include "client/session/sampler.h"
#include "client/session/shards.h"
#include "common/text.h"

enum { LAST_SESSION_NUMBER = (1 << 24) - 1 }; // see struct detached

struct membership membership;
struct session session;
uint64_t session_timeout = MILLISECONDS(1000);

static _Atomic bool is_started; // released by session_start_up()
static uint32_t process_flags;
static uint32_t sessions_joined;
static session_observer *_Atomic observer;

static void tell_observer(bool is_joined)
{
    session_observer *told = observer;

    if (told)
        told(is_joined);
}

// Sequentially consistent with session_end(), so that one of the two sees the other.
bool session_observe(session_observer *new_observer)
{
    observer = new_observer;
    return atomic_load(&membership.number);
}

static void stay_out(void)
{
    presence_follow(NULL);
    tell_observer(false);
}

void session_poll(void)
{
    shards_send_deferred_frees();
    channel_check(&session.channel, clock_now(), session.shards_with_deferred != 0);
}

void session_recover(void *heap)
{
    struct blocked_signals signals = system_block_signals();

    if (heap)
        blocks_count_lost_free((uint32_t)(uintptr_t)heap);
    shards_recover();
    if (lock_is_mine(&MAIN_SHARD->lock)) {
        shard_repair(MAIN_SHARD);
        session_unlock_guarded();
    }
    thread_set(&this_thread.is_locking, false);
    system_unblock_signals(signals);
}

// Lets programs skip their reports, if the daemon has changed nothing since it was last answered.
static void rest(void)
{
    if (!session_number() &&
        presence_rest(atomic_load_explicit(&membership.daemon_changes, memory_order_relaxed))) {
        atomic_store_explicit(&membership.daemon_changes, 0, memory_order_release);
        presence_announce_change();
    }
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
    struct blocked_signals signals = system_block_signals();

    if (atomic_load_explicit(&channel_status()->departure, memory_order_relaxed) ==
            DEPARTURE_DAEMON_SILENT &&
        is_session_id_unchanged())
        clear_session_id();

    session.is_joined = false;
    atomic_store(&membership.number, 0);
    stay_out();
    session_apply_rules();
    shards_close();
    channel_close(&session.channel);
    presence_take_back();
    rest();
    system_unblock_signals(signals);
}

// `heritage` is NULL unless the process has just started. Returns 0 or a negative errno. After a
// failure the caller closes the channel.
static int join(const char *socket, const struct heritage *heritage)
{
    uint32_t flags = heritage ? HELLO_FROM_START : 0;
    void *page = presence_lend(socket);

    session.channel.writer = &MAIN_SHARD->writer;
    int result = socket ? channel_open(&session.channel, socket, process_flags | flags,
                                       session_timeout, &session.config, page)
                        : -ENOENT;

    if (page)
        presence_renew();
    if (result == 0 && !heritage_open_live_set(heritage)) {
        channel_depart(&session.channel, DEPARTURE_NO_MEMORY);
        result = -ENOMEM;
    }
    if (result == 0 || result == -ENOMEM) // another try would only fail again
        presence_page.shared.session_id = session.config.session_id;
    if (result < 0) {
        presence_take_back();
        return result;
    }

    session.journal = (struct journal_cursor){0};
    sessions_joined = sessions_joined % LAST_SESSION_NUMBER + 1;
    shards_begin(sessions_joined);
    presence_wake();
    atomic_store_explicit(&membership.max_depth, session.config.max_depth, memory_order_relaxed);
    atomic_store_explicit(&membership.next_seed, session.config.seed, memory_order_relaxed);
    atomic_store(&membership.number, sessions_joined);
    session_apply_rules();
    session_announce_heaps();
    session_note_heap_limit();
    atomic_signal_fence(memory_order_seq_cst);
    session.is_joined = true;
    tell_observer(true);
    return 0;
}

static void join_from_start(const struct heritage *heritage)
{
    const char *sockets[PRESENCE_SOCKETS];
    int count = presence_list_waiting(sockets);

    for (int i = 0; i < count; i++) {
        int result = join(sockets[i], heritage);
        if (result == 0)
            return;
        if (i == 0 && (presence_is_recorded() || sockets[i][0] == '@'))
            channel_count_lost_child(result);
        channel_close(&session.channel);
    }
    if (count == 0)
        channel_close(&session.channel);
    shards_close();
    stay_out();
}

static void note_if_sandboxed(void)
{
    if (presence_is_own() && system_forbidden_calls() & calls_needed(NEEDED_TO_JOIN))
        presence_page.shared.join_error = JOIN_OBSTACLE + OBSTACLE_SANDBOX;
}

// Gives a new process, forked or just started, a presence of its own, and joins a session that
// waits for it. This is not put off until it allocates: by then it may be in a sandbox.
static void initialise(void)
{
    membership.pid = system_call(SYS_getpid);
    struct heritage heritage = heritage_take();
    lock_acquire(&MAIN_SHARD->lock, 0);
    presence_create();
    note_if_sandboxed();
    for (uint32_t heap = 1; heap < HEAP_IDS; heap++)
        if (heaps_is_registered(heap))
            session_list_heap(heap);
    join_from_start(&heritage);
    atomic_store_explicit(&membership.is_initialised, true, memory_order_release);
    lock_release(&MAIN_SHARD->lock);
}

static void accept_invitation(enum inviter inviter)
{
    int result = join(presence_socket(inviter), NULL);

    presence_page.shared.join_error = result == -EPIPE ? 0 : (uint32_t)-result;
    note_if_sandboxed();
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
    bool is_invited = presence_is_own() && number != 0 && number != membership.invitation;

    membership.invitation = number;
    if (session_number()) {
        session_poll();

        // A daemon can invite a process that is just joining it, or another, unasked. It also
        // invites one whose daemon has died, which a process with no lifeline has yet to notice.
        if (is_invited && !session.channel.is_broken && !is_session_id_unchanged()) {
            if (channel_has_lifeline())
                presence_page.shared.session_id = session.config.session_id;
            else
                channel_depart(&session.channel, DEPARTURE_INVITED_ELSEWHERE);
        }
        if (session.channel.is_broken)
            session_end();
    }
    if (is_invited && !session_number())
        accept_invitation(invitation->inviter);
    atomic_store_explicit(&membership.daemon_changes, daemon_changes, memory_order_release);
    rest();
}

static bool is_initialised(void)
{
    return atomic_load_explicit(&membership.is_initialised, memory_order_acquire);
}

static bool is_answered(void)
{
    return is_initialised() &&
           atomic_load_explicit(&membership.daemon_changes, memory_order_acquire) ==
               presence_daemon_changes();
}

bool session_is_borrowed(void)
{
    long pid = is_initialised() ? system_call(SYS_getpid) : 0;
    return pid > 0 && pid != membership.pid;
}

bool session_is_own(void)
{
    return session_number() && !session_is_borrowed();
}

// It may leave the work to another call. The daemon would take a child of vfork() for another
// process, so that does nothing.
static void catch_up(void)
{
    if (is_answered() || !atomic_load_explicit(&is_started, memory_order_acquire) ||
        this_thread.is_locking || session_is_borrowed())
        return;

    struct blocked_signals signals = system_block_signals();
    thread_set(&this_thread.is_locking, true);
    if (!is_initialised() && lock_acquire(&membership.start_lock, session_timeout)) {
        if (!is_initialised())
            initialise();
        lock_release(&membership.start_lock);
    }
    if (is_initialised() && !is_answered() && session_lock_guarded()) {
        answer_daemon();
        session_unlock_guarded();
    }
    thread_set(&this_thread.is_locking, false);
    system_unblock_signals(signals);
}

static bool is_in(const struct session_id *id)
{
    return id->daemon_pid == session.config.session_id.daemon_pid &&
           memcmp(id->name, session.config.session_id.name, sizeof id->name) == 0;
}

int session_join_at(const char *socket, const struct session_id *id)
{
    struct guard guard;
    int result = 0;

    catch_up();
    if (!is_initialised() || !session_lock(&guard, 0))
        return -EBUSY;
    if (session_number())
        session_poll();
    if (session.channel.is_broken)
        session_end();

    // The daemon may have invited it through its presence file.
    if (socket && session_number() && !is_in(id)) {
        session_unlock(&guard);
        return -EBUSY;
    }
    if (socket)
        presence_follow(socket);
    if (socket && !session_number())
        result = join(socket, NULL);
    if (result < 0) {
        channel_close(&session.channel);
        presence_follow(NULL);
    }
    session_unlock(&guard);
    return result;
}

static void draw_countdowns(void)
{
    // Seeds far apart, since the generator mixes its state only once.
    uint64_t seed =
        atomic_fetch_add_explicit(&membership.next_seed, 0x9e3779b97f4a7c15, memory_order_relaxed);

    // The number is read before any interval, so a later session's cannot pass for this one's.
    this_thread.session = session_number();
    this_thread.max_depth =
        (uint16_t)atomic_load_explicit(&membership.max_depth, memory_order_relaxed);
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
    this_thread.negated_epoch = is_answered() ? 0 - epoch : NO_EPOCH;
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
    struct guard guard;

    if (!is_initialised() || !session_lock(&guard, 0))
        return;
    if (session_number())
        session_poll();
    session_unlock(&guard);
}

bool session_look_at_heap(uint32_t heap, uint32_t *number, uint64_t *interval)
{
    struct guard guard;

    if (!is_initialised() || !session_lock(&guard, 0))
        return false;
    *number = heaps[heap].session;
    *interval = heaps_interval(heap);
    session_unlock(&guard);
    return true;
}

static bool is_profiling(uint32_t heap)
{
    return session_number() && (!heap || heaps_interval(heap));
}

bool session_send(uint32_t heap, const struct record_header *record)
{
    struct guard guard;

    session_refresh_if_stale();
    if (!is_profiling(heap))
        return false;
    if (!session_lock(&guard, 0)) {
        channel_count_lost_message();
        return false;
    }

    // Another session may have taken that one's place while this thread waited.
    bool is_wanted = is_profiling(heap);
    bool is_sent = is_wanted && session_send_context() && shards_mark_time() &&
                   channel_send(&session.channel, record);
    if (is_wanted && !is_sent)
        channel_count_lost_message();
    session_unlock(&guard);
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
    struct guard guard;

    // Without the lock the heap is not profiled until the next fork, but the program goes on.
    catch_up();
    if (!is_initialised() || !session_lock(&guard, 0))
        return;

    if (!heaps[heap].is_listed) {
        session_list_heap(heap);
        presence_announce_change();
    }
    if (session_number())
        session_announce_heaps();
    session_unlock(&guard);
}

void session_note_sandbox(void)
{
    if (!is_initialised())
        return;
    note_if_sandboxed();
    if (session_number())
        atomic_store_explicit(&channel_status()->forbidden_calls, system_forbidden_calls(),
                              memory_order_relaxed);
}

// A process that is invited, and forks before it allocates, must not leave its child out.
void session_before_fork(void)
{
    if (is_initialised())
        catch_up();
    if (session_number())
        channel_status()->forks++;
}

void session_after_fork(void)
{
    // For kernels and emulators that ignore MADV_WIPEONFORK.
    memset(&membership, 0, sizeof membership);
    system_after_fork();
    this_thread.name_time = 0;
    session.is_fork_counted = true;
    if (!this_thread.is_locking) {
        catch_up();
        return;
    }

    // A signal handler has forked, and may return into the middle of a record. That record goes
    // nowhere, and the thread's next report starts afresh.
    shards_drop_foreign();
    if (session.channel.ring.status)
        channel_disown(&session.channel);
    this_thread.negated_epoch = NO_EPOCH;
}

void session_start_up(uint32_t hello_flags)
{
    system_call(SYS_madvise, &membership, sizeof membership, MADV_WIPEONFORK);
    presence_configure(environ);
    session_timeout = presence_timeout();
    process_flags = hello_flags;

    atomic_store_explicit(&is_started, true, memory_order_release);
    catch_up();
}
