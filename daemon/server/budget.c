#include "daemon/server/budget.h"

#include <malloc.h>
#include <unistd.h>

#include "daemon/process/memory_limits.h"
#include "daemon/process/usage.h"
#include "daemon/server/internal.h"

enum { WIDENING_STEP = 2 };

static const struct timeval TIME_TO_NOTICE = {0, 110000};

// Rings are left out: they are as much the clients' as ours, and do not grow.
static uint64_t memory_in_use(void)
{
    return usage_read(getpid()).anonymous;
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

    array_for_each (each, &server->sessions)
        (*each)->room_for_heirs = used < threshold ? threshold - used : 0;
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

// Our own limits count room that an array has yet to fill, and the report needs memory too.
struct launch_budget budget_for_launch(uint64_t limit)
{
    uint64_t own = memory_limits_own();
    bool is_default = limit == 0;

    if (is_default)
        limit = clamp(clamp(own / 3, 0, memory_limits_shared().total / 4), 0, DEFAULT_MAX_MEMORY);

    // Otherwise malloc keeps what large passing arrays took, such as a search's lists.
    mallopt(M_MMAP_THRESHOLD, 1 << 20);

    // A second arena would reserve 64 MiB of address space at a time.
    if (own != UINT64_MAX)
        mallopt(M_ARENA_MAX, 1);
    return (struct launch_budget){limit, is_default, limit};
}

// Coarsening comes too late for the samples in a ring, and as new stacks they take about eight
// times the room.
void budget_fit_rings(const struct launch_budget *budget, struct session *session)
{
    uint32_t *size = &session->config.ring_size;

    session->room_for_heirs = session->room_for_work = budget->limit / 2;
    while (*size > SMALL_RING / 8 && *size > budget->limit / 128)
        *size /= 2;
}

// What the command has taken is not ours to have. A command that runs out of memory by itself is
// one to record to its end, so a shortage only ever coarsens.
static void allow_for_shortage(struct launch_budget *budget, uint64_t used, bool is_coarsened)
{
    enum { MEASURING_STEP = 1 << 20 };

    bool may_have_passed = is_coarsened && units_now() >= budget->measuring_time + CHECK_PERIOD;
    if (!budget->is_default || (used < budget->measured_at + MEASURING_STEP && !may_have_passed))
        return;
    budget->measured_at = used;
    budget->measuring_time = units_now();
    budget->present = clamp(used + memory_limits_shared().available / 2, 0, budget->limit);
}

// Stacks take most of their room only when the archive gets to them, and it may be far behind.
// Stacks that share callers take less than this, and then the widening is taken back.
static uint64_t memory_to_come(const struct session *session)
{
    enum { MEMORY_PER_NODE = 20 };
    uint64_t frames = archive_waiting_frames(session->archive);

    array_for_each (client, &session->clients)
        frames += intake_update((*client)->intake)->stacks.count;
    return frames * MEMORY_PER_NODE;
}

// One step at half of the limit, and another for each sixteenth more. The rest is a margin for the
// profile's tables, which grow by doubling.
static uint32_t widening_for(uint64_t used, uint64_t limit)
{
    if (used < limit / 2)
        return 0;
    uint64_t steps = 1 + (used - limit / 2) / (limit / 16 + 1);
    return (uint32_t)clamp(steps * WIDENING_STEP, 0, MAX_WIDENING);
}

void budget_enforce_launch(struct launch_budget *budget, struct session *session)
{
    struct units_text limit = units_bytes((double)budget->limit);
    uint64_t used = memory_in_use();
    struct error text;

    if (used >= budget->limit) {
        error_set(&text, 0, "heaptap reached its memory budget of %s (record --max-memory)",
                  limit.text);
        session_abort(session, text.text);
        return;
    }

    allow_for_shortage(budget, used, session->least_widening > 0);
    used += memory_to_come(session);
    session->room_for_heirs = used < budget->present / 2 ? budget->present / 2 - used : 0;
    session->room_for_work = used < budget->limit / 8 * 7 ? budget->limit / 8 * 7 - used : 0;
    uint32_t widening = widening_for(used, budget->present);
    bool is_wider = widening > session->least_widening;
    if (widening != session->least_widening)
        session_coarsen(session, widening);
    if (!is_wider)
        return;

    // A client looks at its widening ten times a second. Until then, a full ring holds it back.
    evtimer_add(session->timer, &TIME_TO_NOTICE);
    if (widening_for(used, budget->limit) > 0)
        error_set(&text, 0,
                  "sampling was coarsened to keep heaptap within its memory budget of %s "
                  "(record --max-memory)",
                  limit.text);
    else
        error_set(
            &text, 0,
            "sampling was coarsened because the machine or the cgroup had little memory left");
    session_note(session, false, text.text);
}
