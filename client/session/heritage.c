#include "client/session/heritage.h"

#include "client/session/presence.h"
#include "client/session/state.h"

struct heritage heritage_take(void)
{
    static bool has_started;
    struct heritage heritage = {has_started, session.config.session_id};
    struct live_set live = session.live;
    bool was_locked = lock_peek(&session.lock);
    bool is_usable =
        session.is_joined && !session.channel.is_broken && live.filter && !live.table.is_moving;

    has_started = true;
    heritage.record = (struct record_inherit){
        record_header_for(RECORD_INHERIT, sizeof heritage.record), live.table.taken,
        is_usable ? session.config.seed : 0, session.channel.ring.head};

    // Arrays that another thread was moving or closing are left where they are, and cost nothing
    // until the parent changes its own.
    if (is_usable && was_locked)
        live_set_repair(&live);
    else if (!is_usable && !was_locked)
        live_set_close(&live);
    else if (!is_usable)
        live_filter_reject_all();

    // Anyone may take the name of a session's socket once it is free.
    if (channel_is_deserted())
        presence_follow(NULL);

    // After a fork that ran no handlers this is late, but in time if the parent has been quiet.
    if (is_usable && !session.is_fork_counted)
        channel_status()->forks++;
    channel_leave_parent(&session.channel);
    memset(&session, 0, sizeof session);
    if (is_usable)
        session.live = live;
    return heritage;
}

// The parent had yet to send these, and the child will too.
static void count_deferred_frees(void)
{
    const struct block_table *table = &session.live.table;

    for (uint32_t slot = session.live.first_deferred; slot != NO_SLOT;
         slot = table->entries[slot].next)
        channel_status()->losses[block_table_heap(table, slot)].frees++;
}

bool heritage_open_live_set(const struct heritage *heritage)
{
    if (heritage && heritage->is_forked && channel_status()->takes_heirs) {
        struct record_inherit record = heritage->record;
        if (memcmp(&heritage->session_id, &session.config.session_id, sizeof(struct session_id)) !=
            0)
            record.parent = 0;
        if (channel_send(&session.channel, &record.header) && record.parent) {
            count_deferred_frees();
            return true;
        }
    }
    live_set_close(&session.live);
    return live_set_open(&session.live);
}
