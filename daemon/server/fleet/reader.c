#include "daemon/server/fleet/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/merge.h"
#include "daemon/profile/recording.h"

enum { MOST_KEPT = 64 };

// The recording of one session.
struct copy {
    struct reader *reader;
    struct claim claim;
    int fd;
};

typedef ARRAY(struct copy) copy_list;
typedef ARRAY(struct reading *) reading_list;

struct reader {
    struct server *server;
    reading_list waiting;
    copy_list kept;
    int done_signal;
    struct event *done_event;

    // The batch under way. It is the thread's from its creation until it is joined.
    reading_list batch;
    copy_list copies;
    size_t awaited;
    int status;
    struct error error;
    pthread_t thread;
    bool has_thread;
};

// Merging renames a process that is in two sessions, and here it is known by its name.
static void restore_names(struct profile *merged, const struct merge_input *inputs, size_t count)
{
    size_t next = 0;

    for (size_t i = 0; i < count; i++)
        array_for_each (process, &inputs[i].profile->processes)
            merged->processes.items[next++].name =
                profile_string(merged, profile_text(inputs[i].profile, process->name));
}

// A process that left a session while it was still running is no longer heard from. What it had in
// use then must not pass for a current level, least of all if it has joined again.
static void end_departed(struct profile *profile)
{
    array_for_each (process, &profile->processes)
        if (process->ending == PROCESS_RUNNING && process->end_time && !profile->is_finished)
            process->ending = PROCESS_ENDED;
}

static int read_copies(const copy_list *copies, enum reading_kind kind, struct profile **profile,
                       struct error *error)
{
    struct merge_input *inputs = memory_zeroed(copies->count + 1, sizeof *inputs);
    int result = 0;

    for (size_t i = 0; i < copies->count && result == 0; i++) {
        inputs[i].name = copies->items[i].claim.session;
        lseek(copies->items[i].fd, 0, SEEK_SET);
        result = recording_read(copies->items[i].fd, inputs[i].name, &inputs[i].profile, error);
        if (result == 0 && kind != READING_HISTORY)
            end_departed(inputs[i].profile);
    }

    if (result == 0 && copies->count <= 1) {
        *profile = copies->count ? inputs[0].profile : profile_create();
        inputs[0].profile = NULL;
    } else if (result == 0) {
        result = profile_merge(inputs, copies->count, profile, error);
        if (result == 0)
            restore_names(*profile, inputs, copies->count);
    }

    for (size_t i = 0; i < copies->count; i++)
        profile_destroy(inputs[i].profile);
    free(inputs);
    return result;
}

static void close_copies(copy_list *copies)
{
    array_for_each (copy, copies)
        if (copy->fd >= 0)
            close(copy->fd);
    array_free(copies);
}

static void *work(void *argument)
{
    struct reader *reader = argument;
    struct profile *profile = NULL;

    if (reader->status == 0)
        reader->status =
            read_copies(&reader->copies, reader->batch.items[0]->kind, &profile, &reader->error);
    close_copies(&reader->copies);
    if (reader->status == 0)
        array_for_each (reading, &reader->batch)
            (*reading)->work((*reading)->context, profile);

    // What is freed must leave the resident size, by which the memory budget goes.
    profile_destroy(profile);
    malloc_trim(0);
    eventfd_write(reader->done_signal, 1);
    return NULL;
}

static void start_work(struct reader *reader)
{
    int code = pthread_create(&reader->thread, NULL, work, reader);

    reader->has_thread = code == 0;
    if (code != 0) {
        reader->status = error_set(&reader->error, code, "cannot start a thread: %m");
        work(reader);
    }
}

static void on_copied(void *waiter, struct job *job)
{
    struct copy *copy = waiter;
    struct reader *reader = copy->reader;

    copy->fd = job->result;
    job->result = -1;
    if (job->status < 0) {
        reader->status = job->status;
        reader->error = job->error;
    }
    if (--reader->awaited == 0)
        start_work(reader);
}

