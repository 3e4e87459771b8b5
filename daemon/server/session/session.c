#include "daemon/server/session/session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/server/session/config.h"

enum {
    SNAPSHOTS_PER_AGE = 50,
    MANY_SITES = 32768,
    LONGEST_BACKLOG = 256,
};

static const uint64_t SHORTEST_DELAY = MILLISECOND / 4;
static const uint64_t FINE_DELAY = 8 * MILLISECOND;
static const uint64_t COARSE_DELAY = 40 * MILLISECOND;
static const uint64_t SHORTEST_SNAPSHOT_GAP = 20 * MILLISECOND;
static const uint64_t LONGEST_SNAPSHOT_GAP = 2 * SECOND;
static const uint64_t CHECK_PERIOD = 250 * MILLISECOND;

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    if (value < least)
        return least;
    return value > most ? most : value;
}

static uint64_t session_time(const struct session *session)
{
    return units_now() - session->start_time;
}

// Takes `name`, which may be NULL.
static void submit(struct session *session, enum job_kind kind, char *name, void *waiter)
{
    struct job *job = session->pending;

    job->kind = kind;
    job->time = session_time(session);
    job->snapshot_name = name;
    job->waiter = waiter;
    job->pushed_until = session->pushed_until - session->start_time;
    array_for_each (client, &session->clients)
        client_take_update(*client, array_push(&job->updates));

    if (kind == JOB_SNAPSHOT)
        session->next_snapshot = job->time + clamp(job->time / SNAPSHOTS_PER_AGE,
                                                   SHORTEST_SNAPSHOT_GAP, LONGEST_SNAPSHOT_GAP);
    session->pending = kind == JOB_FINISH ? NULL : job_create();
    archive_submit(session->archive, job);
}

// "above-1.50GiB": a name that can follow the @ of a file name with no quotes.
static char *alarm_name(uint64_t level)
{
    struct units_text size = units_bytes((double)level);
    const char *unit = strchr(size.text, ' ') + 1;
    return memory_format("above-%g%s", strtod(size.text, NULL), unit);
}

static void answer_alarm(struct session *session, struct intake *intake)
{
    uint64_t level = intake_take_alarm(intake);
    char *name = level ? alarm_name(level) : intake_take_snapshot_name(intake);

    if (archive_backlog(session->archive) < LONGEST_BACKLOG) {
        submit(session, JOB_SNAPSHOT, name, NULL);
        return;
    }
    session_note(session, false,
                 "snapshots were asked for faster than they could be taken, and some were not");
    free(name);
}

// Returns the bytes read.
static uint64_t read_client(struct session *session, struct client *client)
{
    uint64_t total = 0;

    for (;;) {
        client_read(client);
        total += client->bytes_read;
        if (!intake_has_alarm(client->intake))
            return total;
        answer_alarm(session, client->intake);

        // A client that keeps asking must not keep the loop. This is more than its channel holds.
        if (total > 2 * (uint64_t)LARGE_RING)
            return total;
    }
}

void session_release(struct session *session, struct client *client)
{
    read_client(session, client);

    struct intake_figures figures = intake_figures(client->intake);
    enum process_ending ending = client->figures.ending;
    pid_t pid = client->pid;
    session->past_samples += figures.samples;
    session->past_memory += figures.memory / 2; // the profile keeps its part

    size_t index = 0;
    while (session->clients.items[index] != client)
        index++;
    session->clients.items[index] = session->clients.items[--session->clients.count];
    client_close(client, session_time(session), array_push(&session->pending->updates));

    // A command or a server may start thousands, whose names would crowd out the user's own.
    if (ending == PROCESS_RUNNING || session->options.is_launch ||
        session->state != SESSION_RUNNING)
        return;
    if (targets_are_standing(&session->targets) && ending != PROCESS_KILLED)
        session->next_snapshot = 0;
    else
        submit(session, JOB_SNAPSHOT, memory_format("end-%d", pid), NULL);
}

// Returns the most bytes that one client had waiting.
static uint64_t read_all(struct session *session)
{
    uint64_t most = 0;

    for (size_t i = session->clients.count; i-- > 0;) {
        struct client *client = session->clients.items[i];
        uint64_t bytes = read_client(session, client);
        most = bytes > most ? bytes : most;
        if (client->is_finished)
            session_release(session, client);
    }
    return most;
}

static void on_client_event(void *context, struct client *client)
{
    read_client(context, client);
    if (client->is_finished)
        session_release(context, client);
}

// What should not wait for a snapshot. A module's file is open until the archive has it.
static bool has_urgent_updates(const struct session *session)
{
    array_for_each (client, &session->clients)
        if (intake_update((*client)->intake)->modules.count > 0)
            return true;
    return session->pending->updates.count > 0 || session->pending->notes.count > 0;
}

static bool has_many_new_sites(const struct session *session)
{
    array_for_each (client, &session->clients)
        if (intake_update((*client)->intake)->sites.count >= MANY_SITES)
            return true;
    return false;
}

