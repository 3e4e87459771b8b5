// When a forked child gets its parent's blocks, and how a parent that has gone is kept for it.
//
// Most children go on to exec, and copying the blocks for them would be wasted. So a child's stream
// is left unread for a moment, until it is clear that it is staying.
#include "daemon/intake/inherit.h"
#include "daemon/server/session/exec_watch.h"
#include "daemon/server/session/internal.h"

enum { MOST_UNREAD = 128 << 10 };

// A copy holds up the loop for some tens of nanoseconds a block. Only a few large ones are made for
// children that have exited already.
enum { MOST_BLOCKS_FOR_A_PASSING_CHILD = 1 << 17, MOST_PASSING_HEIRS = 8 };

static const uint64_t GRACE = 50 * MILLISECOND;

static struct client *find_parent(const struct session *session, const struct client *heir)
{
    uint64_t seed = intake_claim(heir->intake)->parent;

    // A parent is older, so no chain of them is a circle.
    array_for_each (client, &session->clients)
        if ((*client)->seed == seed && (*client)->figures.start_time < heir->figures.start_time)
            return *client;
    return NULL;
}

static struct estate find_estate(const struct session *session, uint64_t seed)
{
    array_for_each (estate, &session->estates)
        if (estate->seed == seed)
            return *estate;
    return (struct estate){0};
}

// A socket that is left unread would wake the loop without end.
bool session_heir_may_wait(const struct session *session, const struct client *heir)
{
    const struct client *parent = find_parent(session, heir);

    return !(parent && intake_has_long_log(parent->intake)) && heir->ring.size &&
           merge_unread(&heir->merge, &heir->ring) < MOST_UNREAD &&
           session_time(session) - heir->figures.start_time < GRACE && !heir->has_exited;
}

static void inherit(struct session *session, struct client *heir, struct client *parent,
                    const struct estate *estate)
{
    struct update *update = intake_update(heir->intake);
    bool has_parent = intake_claim(heir->intake)->parent;

    // The archive must have the parent's sites before it meets the heir's copies.
    if (parent && intake_update(parent->intake)->sites.count > 0)
        client_take_update(parent, array_push(&session->pending->updates));

    bool is_known = intake_inherit_from(heir->intake, estate->intake);
    heir->figures.joined_late = !is_known || estate->figures.joined_late;
    if (is_known)
        heir->figures.family = estate->figures.family;
    update->parent = estate->translator;
    if (!is_known && has_parent)
        update_add_note(update, false, "the blocks that it inherited are not known");

    // And those copies before the parent's translator goes.
    if (update->sites.count > 0)
        client_take_update(heir, array_push(&session->pending->updates));
}

static struct estate estate_of(const struct client *client)
{
    return (struct estate){client->seed, client->intake, client->translator, client->figures};
}

// The new program may not say hello, and an exec that was announced may yet fail.
static bool is_replaced(struct client *client)
{
    exec_watch_read(client->exec_watch, client);
    client_notice_exec(client);
    return client->figures.ending == PROCESS_REPLACED || client->has_called_exec ||
           (client->has_exited && client->announced_exec);
}

// Returns why the heir is not to have its parent's blocks, or NULL.
static const char *find_objection(struct session *session, struct client *heir,
                                  const struct intake *parent)
{
    struct inheritance_size size = parent ? intake_size_up(parent) : (struct inheritance_size){0};

    if (size.blocks > MOST_BLOCKS_FOR_A_PASSING_CHILD && heir->has_exited &&
        heir->figures.ending != PROCESS_KILLED && !intake_has_heirs(heir->intake) &&
        session->passing_heirs++ >= MOST_PASSING_HEIRS)
        return "it was one of many children that ended at once, so the blocks that it inherited "
               "are left out";
    if (size.memory > session->room_for_heirs)
        return "the blocks that it inherited are left out, to keep within heaptap's memory budget "
               "(--max-memory)";
    session->room_for_heirs -= size.memory;
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): a parent may be an heir too, and is always older
void session_settle_heir(struct session *session, struct client *heir)
{
    struct client *parent = find_parent(session, heir);

    if (parent && intake_is_before_fork(parent->intake, heir->intake))
        session_read_client(session, parent, true);

    struct estate estate =
        parent ? estate_of(parent) : find_estate(session, intake_claim(heir->intake)->parent);
    if (is_replaced(heir) && !intake_has_heirs(heir->intake)) {
        intake_forgo(heir->intake, estate.intake);
        return;
    }

    const char *objection = find_objection(session, heir, estate.intake);
    if (objection) {
        intake_forgo(heir->intake, estate.intake);
        heir->figures.joined_late = true;
        update_add_note(intake_update(heir->intake), false, "%s", objection);
    } else {
        inherit(session, heir, parent, &estate);
    }
}

// Otherwise the blocks would be nobody's for a moment.
static void settle_heirs_of(struct session *session, struct client *parent)
{
    array_for_each (client, &session->clients) {
        if (!intake_has_heirs(parent->intake))
            return;
        if ((*client)->figures.start_time > parent->figures.start_time &&
            intake_figures((*client)->intake).position == 0)
            session_read_client(session, *client, false);

        const struct record_inherit *claim = intake_claim((*client)->intake);
        if (claim && claim->parent == parent->seed)
            session_read_client(session, *client, true);
    }
}

void session_settle_family(struct session *session, struct client *client)
{
    settle_heirs_of(session, client);

    // Which blocks it alone held at its death depends on what the others had freed by then.
    array_for_each (other, &session->clients)
        if (client->figures.ending == PROCESS_KILLED &&
            (*other)->figures.family == client->figures.family)
            session_read_client(session, *other, false);
}

bool session_keep_estate(struct session *session, struct client *client)
{
    intake_leave(client->intake, client->figures.ending != PROCESS_RUNNING || is_replaced(client));
    if (!intake_has_heirs(client->intake))
        return false;
    intake_hold(client->intake);
    *array_push(&session->estates) = estate_of(client);
    return true;
}

void session_tend_estates(struct session *session, uint64_t time)
{
    array_for_each (client, &session->clients)
        intake_expire_forks((*client)->intake, time);

    for (size_t i = session->estates.count; i-- > 0;) {
        struct estate *estate = &session->estates.items[i];
        intake_expire_forks(estate->intake, time);
        if (session->state == SESSION_RUNNING && intake_has_heirs(estate->intake))
            continue;
        *array_push(&session->pending->updates) =
            (struct update){estate->translator, .is_last = true, .is_empty = true};
        intake_destroy(estate->intake);
        *estate = session->estates.items[--session->estates.count];
    }
}
