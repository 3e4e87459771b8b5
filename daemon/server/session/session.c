// A session's start, its timer, the requests made of it, and its end.
#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/session/internal.h"

// Well within the time for which a client waits for a heartbeat.
static const uint64_t LONGEST_SLEEPERS_GAP = 2 * SECOND;

static void check_clients(struct session *session, uint64_t time)
{
    uint64_t gap = clamp(session->clients.count * 8 * GAP_PER_CLIENT, 0, LONGEST_SLEEPERS_GAP);

    array_for_each (each, &session->clients) {
        struct client *client = *each;
        if (time < client->sleep.next_check)
            continue;
        client_check_state(client, time);
        if (client->sleep.is_asleep)
            client->sleep.next_check = time + gap;
    }
}

static void on_timer(evutil_socket_t fd, short events, void *argument)
{
    struct session *session = argument;
    uint64_t most_bytes = session_read_clients(session, false);
    uint64_t time = session_time(session);

    (void)fd, (void)events;
    if (session->duration && time >= session->duration) {
        session_stop(session, "its time was up");
        return;
    }
    if (time >= session->next_check) {
        session->next_check = time + CHECK_PERIOD + session->clients.count * GAP_PER_CLIENT;
        session_tend_rings(session);
        session_tend_estates(session, time);
        check_clients(session, time);
        if (!session->options.is_launch && session_has_outlived_targets(session)) {
            session_stop(session, "its processes ended");
            return;
        }
    }
    session_take_due_account(session, time);
    session_take_due_snapshot(session, time);
    session_schedule_read(session, most_bytes);
}

static void on_job_done(void *context, struct job *job)
{
    struct session *session = context;

    if (job->kind == JOB_FINISH) {
        session->state = SESSION_ENDED;
        session->recording = descriptor_take(&job->result);
        session->status = job->status;
        session->error = job->error;
        archive_destroy(session->archive);
        session->archive = NULL;
    } else if (job->is_over_size_limit && session->state == SESSION_RUNNING) {
        session_abort(session, job->error.text);
    }
    if (job->on_result)
        job->on_result(job->waiter, job);
    else
        session->options.on_done(session->options.context, session, job);
}

static int start_archive(struct session *session, const Control__Settings *settings, int *folder,
                         struct error *error)
{
    struct archive_options options = {
        .rights = &session->owner,
        .symbols = {(const char *const *)settings->debug_folders, settings->n_debug_folders},
        .is_launch = session->options.is_launch,
        .is_pushed = session->options.is_pushed,
        .on_done = on_job_done,
        .on_inspected = session_on_inspected,
        .context = session,
    };

    if (settings->file_name[0]) {
        if (*folder < 0 || strchr(settings->file_name, '/'))
            return error_set(error, EINVAL, "the recording needs a folder, and a name in it");
        options.file = recording_file_create(descriptor_take(folder), settings->file_name,
                                             settings->file_label, settings->max_file_size);
    }
    session->archive = archive_create(session->options.base, &options);
    if (session->archive)
        return 0;
    if (errno == EMFILE)
        return error_set(error, EMFILE, "cannot start a session: %m; raise 'ulimit -n'");
    return error_set(error, errno,
                     "cannot start a thread: %m; raise the limit on processes ('ulimit -u') or on "
                     "memory ('ulimit -v' and -d)");
}

int session_create(struct session **created, const struct session_options *options,
                   const Control__Settings *settings, const struct rights *owner, int *folder,
                   struct error *error)
{
    struct session *session = memory_zeroed(1, sizeof *session);

    *session = (struct session){
        .owner = rights_copy(owner),
        .file_label = memory_format("%.512s", settings->file_label),
        .start_time = units_now(),
        .recording = -1,
        .room_for_heirs = UINT64_MAX,
        .room_for_work = UINT64_MAX,
        .options = *options,
        .timer = evtimer_new(options->base, on_timer, session),
        .keeps_arguments = settings->keeps_arguments,
        .scans_at_exit = options->is_launch && settings->scans_at_exit,
        .duration = settings->duration,
        .snapshot_period = settings->snapshot_period,
        .next_period = settings->snapshot_period,
        .snapshot_above = settings->snapshot_above,
    };
    session->pushed_until = options->is_pushed ? session->start_time : UINT64_MAX;

    int result = session_configure(session, settings, error);
    if (result == 0)
        result = start_archive(session, settings, folder, error);
    if (result < 0) {
        session_destroy(session);
        return result;
    }

    session->pending = job_create();
    session_submit(session, JOB_SNAPSHOT, NULL);
    session_schedule_read(session, 0);
    *created = session;
    return 0;
}

void session_destroy(struct session *session)
{
    event_free(session->timer);
    descriptor_close(session->recording);
    targets_free(&session->targets);
    rights_free(&session->owner);
    array_free(&session->clients);
    array_free(&session->estates);
    array_free(&session->invitees);
    array_free(&session->waiters);
    free(session->file_label);
    free(session->ended_because);
    free(session);
}

void session_request(struct session *session, enum job_kind kind, const char *name,
                     job_callback *on_result, void *waiter)
{
    char *snapshot_name = NULL;

    if (kind == JOB_DUMP)
        snapshot_name =
            name[0] ? memory_copy_text(name) : memory_format("dump-%u", ++session->dumps);
    session_read_clients(session, true);
    if (kind == JOB_DUMP)
        session_want_accounts(session, true);
    session->pending->on_result = on_result;
    session->pending->waiter = waiter;
    session_submit(session, kind, snapshot_name);
}

void session_mark_pushed(struct session *session, uint64_t time)
{
    session->pushed_until = time;
}

void session_forget(struct session *session, uint64_t time, uint64_t memory)
{
    session->past_memory -= memory;
    session->pending->forget_before = time - session->start_time;
    session_submit(session, JOB_SNAPSHOT, NULL);
}

void session_stop(struct session *session, const char *reason)
{
    if (session->state != SESSION_RUNNING)
        return;

    session->state = SESSION_ENDING;
    session->ended_because = memory_copy_text(reason);
    evtimer_del(session->timer);
    session_note_invitees(session);
    array_for_each (client, &session->clients)
        resident_measure_share(&(*client)->resident, (*client)->pid, session->clients.count);
    session_note_missing(session);
    if (!session->options.is_launch)
        session_want_accounts(session, true);
    while (session->clients.count > 0) {
        struct client *client = session->clients.items[session->clients.count - 1];
        client->has_exited |= !process_is_alive(client->pid, client->start);
        client_notice_exec(client);
        session_release(session, client);
    }
    session_tend_estates(session, 0);
    if (session->processes_seen == 0 && !session->has_losses && !session->options.is_launch)
        session_note(session, false,
                     session->targets.pids.count
                         ? "no process joined the session: a process joins at its next allocation"
                         : "no process joined the session: a process joins at its next allocation, "
                           "and must have loaded libheaptap; 'heaptap ps' lists those that have");
    session->end_time = units_now();
    session_submit(session, JOB_FINISH, NULL);
}

void session_abort(struct session *session, const char *reason)
{
    struct error note;

    error_set(&note, 0, "the session ended early because %s", reason);
    session_note(session, true, note.text);
    session->was_aborted = true;
    session_stop(session, reason);
}

struct session_status session_status(const struct session *session)
{
    return (struct session_status){
        .id = session->config.session_id,
        .state = session->state,
        .was_aborted = session->was_aborted,
        .start_time = session->start_time,
        .end_time = session->end_time,
        .pushed_until = session->pushed_until,
        .past_processes = session->processes_seen - session->clients.count,
        .past_memory = session->past_memory,
    };
}
