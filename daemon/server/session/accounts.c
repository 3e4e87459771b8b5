// When a session takes accounts of its processes' resident memory, and how much time they may take.
//
// A walk of gibibytes of glibc's small blocks takes seconds, and the rest after it takes minutes. A
// new height or an exit that cannot wait for one gets a hurried account, which has no such walk.
#include <sys/param.h>

#include "daemon/intake/inherit.h"
#include "daemon/process/usage.h"
#include "daemon/server/session/internal.h"

// After an account, the inspector rests for so many times as long: little at first, so that a short
// run's highest point is caught, and then enough to stay within 2% of a core.
enum { EARLY_REST = 7, LATER_REST = 50, HURRIED_REST = 100 };
static const uint64_t EARLY_BUDGET = SECOND;

// A new height is worth an account from this size, and when it is this much above the last.
enum { LEAST_HEIGHT = 16 << 20, HEIGHT_STEP = 20 /* 1/20 */, CHANGE_STEP = 100 };

// The same for a hurried one, if no other could be taken for this long.
enum { LEAST_HURRIED = 256 << 20, HURRIED_STEP = 5 };
static const uint64_t LONG_REST = 10 * SECOND;

static const uint64_t LOOK_PERIOD = 20 * MILLISECOND;
static const uint64_t SHORTEST_PERIOD = SECOND, LONGEST_PERIOD = 10 * SECOND;
static const uint64_t STEADY_PERIOD = 60 * SECOND; // for a process whose RSS stays as it is

// The client gives up a little later.
static const uint64_t LONGEST_HOLD = 2 * SECOND;

static void want(struct session *session, struct client *client)
{
    struct account_schedule *schedule = &client->accounts;

    schedule->is_wanted = true;
    schedule->is_hurried = false;
    schedule->time = session_time(session);
    schedule->rss = schedule->latest_rss = schedule->seen_rss;
    schedule->position = intake_figures(client->intake).position;
    schedule->highest_rss = MAX(schedule->highest_rss, schedule->rss);
}

static void want_hurried(struct account_schedule *schedule)
{
    schedule->is_wanted = schedule->is_hurried = true;
    schedule->latest_rss = schedule->seen_rss;
    schedule->highest_hurried_rss = MAX(schedule->highest_hurried_rss, schedule->seen_rss);
}

// An account takes up to twice as much memory as the intakes, until its samples are thinned.
static bool has_room(const struct session *session)
{
    enum { MOST_MEMORY = 24 << 20 };

    return session->room_for_work >= MOST_MEMORY ||
           session->room_for_work >= 2 * session_figures(session).memory;
}

static bool has_budget(const struct session *session)
{
    return !session->accounts.under_way && session_time(session) >= session->accounts.next_time;
}

// Their cost is known only once they have been taken. And one that waited behind many would show
// a later moment than its snapshot's.
static bool may_take_early(const struct session *session)
{
    return session->accounts.spent < EARLY_BUDGET / 2 &&
           session->accounts.under_way <= session->clients.count;
}

void session_want_accounts(struct session *session, bool is_demanded)
{
    if (is_demanded || (has_room(session) && (has_budget(session) || may_take_early(session))))
        array_for_each (client, &session->clients)
            want(session, *client);
}

// Snapshots read the RSS of the processes that are quiet.
static void look_at_rss(struct client *client)
{
    if (client->sleep.is_updated)
        return;

    uint64_t position = intake_figures(client->intake).position;
    if (position != client->accounts.seen_position)
        client->accounts.seen_rss = usage_rss(client->pid);
    client->accounts.seen_position = position;
}

static uint64_t rise_of(const struct account_schedule *schedule)
{
    bool is_new_height =
        schedule->seen_rss >= LEAST_HEIGHT &&
        schedule->seen_rss > schedule->highest_rss + schedule->highest_rss / HEIGHT_STEP;
    return is_new_height ? schedule->seen_rss - schedule->highest_rss : 0;
}

static uint64_t change_since(const struct account_schedule *schedule, uint64_t rss)
{
    return MAX(schedule->seen_rss, rss) - MIN(schedule->seen_rss, rss);
}

static bool is_stale(const struct client *client, uint64_t time)
{
    const struct account_schedule *schedule = &client->accounts;
    uint64_t age = time - MIN(schedule->time, time);

    if (change_since(schedule, schedule->rss) > schedule->rss / CHANGE_STEP)
        return age >= clamp((time - client->options.time) / 8, SHORTEST_PERIOD, LONGEST_PERIOD);
    return age >= STEADY_PERIOD && schedule->position != schedule->seen_position;
}