static void take_due_snapshot(struct session *session, uint64_t time)
{
    // While the archive is busy, changes gather in the intakes, where they take no more room. New
    // stacks must be handed over anyway, and a great many at once would hold up the loop.
    if (archive_backlog(session->archive) > 0) {
        if (has_many_new_sites(session))
            submit(session, JOB_UPDATE, NULL, NULL);
        return;
    }

    if (session->snapshot_period && time >= session->next_period) {
        session->next_period = (time / session->snapshot_period + 1) * session->snapshot_period;
        submit(session, JOB_SNAPSHOT, memory_format("every-%u", ++session->periods), NULL);
    } else if (time >= session->next_snapshot &&
               (session->clients.count > 0 || session->pending->updates.count > 0)) {
        submit(session, JOB_SNAPSHOT, NULL, NULL);
    } else if (has_urgent_updates(session)) {
        submit(session, JOB_UPDATE, NULL, NULL);
    }
}

// Aims to find the fullest ring a sixteenth full.
static void schedule(struct session *session, uint64_t most_bytes)
{
    uint64_t aim =
        SMALL_RING / 16 > session->config.ring_size ? SMALL_RING : session->config.ring_size / 16;
    uint64_t delay = most_bytes > aim / 2 ? session->delay * aim / most_bytes : 2 * session->delay;

    session->delay = clamp(delay, SHORTEST_DELAY, session->longest_delay);
    delay = session->clients.count > 0 ? session->delay : CHECK_PERIOD;
    event_add(session->timer, &(struct timeval){0, (suseconds_t)(delay / 1000)});
}

static void on_timer(evutil_socket_t fd, short events, void *argument)
{
    struct session *session = argument;
    uint64_t most_bytes = read_all(session);
    uint64_t time = session_time(session);

    (void)fd, (void)events;
    if (session->duration && time >= session->duration) {
        session_stop(session, "its time was up");
        return;
    }
    if (time >= session->next_check) {
        session->next_check = time + CHECK_PERIOD;
        array_for_each (client, &session->clients)
            client_check_state(*client, time);
        if (!session->options.is_launch && session->clients.count == 0 &&
            targets_are_gone(&session->targets)) {
            session_stop(session, "its processes ended");
            return;
        }
    }
    take_due_snapshot(session, time);
    schedule(session, most_bytes);
}