static void take_batch(struct reader *reader, enum reading_kind kind)
{
    uint64_t time = units_now();
    size_t left = 0;

    array_for_each (reading, &reader->waiting) {
        (*reading)->time = time;
        if ((*reading)->kind == kind)
            *array_push(&reader->batch) = *reading;
        else
            reader->waiting.items[left++] = *reading;
    }
    reader->waiting.count = left;
}

static void request_copies(struct reader *reader, enum job_kind kind)
{
    size_t next = reader->copies.count;

    // The jobs point into the array, so it is complete before the first is submitted.
    array_for_each (session, &reader->server->sessions)
        if ((*session)->state == SESSION_RUNNING)
            *array_push(&reader->copies) = (struct copy){reader, (*session)->welcome.claim, -1};
    reader->awaited = reader->copies.count - next;

    array_for_each (session, &reader->server->sessions)
        if ((*session)->state == SESSION_RUNNING)
            session_copy(*session, kind, on_copied, &reader->copies.items[next++]);
}

static int take_kept(struct reader *reader)
{
    array_for_each (session, &reader->server->sessions)
        if ((*session)->state == SESSION_ENDING)
            return error_set(&reader->error, EAGAIN, "a session is ending");

    reader->copies = reader->kept;
    reader->kept = (copy_list){0};
    return 0;
}

static void start_next(struct reader *reader)
{
    if (reader->batch.count > 0 || reader->waiting.count == 0)
        return;

    enum reading_kind kind = reader->waiting.items[0]->kind;
    take_batch(reader, kind);
    reader->status = kind == READING_ACCOUNTS ? take_kept(reader) : 0;
    if (reader->status == 0)
        request_copies(reader, kind == READING_HISTORY ? JOB_COPY : JOB_PEEK);
    if (reader->awaited == 0)
        start_work(reader);
}

static void on_work_done(evutil_socket_t fd, short events, void *argument)
{
    struct reader *reader = argument;
    eventfd_t count;

    (void)events;
    if (eventfd_read(fd, &count) < 0)
        return;
    if (reader->has_thread)
        pthread_join(reader->thread, NULL);

    array_for_each (reading, &reader->batch) {
        (*reading)->status = reader->status;
        (*reading)->error = reader->error;
        (*reading)->done((*reading)->context);
    }
    reader->batch.count = 0;
    start_next(reader);
}

int reader_create(struct reader **created, struct server *server, struct error *error)
{
    int done_signal = eventfd(0, EFD_CLOEXEC);
    if (done_signal < 0)
        return error_set(error, errno, "cannot make an eventfd: %m");

    struct reader *reader = memory_zeroed(1, sizeof *reader);
    reader->server = server;
    reader->done_signal = done_signal;
    reader->done_event =
        event_new(server->base, done_signal, EV_READ | EV_PERSIST, on_work_done, reader);
    event_add(reader->done_event, NULL);
    *created = reader;
    return 0;
}

void reader_submit(struct reader *reader, struct reading *reading)
{
    *array_push(&reader->waiting) = reading;
    start_next(reader);
}

bool reader_keep(struct reader *reader, const struct session *session)
{
    // Those who collect the session open it anew, so nobody else uses this position.
    int fd = reader->kept.count < MOST_KEPT ? fcntl(session->recording, F_DUPFD_CLOEXEC, 0) : -1;

    if (fd >= 0)
        *array_push(&reader->kept) = (struct copy){reader, session->welcome.claim, fd};
    return fd >= 0;
}

void reader_drain(struct reader *reader)
{
    while (reader->batch.count > 0)
        on_work_done(reader->done_signal, EV_READ, reader);
}

void reader_destroy(struct reader *reader)
{
    event_free(reader->done_event);
    close(reader->done_signal);
    close_copies(&reader->kept);
    array_free(&reader->waiting);
    array_free(&reader->batch);
    free(reader);
}
