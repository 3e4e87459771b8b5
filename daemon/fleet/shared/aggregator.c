#include "daemon/fleet/shared/aggregator.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/merge.h"
#include "daemon/profile/recording.h"

typedef ARRAY(struct reading *) reading_list;

struct reader {
    struct copier *copier;
    reading_list waiting;
    int done_signal;
    struct event *done_event;

    // The batch under way. It is the thread's from its creation until it is joined.
    reading_list batch;
    copy_list copies;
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

// A process that left a session while it was still running is no longer heard from, and nor is one
// whose session is late. What it had in use then must not pass for a current level, least of all if
// it has joined again.
static void end_unheard(struct profile *profile, const struct copy *copy)
{
    array_for_each (process, &profile->processes)
        if (process->ending == PROCESS_RUNNING &&
            (copy->stand_in || (process->end_time && !profile->is_finished)))
            process->ending = PROCESS_ENDED;
}

// Leaves the input with no profile if the copy is to be passed over.
static int read_copy(struct reader *reader, const struct copy *copy, struct merge_input *input)
{
    if (copy->fd < 0)
        return 0;

    input->name = copy->session_id.name;
    lseek(copy->fd, 0, SEEK_SET);
    int result = recording_read(copy->fd, input->name, &input->profile, &reader->error);
    if (result == 0 && reader->batch.items[0]->kind != READING_HISTORY)
        end_unheard(input->profile, copy);
    return result;
}

static int read_copies(struct reader *reader, struct profile **profile)
{
    struct merge_input *inputs = memory_zeroed(reader->copies.count + 1, sizeof *inputs);
    size_t count = 0;
    int result = 0;

    for (size_t i = 0; i < reader->copies.count && result == 0; i++) {
        result = read_copy(reader, &reader->copies.items[i], &inputs[count]);
        count += inputs[count].profile != NULL;
    }

    if (result == 0 && count <= 1) {
        *profile = count ? inputs[0].profile : profile_create();
        inputs[0].profile = NULL;
    } else if (result == 0) {
        result = profile_merge(inputs, count, profile, &reader->error);
        if (result == 0)
            restore_names(*profile, inputs, count);
    }

    for (size_t i = 0; i < count; i++)
        profile_destroy(inputs[i].profile);
    free(inputs);
    return result;
}

static void note_late_sessions(struct profile *profile, const copy_list *copies)
{
    array_for_each (copy, copies) {
        if (!copy->stand_in)
            continue;

        char *text = memory_format("%s is not answering, so %s", copy->session_id.name,
                                   copy->fd < 0 ? "it is left out"
                                                : "its totals are old and it shows nothing in use");
        profile_note(profile, PROFILE_NONE, true, text);
        free(text);
    }
}

static void *work(void *argument)
{
    struct reader *reader = argument;
    struct profile *profile = NULL;

    if (reader->status == 0)
        reader->status = read_copies(reader, &profile);
    if (reader->status == 0) {
        note_late_sessions(profile, &reader->copies);
        array_for_each (reading, &reader->batch)
            (*reading)->work((*reading)->context, profile);
    }
    copies_close(&reader->copies);

    // What is freed must leave the resident size, by which the memory budget goes.
    profile_destroy(profile);
    malloc_trim(0);
    eventfd_write(reader->done_signal, 1);
    return NULL;
}

static void on_copies_ready(void *context)
{
    struct reader *reader = context;
    uint64_t stand_ins = 0;

    reader->status = copier_take(reader->copier, &reader->copies, &reader->error);
    array_for_each (copy, &reader->copies)
        stand_ins += copy->stand_in;
    array_for_each (reading, &reader->batch)
        (*reading)->stand_ins = stand_ins;

    int code = pthread_create(&reader->thread, NULL, work, reader);
    reader->has_thread = code == 0;
    if (code != 0) {
        reader->status = error_set(&reader->error, code, "cannot start a thread: %m");
        work(reader);
    }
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

static void start_next(struct reader *reader)
{
    if (reader->batch.count > 0 || reader->waiting.count == 0)
        return;

    enum reading_kind kind = reader->waiting.items[0]->kind;
    take_batch(reader, kind);
    copier_begin(reader->copier, kind);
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
    if (reader->status == 0 && reader->batch.items[0]->kind == READING_ACCOUNTS)
        copier_settle(reader->copier);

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
    reader->copier = copier_create(server, on_copies_ready, reader);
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

struct copier *reader_copier(const struct reader *reader)
{
    return reader->copier;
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
    copier_destroy(reader->copier);
    array_free(&reader->waiting);
    array_free(&reader->batch);
    free(reader);
}
