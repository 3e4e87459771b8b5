#include "daemon/archive/archive.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/archive/translator.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording.h"

// The demangler recurses, and a thread's default size follows RLIMIT_STACK.
enum { THREAD_STACK_SIZE = 8 << 20 };

STAILQ_HEAD(queue, job);

// One process of the profile.
struct source {
    struct translator *translator; // NULL after its last update
    struct snapshot_rss rss;
};

struct archive {
    struct archive_options options;
    pthread_t thread;

    // The loop's.
    struct event *done_event;
    unsigned backlog;
    uint64_t waiting_frames;

    // Shared.
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct queue to_do, done;
    int done_signal;

    // The thread's.
    struct profile *profile;
    struct symbolizer *symbolizer;
    ARRAY(struct source) sources; // by process
};

struct job *job_create(void)
{
    struct job *job = memory_zeroed(1, sizeof *job);

    job->result = job->totals = -1;
    return job;
}

static void job_destroy(struct job *job)
{
    array_for_each (note, &job->notes)
        free(note->text);
    descriptor_close(job->result);
    descriptor_close(job->totals);
    profile_destroy(job->profile);
    array_free(&job->notes);
    array_free(&job->updates);
    free(job->snapshot_name);
    free(job);
}

static struct job *queue_pop(struct queue *queue)
{
    struct job *job = STAILQ_FIRST(queue);

    if (job)
        STAILQ_REMOVE_HEAD(queue, link);
    return job;
}

static void apply_updates(struct archive *archive, struct job *job)
{
    array_for_each (update, &job->updates) {
        update->time = job->time;
        uint32_t process =
            translator_apply(update->translator, update, archive->profile, archive->symbolizer);
        if (process == archive->sources.count)
            array_push(&archive->sources);

        archive->sources.items[process] = (struct source){update->translator, update->rss};
        if (update->is_last) {
            translator_destroy(update->translator);
            archive->sources.items[process].translator = NULL;
        }
        update_clear(update);
    }

    array_for_each (note, &job->notes)
        translator_add_note(archive->profile, PROFILE_NONE, note);
    archive->profile->duration = job->time;
}

static void add_snapshot(struct archive *archive, uint64_t time, const char *name)
{
    struct profile *profile = archive->profile;
    struct profile_snapshot *snapshot = history_take(profile, time, profile_string(profile, name));

    for (uint32_t process = 0; process < archive->sources.count; process++) {
        struct source *source = &archive->sources.items[process];
        source->rss.process = process;
        if (source->rss.bytes)
            *array_push(&snapshot->rss) = source->rss;
        if (!source->translator)
            source->rss.bytes = 0;
    }
}

// Drops the history, and the processes that had ended by `time`.
static void forget_past(struct archive *archive, uint64_t time, const char *note)
{
    bool *is_kept = memory_zeroed(archive->sources.count, sizeof *is_kept);
    size_t kept = 0;

    for (size_t process = 0; process < archive->sources.count; process++) {
        is_kept[process] = archive->sources.items[process].translator != NULL ||
                           archive->profile->processes.items[process].end_time > time;
        if (is_kept[process])
            archive->sources.items[kept++] = archive->sources.items[process];
    }
    archive->sources.count = kept;

    struct renumbering renumbering = profile_prune(archive->profile, is_kept);
    array_for_each (source, &archive->sources)
        if (source->translator)
            translator_renumber(source->translator, &renumbering);
    renumbering_free(&renumbering);
    free(is_kept);

    profile_note(archive->profile, PROFILE_NONE, false, note);
    add_snapshot(archive, archive->profile->duration, NULL);
}

static void take_snapshot(struct archive *archive, struct job *job)
{
    struct recording_file *file = archive->options.file;

    add_snapshot(archive, job->time, job->snapshot_name);
    archive->profile->is_finished = job->kind == JOB_FINISH;
    if (file)
        job->status = recording_file_update(file, archive->profile, &job->error);
    history_thin(archive->profile);
}

// Only just after a snapshot does the file hold all that is about to be forgotten.
static void rotate_if_full(struct archive *archive, struct job *job)
{
    struct recording_file *file = archive->options.file;

    if (file && job->status == 0 && recording_file_is_full(file)) {
        forget_past(archive, job->pushed_until,
                    "the session has rotated its file: earlier snapshots, and processes that had "
                    "ended, are in the older files as far as the size budget allows");
        job->status = recording_file_rotate(file, archive->profile, &job->error);
        job->is_over_size_limit = job->status == -EFBIG;
    }
}

