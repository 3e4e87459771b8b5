#include "daemon/fleet/shared/aggregator.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/profile/merge.h"
#include "daemon/profile/recording.h"

typedef ARRAY(struct aggregation *) aggregation_list;

struct aggregator {
    struct collector *collector;
    aggregation_list waiting;
    int done_signal;
    struct event *done_event;

    // The batch under way. It is the thread's from its creation until it is joined.
    aggregation_list batch;
    struct collection round;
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
// whose session is late. What it last had in use must not be reported as current, above all if it
// has joined again and would count twice.
static void end_silent_processes(struct profile *profile, const struct copy *copy)
{
    array_for_each (process, &profile->processes)
        if (process->ending == PROCESS_RUNNING &&
            (copy->stale_id || (process->end_time && !profile->is_finished)))
            process->ending = PROCESS_ENDED;
}

// Leaves the input with no profile if the copy is to be passed over.
static int read_copy(struct collection *round, const struct copy *copy, struct merge_input *input)
{
    if (copy->fd < 0)
        return 0;

    input->name = copy->session_id.name;
    lseek(copy->fd, 0, SEEK_SET);
    int result = recording_read(copy->fd, input->name, &input->profile, &round->error);
    if (result == 0 && round->kind != COLLECT_HISTORY)
        end_silent_processes(input->profile, copy);
    return result;
}

static int read_copies(struct collection *round, struct profile **profile)
{
    struct merge_input *inputs = memory_zeroed(round->copies.count + 1, sizeof *inputs);
    size_t count = 0;
    int result = 0;

    for (size_t i = 0; i < round->copies.count && result == 0; i++) {
        result = read_copy(round, &round->copies.items[i], &inputs[count]);
        count += inputs[count].profile != NULL;
    }

    if (result == 0 && count <= 1) {
        *profile = count ? inputs[0].profile : profile_create();
        inputs[0].profile = NULL;
    } else if (result == 0) {
        result = profile_merge(inputs, count, profile, &round->error);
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
        if (!copy->stale_id)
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
    struct aggregator *aggregator = argument;
    struct collection *round = &aggregator->round;
    struct profile *profile = NULL;

    if (round->status == 0)
        round->status = read_copies(round, &profile);
    if (round->status == 0) {
        note_late_sessions(profile, &round->copies);
        array_for_each (aggregation, &aggregator->batch)
            (*aggregation)->work((*aggregation)->context, round, profile);
    }
    copies_close(&round->copies);

    // The memory budget measures the resident size, so freed memory must go back to the system.
    profile_destroy(profile);
    malloc_trim(0);
    eventfd_write(aggregator->done_signal, 1);
    return NULL;
}

static void on_copies_ready(void *context)
{
    struct aggregator *aggregator = context;
    int code = pthread_create(&aggregator->thread, NULL, work, aggregator);
    aggregator->has_thread = code == 0;
    if (code != 0) {
        aggregator->round.status =
            error_set(&aggregator->round.error, code, "cannot start a thread: %m");
        work(aggregator);
    }
}

// The next batch is all the waiting aggregations of the same kind as the oldest.
static void start_next(struct aggregator *aggregator)
{
    if (aggregator->batch.count > 0 || aggregator->waiting.count == 0)
        return;

    enum collect_kind kind = aggregator->waiting.items[0]->kind;
    size_t left = 0;
    array_for_each (aggregation, &aggregator->waiting) {
        if ((*aggregation)->kind == kind)
            *array_push(&aggregator->batch) = *aggregation;
        else
            aggregator->waiting.items[left++] = *aggregation;
    }
    aggregator->waiting.count = left;
    collector_begin(aggregator->collector, kind, &aggregator->round);
}

static void on_work_done(evutil_socket_t fd, short events, void *argument)
{
    struct aggregator *aggregator = argument;
    eventfd_t count;

    (void)events;
    if (eventfd_read(fd, &count) < 0)
        return;
    if (aggregator->has_thread)
        pthread_join(aggregator->thread, NULL);
    if (aggregator->round.status == 0 && aggregator->round.kind == COLLECT_FOR_PUSH)
        collector_mark_pushed(aggregator->collector);

    array_for_each (aggregation, &aggregator->batch)
        (*aggregation)->done((*aggregation)->context, &aggregator->round);
    aggregator->batch.count = 0;
    start_next(aggregator);
}

int aggregator_create(struct aggregator **created, struct server *server, struct error *error)
{
    int done_signal = eventfd(0, EFD_CLOEXEC);
    if (done_signal < 0)
        return error_set(error, errno, "cannot make an eventfd: %m");

    struct aggregator *aggregator = memory_zeroed(1, sizeof *aggregator);
    aggregator->collector = collector_create(server, on_copies_ready, aggregator);
    aggregator->done_signal = done_signal;
    aggregator->done_event =
        event_new(server_base(server), done_signal, EV_READ | EV_PERSIST, on_work_done, aggregator);
    event_add(aggregator->done_event, NULL);
    *created = aggregator;
    return 0;
}

void aggregator_submit(struct aggregator *aggregator, struct aggregation *aggregation)
{
    *array_push(&aggregator->waiting) = aggregation;
    start_next(aggregator);
}

struct collector *aggregator_collector(const struct aggregator *aggregator)
{
    return aggregator->collector;
}

void aggregator_drain(struct aggregator *aggregator)
{
    while (aggregator->batch.count > 0)
        on_work_done(aggregator->done_signal, EV_READ, aggregator);
}

void aggregator_destroy(struct aggregator *aggregator)
{
    event_free(aggregator->done_event);
    close(aggregator->done_signal);
    collector_destroy(aggregator->collector);
    array_free(&aggregator->waiting);
    array_free(&aggregator->batch);
    free(aggregator);
}
