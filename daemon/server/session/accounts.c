// When a session takes accounts of its processes' resident memory, and how much time they may take.
#include "daemon/intake/inherit.h"
#include "daemon/server/session/internal.h"

// After an account, the inspector rests for so many times as long: little at first, so that a short
// run's highest point is caught, and then enough to stay within 2% of a core.
enum { EARLY_REST = 7, LATER_REST = 50 };
static const uint64_t EARLY_BUDGET = SECOND;

// A new height is worth an account from this size, and when it is this much above the last.
enum { LEAST_HEIGHT = 16 << 20, HEIGHT_STEP = 20 /* 1/20 */, CHANGE_STEP = 100 };

static const uint64_t LOOK_PERIOD = 20 * MILLISECOND;
static const uint64_t SHORTEST_PERIOD = SECOND, LONGEST_PERIOD = 10 * SECOND;
static const uint64_t STEADY_PERIOD = 60 * SECOND; // for a process whose RSS stays as it is

// The client gives up a little later.
static const uint64_t LONGEST_HOLD = 2 * SECOND;

static void want(struct session *session, struct client *client)
{
    struct account_schedule *schedule = &client->accounts;

    schedule->is_wanted = true;
    schedule->time = session_time(session);
    schedule->rss = schedule->seen_rss;
    schedule->position = intake_figures(client->intake).position;
    if (schedule->rss > schedule->highest_rss)
        schedule->highest_rss = schedule->rss;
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
    if (is_demanded || has_budget(session) || may_take_early(session))
        array_for_each (client, &session->clients)
            want(session, *client);
}

// Snapshots read the RSS of the processes that are quiet.
static void look_at_rss(struct client *client)
{
    uint64_t position = intake_figures(client->intake).position;

    if (position != client->accounts.seen_position)
        client->accounts.seen_rss = process_rss(client->pid, NULL);
    client->accounts.seen_position = position;
}

static uint64_t rise_of(const struct account_schedule *schedule)
{
    bool is_new_height =
        schedule->seen_rss >= LEAST_HEIGHT &&
        schedule->seen_rss > schedule->highest_rss + schedule->highest_rss / HEIGHT_STEP;
    return is_new_height ? schedule->seen_rss - schedule->highest_rss : 0;
}

static bool is_stale(const struct client *client, uint64_t time)
{
    const struct account_schedule *schedule = &client->accounts;
    uint64_t change = (uint64_t)llabs((long long)(schedule->seen_rss - schedule->rss));
    uint64_t age = time - schedule->time;

    if (change > schedule->rss / CHANGE_STEP)
        return age >= clamp((time - client->options.time) / 8, SHORTEST_PERIOD, LONGEST_PERIOD);
    return age >= STEADY_PERIOD && schedule->position != schedule->seen_position;
}

static struct client *find_most_due(struct session *session, uint64_t time)
{
    struct client *highest = NULL;
    struct client *stalest = NULL;

    array_for_each (each, &session->clients) {
        struct client *client = *each;
        if (client->has_called_exec || intake_claim(client->intake))
            continue;
        look_at_rss(client);
        if (rise_of(&client->accounts) > (highest ? rise_of(&highest->accounts) : 0))
            highest = client;
        if (is_stale(client, time) && (!stalest || client->accounts.time < stalest->accounts.time))
            stalest = client;
    }
    return highest ? highest : stalest;
}

static void let_exit(struct client *client)
{
    client->accounts.is_exiting = false;
    client->ring.status->exit_state = EXIT_UNWATCHED;
}

// Returns whether it has asked for an account.
static bool tend_exit(struct session *session)
{
    struct client *client =
        session->options.command ? session_find_client(session, session->options.command) : NULL;

    if (!client || client->accounts.is_exiting || client->ring.status->exit_state != EXIT_WAITING)
        return false;
    session_read_client(session, client, true);
    client->accounts.seen_rss = process_rss(client->pid, NULL);

    struct account_schedule *schedule = &client->accounts;
    if (schedule->rss &&
        (double)schedule->cost * (double)schedule->seen_rss / (double)schedule->rss >
            (double)LONGEST_HOLD) {
        let_exit(client);
        return false;
    }
    schedule->is_exiting = true;
    want(session, client);
    return true;
}

void session_take_due_account(struct session *session, uint64_t time)
{
    struct client *client = NULL;

    if (!tend_exit(session)) {
        if (time < session->accounts.next_look || !has_budget(session))
            return;
        session->accounts.next_look = time + LOOK_PERIOD + session->clients.count * GAP_PER_CLIENT;
        if (!(client = find_most_due(session, time)))
            return;
        want(session, client);
    }
    session_submit(session, JOB_UPDATE, NULL);
}

void session_on_inspected(void *context, struct job *job)
{
    struct session *session = context;
    unsigned count = 0;

    array_for_each (update, &job->updates) {
        struct client *client = update->account_request
                                    ? session_find_client(session, update->account_request->pid)
                                    : NULL;
        count += update->account_request != NULL;
        if (!client || client->translator != update->translator)
            continue;
        if (update->account)
            client->accounts.cost = update->account_request->cost;
        if (client->accounts.is_exiting && job->time >= client->accounts.time)
            let_exit(client);
    }
    if (count == 0)
        return;

    uint64_t now = session_time(session);
    uint64_t rest =
        job->inspection_time * (session->accounts.spent < EARLY_BUDGET ? EARLY_REST : LATER_REST);
    session->accounts.under_way -= count;
    session->accounts.spent += job->inspection_time;
    session->accounts.next_time =
        (session->accounts.next_time > now ? session->accounts.next_time : now) + rest;
}