// Returns a descriptor, or a negative errno.
static int copy_profile(const struct profile *profile, enum recording_extent extent)
{
    int fd = memfd_create("heaptap-recording", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;

    struct recording_writer *writer = recording_writer_create(fd);
    int status = recording_write(writer, profile, extent);
    recording_writer_destroy(writer);
    if (status < 0)
        close(fd);
    return status < 0 ? status : fd;
}

static void write_result(const struct archive *archive, struct job *job)
{
    int fd =
        copy_profile(archive->profile, job->kind == JOB_PEEK ? RECORDING_LATEST : RECORDING_WHOLE);

    if (fd < 0)
        job->status = error_set(&job->error, -fd, "cannot copy the recording: %m");
    else
        job->result = fd;
}

static void finish(struct archive *archive, struct job *job)
{
    if (archive->options.file && job->status == 0) {
        int result = recording_file_finish(archive->options.file, &job->error);
        *(result < 0 ? &job->status : &job->result) = result;
    }
    if (job->result < 0 && !archive->options.is_launch)
        write_result(archive, job);
    if (archive->options.is_pushed)
        job->totals = copy_profile(archive->profile, RECORDING_LATEST);

    // Freeing a large profile takes a while, and this thread has the time.
    symbolizer_destroy(archive->symbolizer);
    if (archive->options.is_launch)
        job->profile = archive->profile;
    else
        profile_destroy(archive->profile);
    archive->profile = NULL;
}

static void run_job(struct archive *archive, struct job *job)
{
    apply_updates(archive, job);
    if (job_takes_snapshot(job))
        take_snapshot(archive, job);
    if (job->forget_before)
        forget_past(archive, job->forget_before,
                    "earlier snapshots, and processes that ended long ago, have been dropped");
    if (job->kind == JOB_DUMP || job->kind == JOB_PEEK || job->kind == JOB_COPY)
        write_result(archive, job);
    if (job->kind == JOB_SNAPSHOT || job->kind == JOB_DUMP)
        rotate_if_full(archive, job);
    if (job->kind == JOB_FINISH)
        finish(archive, job);
}

static void *work(void *argument)
{
    struct archive *archive = argument;

    rights_assume(archive->options.rights);
    for (bool is_finished = false; !is_finished;) {
        struct job *job;
        pthread_mutex_lock(&archive->mutex);
        while (!(job = queue_pop(&archive->to_do)))
            pthread_cond_wait(&archive->has_work, &archive->mutex);
        pthread_mutex_unlock(&archive->mutex);

        run_job(archive, job);
        is_finished = job->kind == JOB_FINISH;

        pthread_mutex_lock(&archive->mutex);
        STAILQ_INSERT_TAIL(&archive->done, job, link);
        pthread_mutex_unlock(&archive->mutex);
        eventfd_write(archive->done_signal, 1);
    }
    return NULL;
}

// The descriptor is a semaphore, so this is called once for each job.
static void on_job_done(evutil_socket_t fd, short events, void *argument)
{
    struct archive *archive = argument;
    eventfd_t count;

    (void)events;
    if (eventfd_read(fd, &count) < 0)
        return;
    pthread_mutex_lock(&archive->mutex);
    struct job *job = queue_pop(&archive->done);
    pthread_mutex_unlock(&archive->mutex);

    archive->backlog--;
    archive->waiting_frames -= job->frames;
    archive->options.on_done(archive->options.context, job);
    job_destroy(job);
}

static struct profile *start_profile(bool is_launch)
{
    struct profile *profile = profile_create();
    char host[HOST_NAME_MAX + 1] = "";
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    gethostname(host, HOST_NAME_MAX);
    profile->start_time = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
    profile->host = profile_string(profile, host);
    profile->is_launch = is_launch;
    return profile;
}

// Returns 0 or an errno.
static int start_thread(struct archive *archive)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int code = pthread_create(&archive->thread, &attributes, work, archive);
    pthread_attr_destroy(&attributes);
    return code;
}

static void free_archive(struct archive *archive)
{
    if (archive->done_event)
        event_free(archive->done_event);
    descriptor_close(archive->done_signal);
    recording_file_destroy(archive->options.file);
    profile_destroy(archive->profile);
    array_free(&archive->sources);
    free(archive);
}

struct archive *archive_create(struct event_base *base, const struct archive_options *options)
{
    struct archive *archive = memory_zeroed(1, sizeof *archive);

    *archive = (struct archive){
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .to_do = STAILQ_HEAD_INITIALIZER(archive->to_do),
        .done = STAILQ_HEAD_INITIALIZER(archive->done),
        .profile = start_profile(options->is_launch),
        .symbolizer = symbolizer_create(&options->symbols),
    };
    archive->done_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    int code = archive->done_signal < 0 ? errno : start_thread(archive);
    if (code != 0) {
        symbolizer_destroy(archive->symbolizer);
        free_archive(archive);
        errno = code;
        return NULL;
    }

    archive->done_event =
        event_new(base, archive->done_signal, EV_READ | EV_PERSIST, on_job_done, archive);
    event_add(archive->done_event, NULL);
    return archive;
}

void archive_submit(struct archive *archive, struct job *job)
{
    array_for_each (update, &job->updates)
        job->frames += update->stacks.count;
    archive->waiting_frames += job->frames;
    archive->backlog++;
    pthread_mutex_lock(&archive->mutex);
    STAILQ_INSERT_TAIL(&archive->to_do, job, link);
    pthread_cond_signal(&archive->has_work);
    pthread_mutex_unlock(&archive->mutex);
}

unsigned archive_backlog(const struct archive *archive)
{
    return archive->backlog;
}

uint64_t archive_waiting_frames(const struct archive *archive)
{
    return archive->waiting_frames;
}

void archive_destroy(struct archive *archive)
{
    pthread_join(archive->thread, NULL);
    free_archive(archive);
}