static bool is_settled(const struct client *client)
{
    return client->sleep.is_asleep || (!client->has_called_exec && !intake_claim(client->intake));
}

// This and the next two return whether they have asked for an account.
static bool want_most_due(struct session *session, uint64_t time)
{
    struct client *highest = NULL;
    struct client *stalest = NULL;

    array_for_each (each, &session->clients) {
        struct client *client = *each;
        if (!is_settled(client))
            continue;
        look_at_rss(client);
        if (rise_of(&client->accounts) > (highest ? rise_of(&highest->accounts) : 0))
            highest = client;
        if (is_stale(client, time) && (!stalest || client->accounts.time < stalest->accounts.time))
            stalest = client;
    }
    if (highest || stalest)
        want(session, highest ? highest : stalest);
    return highest || stalest;
}

static bool want_far_higher(struct session *session)
{
    array_for_each (client, &session->clients) {
        struct account_schedule *schedule = &(*client)->accounts;
        if (!schedule->can_hurry || !is_settled(*client))
            continue;

        uint64_t highest = MAX(schedule->highest_rss, schedule->highest_hurried_rss);
        look_at_rss(*client);
        if (schedule->seen_rss > MAX(highest + highest / HURRIED_STEP, LEAST_HURRIED)) {
            want_hurried(schedule);
            return true;
        }
    }
    return false;
}

static void let_exit(struct client *client)
{
    client->accounts.exit_time = 0;
    client->ring.status->exit_state = EXIT_UNWATCHED;
}

static bool tend_exit(struct session *session)
{
    struct client *client =
        session->options.command ? session_find_client(session, session->options.command) : NULL;

    if (!client || client->accounts.exit_time || client->ring.status->exit_state != EXIT_WAITING)
        return false;
    session_read_client(session, client, true);

    struct account_schedule *schedule = &client->accounts;
    schedule->seen_rss = usage_rss(client->pid);
    schedule->exit_time = session_time(session);
    bool is_possible = has_room(session);
    if (is_possible && schedule->cost_per_byte * (double)schedule->seen_rss <= (double)LONGEST_HOLD)
        want(session, client);
    else if (is_possible && schedule->can_hurry &&
             change_since(schedule, schedule->latest_rss) > schedule->latest_rss / HEIGHT_STEP)
        want_hurried(schedule);
    else
        let_exit(client);
    return schedule->exit_time;
}

static bool look_for_due(struct session *session, uint64_t time)
{
    bool may_hurry = !session->accounts.under_way &&
                     session->accounts.next_time > time + LONG_REST &&
                     time >= session->accounts.next_hurried_time;

    if (time < session->accounts.next_look || !(may_hurry || has_budget(session)) ||
        !has_room(session))
        return false;
    session->accounts.next_look = time + LOOK_PERIOD + session->clients.count * GAP_PER_CLIENT;
    return may_hurry ? want_far_higher(session) : want_most_due(session, time);
}

void session_take_due_account(struct session *session, uint64_t time)
{
    if (tend_exit(session) || look_for_due(session, time))
        session_submit(session, JOB_UPDATE, NULL);
}

static void learn_from(struct session *session, const struct update *update, uint64_t time)
{
    const struct account_request *request = update->account_request;
    struct client *client = session_find_client(session, request->pid);

    if (request->is_hurried)
        session->accounts.next_hurried_time = session_time(session) + request->cost * HURRIED_REST;
    if (!client || client->translator != update->translator)
        return;

    struct account_schedule *schedule = &client->accounts;
    if (update->account && !request->is_hurried) {
        const struct account_figures *figures = &update->account->figures;
        schedule->cost_per_byte =
            (double)request->cost / (double)MAX(account_total(figures), LEAST_HEIGHT);
        schedule->can_hurry = figures->allocator == ALLOCATOR_GLIBC && figures->interval;
    }
    if (schedule->exit_time && time >= schedule->exit_time)
        let_exit(client);
}

void session_on_inspected(void *context, struct job *job)
{
    struct session *session = context;
    unsigned count = 0;

    array_for_each (update, &job->updates) {
        if (update->account_request)
            learn_from(session, update, job->time);
        count += update->account_request != NULL;
    }
    if (count == 0)
        return;

    uint64_t rest =
        job->inspection_time * (session->accounts.spent < EARLY_BUDGET ? EARLY_REST : LATER_REST);
    session->accounts.under_way -= count;
    session->accounts.spent += job->inspection_time;
    session->accounts.next_time = MAX(session->accounts.next_time, session_time(session)) + rest;
}