static void on_job_done(void *context, struct job *job)
{
    struct session *session = context;

    if (job->kind == JOB_FINISH) {
        session->state = SESSION_ENDED;
        session->recording = job->result;
        session->status = job->status;
        session->error = job->error;
        session->profile = archive_take_profile(session->archive);
        session->last_totals = job->totals;
        job->result = job->totals = -1;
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

static int start_archive(struct session *session, const Control__Settings *settings,
                         struct error *error)
{
    struct archive_options options = {
        .rights = &session->owner,
        .symbols = {(const char *const *)settings->debug_folders, settings->n_debug_folders},
        .is_launch = session->options.is_launch,
        .keeps_profile = session->options.is_launch,
        .is_pushed = session->options.is_pushed,
        .on_done = on_job_done,
        .context = session,
    };

    if (settings->file_name[0]) {
        if (session->options.folder < 0 || strchr(settings->file_name, '/'))
            return error_set(error, EINVAL, "the recording needs a folder, and a name in it");
        options.file = recording_file_create(session->options.folder, settings->file_name,
                                             settings->file_label, settings->file_mode,
                                             settings->max_file_size);
        session->options.folder = -1;
    }
    session->archive = archive_create(session->options.base, &options);
    return session->archive ? 0 : error_set(error, EAGAIN, "cannot start a thread: %m");
}

int session_create(struct session **created, const struct session_options *options,
                   struct error *error)
{
    const Control__Settings *settings = options->settings;
    struct session *session = memory_zeroed(1, sizeof *session);

    *session = (struct session){
        .owner = rights_copy(options->owner),
        .file_label = memory_format("%.512s", settings->file_label),
        .start_time = units_now(),
        .last_totals = -1,
        .recording = -1,
        .options = *options,
        .delay = SHORTEST_DELAY,
        .duration = settings->duration,
        .snapshot_period = settings->snapshot_period,
        .next_period = settings->snapshot_period,
        .alarm_level = settings->snapshot_above,
    };
    session->pushed_until = options->is_pushed ? session->start_time : UINT64_MAX;
    session->options.settings = NULL;
    session->options.owner = NULL;

    int result = session_config_prepare(&session->config, settings, error);
    session->config.session_id = options->session_id;
    session->config.may_wait = options->is_launch;
    session->longest_delay = session_config_is_fine(&session->config) ? FINE_DELAY : COARSE_DELAY;
    if (result == 0)
        result = start_archive(session, settings, error);
    if (session->options.folder >= 0)
        close(session->options.folder);
    if (result < 0) {
        session_destroy(session);
        return result;
    }

    session->timer = evtimer_new(options->base, on_timer, session);
    session->pending = job_create();
    submit(session, JOB_SNAPSHOT, NULL, NULL);
    schedule(session, 0);
    *created = session;
    return 0;
}

void session_destroy(struct session *session)
{
    if (session->timer)
        event_free(session->timer);
    if (session->recording >= 0)
        close(session->recording);
    if (session->last_totals >= 0)
        close(session->last_totals);
    profile_destroy(session->profile);
    targets_free(&session->targets);
    rights_free(&session->owner);
    array_free(&session->clients);
    free(session->file_label);
    free(session->ended_because);
    free(session);
}

void session_add_client(struct session *session, struct pending_client *pending)
{
    struct session_config config = session->config;
    struct client_options options = {
        .base = session->options.base,
        .config = &config,
        .owner = &session->owner,
        .time = session_time(session),
        .alarm_level = session->alarm_level,
        .on_event = on_client_event,
        .context = session,
    };

    if (session->omits_arguments)
        pending->process.command[pending->process.first_argument_length] = '\0';
    config.seed = hash_pair(config.seed, session->processes_seen++);
    struct client *client = client_accept(pending, &options);
    if (!client) {
        if (process_is_alive(pending->process.pid, pending->process.start))
            session_note(session, true,
                         "a process could not be taken in: the daemon was too slow for it, or "
                         "lacked descriptors or memory, or ulimit -f is under 128 KiB");
        return;
    }

    client_set_least_widening(client, session->least_widening);
    *array_push(&session->clients) = client;
    if (session->clients.count == 1) {
        session->delay = SHORTEST_DELAY;
        schedule(session, 0);
    }
}

void session_release_replaced(struct session *session, const struct pending_client *pending)
{
    struct client *client = session_find_client(session, pending->process.pid);

    if (!client)
        return;
    read_client(session, client);
    if (client->start != pending->process.start)
        client_set_exit_status(client,
                               process_exit_status(client->pid, client->start, client->watch));
    else if (!client->is_finished)
        client->figures.ending = PROCESS_REPLACED;
    session_release(session, client);
}

struct client *session_find_client(const struct session *session, pid_t pid)
{
    array_for_each (client, &session->clients)
        if ((*client)->pid == pid)
            return *client;
    return NULL;
}

void session_note(struct session *session, bool is_loss, const char *text)
{
    if (!session->pending)
        return;
    array_for_each (note, &session->pending->notes)
        if (strcmp(note->text, text) == 0)
            return;
    *array_push(&session->pending->notes) = (struct update_note){memory_copy_text(text), is_loss};
}

void session_note_mismatch(struct session *session, const struct process *process, uint32_t version)
{
    struct error note;

    error_set(&note, 0, "%s was not profiled: its libheaptap speaks version %u, and heaptap %u",
              process->name, version, STREAM_VERSION);
    session_note(session, true, note.text);
}

void session_request(struct session *session, enum job_kind kind, const char *name, void *waiter)
{
    char *snapshot_name = NULL;

    if (kind == JOB_DUMP)
        snapshot_name =
            name[0] ? memory_copy_text(name) : memory_format("dump-%u", ++session->dumps);
    read_all(session);
    submit(session, kind, snapshot_name, waiter);
}

void session_copy(struct session *session, enum job_kind kind,
                  void (*on_result)(void *waiter, struct job *job), void *waiter)
{
    read_all(session);
    session->pending->on_result = on_result;
    submit(session, kind, NULL, waiter);
}

void session_forget(struct session *session, uint64_t time)
{
    session->pending->forget_before = time - session->start_time;
    submit(session, JOB_SNAPSHOT, NULL, NULL);
}

void session_coarsen(struct session *session, uint32_t widening)
{
    session->least_widening = widening;
    array_for_each (client, &session->clients)
        client_set_least_widening(*client, widening);
}

void session_stop(struct session *session, const char *reason)
{
    if (session->state != SESSION_RUNNING)
        return;

    session->state = SESSION_ENDING;
    session->ended_because = memory_copy_text(reason);
    evtimer_del(session->timer);
    while (session->clients.count > 0) {
        struct client *client = session->clients.items[session->clients.count - 1];
        client->has_exited |= !process_is_alive(client->pid, client->start);
        session_release(session, client);
    }
    if (session->processes_seen == 0 && !session->options.is_launch)
        session_note(session, false,
                     "no process joined the session: a process joins at its next allocation, and "
                     "must have loaded libheaptap; 'heaptap ps' lists those that have");
    session->end_time = units_now();
    submit(session, JOB_FINISH, NULL, NULL);
}

void session_abort(struct session *session, const char *reason)
{
    struct error note;

    error_set(&note, 0, "the session ended early because %s", reason);
    session_note(session, true, note.text);
    session->was_aborted = true;
    session_stop(session, reason);
}

struct intake_figures session_figures(const struct session *session)
{
    struct intake_figures total = {session->past_samples, session->past_memory};

    array_for_each (client, &session->clients) {
        struct intake_figures figures = intake_figures((*client)->intake);
        total.samples += figures.samples;
        total.memory += figures.memory;
    }
    return total;
}
