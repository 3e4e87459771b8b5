#include "daemon/server/budget.h"

#include <unistd.h>

#include "daemon/server/session/internal.h"

enum { WIDENING_STEP = 2 };

// Rings are left out: they are as much the clients' as ours, and do not grow.
static uint64_t memory_in_use(void)
{
    uint64_t shared;
    uint64_t resident = process_rss(getpid(), &shared);
    return resident - shared;
}

// NULL while a session is ending, since that is about to give memory back, unless it is stuck.
static struct session *find_largest(struct session *const *sessions, size_t count)
{
    struct session *largest = NULL;
    uint64_t most = 0;

    for (size_t i = 0; i < count; i++) {
        if (sessions[i]->state == SESSION_ENDING &&
            units_now() - sessions[i]->end_time < 10 * SECOND)
            return NULL;
        uint64_t memory = session_figures(sessions[i]).memory;
        if (sessions[i]->state == SESSION_RUNNING && memory > most) {
            most = memory;
            largest = sessions[i];
        }
    }
    return largest;
}

bool budget_enforce(struct budget *budget, struct session *const *sessions, size_t count)
{
    uint64_t threshold = budget->limit / 8 * 5;
    uint64_t used = memory_in_use();
    struct error text;

    if (used < threshold)
        budget->coarsened_at = 0;
    struct session *session = used < threshold ? NULL : find_largest(sessions, count);
    if (!session)
        return false;

    struct units_text limit = units_bytes((double)budget->limit);
    if (used >= budget->limit) {
        error_set(&text, 0, "the daemon reached its memory budget of %s (heaptapd --max-memory)",
                  limit.text);
        session_abort(session, text.text);
        return true;
    }

    if (used >= budget->coarsened_at + budget->limit / 16 &&
        session->least_widening < MAX_WIDENING) {
        budget->coarsened_at = used;
        session_coarsen(session, session->least_widening + WIDENING_STEP);
        error_set(&text, 0,
                  "sampling was coarsened to keep the daemon within its memory budget of %s "
                  "(heaptapd --max-memory)",
                  limit.text);
        session_note(session, false, text.text);
        error_print("%s: %s", session->config.session_id.name, text.text);
    }
    return false;
}
