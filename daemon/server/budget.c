// Keeps the daemon within its memory budget. Near the limit, the session that holds the most is
// sampled more coarsely, which slows the arrival of new stacks and live samples. At the limit it is
// ended. Its profile says which happened.
#include <unistd.h>

#include "daemon/server/internal.h"

enum { WIDENING_STEP = 2 };

// Rings are left out: they are as much the clients' as ours, and do not grow.
static uint64_t memory_in_use(void)
{
    uint64_t shared;
    uint64_t resident = process_rss(getpid(), &shared);
    return resident - shared;
}

// NULL while a session is ending, since that is about to give memory back, unless it is stuck.
static struct session *find_largest(const struct server *server)
{
    struct session *largest = NULL;
    uint64_t most = 0;

    array_for_each (session, &server->sessions) {
        if ((*session)->state == SESSION_ENDING && units_now() - (*session)->end_time < 10 * SECOND)
            return NULL;
        uint64_t memory = session_figures(*session).memory;
        if ((*session)->state == SESSION_RUNNING && memory > most) {
            most = memory;
            largest = *session;
        }
    }
    return largest;
}

bool budget_enforce(struct server *server)
{
    uint64_t budget = server->options.max_memory;
    uint64_t threshold = budget / 8 * 5;
    uint64_t used = memory_in_use();
    struct error text;

    if (used < threshold)
        server->coarsened_at = 0;
    struct session *session = used < threshold ? NULL : find_largest(server);
    if (!session)
        return false;

    struct units_text limit = units_bytes((double)budget);
    if (used >= budget) {
        error_set(&text, 0, "the daemon reached its memory budget of %s (heaptapd --max-memory)",
                  limit.text);
        session_abort(session, text.text);
        return true;
    }

    if (used >= server->coarsened_at + budget / 16 && session->least_widening < MAX_WIDENING) {
        server->coarsened_at = used;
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
