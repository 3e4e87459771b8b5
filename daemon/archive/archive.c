#include "daemon/archive/archive.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/archive/inspector.h"
#include "daemon/archive/translator.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording.h"

// One process of the profile.
struct source {
    struct translator *translator; // NULL after its last update
    struct snapshot_rss rss;
};

struct archive {
    struct archive_options options;

    // The loop's.
    struct event_base *base;
    struct worker *worker;
    struct worker *inspector; // NULL until it is needed
    uint64_t waiting_frames;

    // The thread's.
    struct profile *profile;
    struct symbolizer *symbolizer;
    ARRAY(struct source) sources; // by process
};

static void apply_updates(struct archive *archive, struct job *job)
{
    array_for_each (update, &job->updates) {
        update->time = job->time;
        uint32_t process =
            translator_apply(update->translator, update, archive->profile, archive->symbolizer);
        if (process == archive->sources.count)
            array_push(&archive->sources);

        if (update->account)
            translator_add_account(update->translator, update->account, job->time,
                                   job->snapshot_name, archive->profile);
        if (update->scan)
            translator_add_scan(update->translator, update->scan, job->time, archive->profile);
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

static void run_job(void *context, struct job *job)
{
    struct archive *archive = context;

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

static void on_job_done(void *context, struct job *job)
{
    struct archive *archive = context;

    archive->waiting_frames -= job->frames;
    archive->options.on_done(archive->options.context, job);
    job_destroy(job);
}

static void inspect(void *context, struct job *job)
{
    inspector_run(job, ((struct archive *)context)->options.rights);
}

static void on_inspected(void *context, struct job *job)
{
    struct archive *archive = context;

    archive->options.on_inspected(archive->options.context, job);
    worker_submit(archive->worker, job);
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

static void free_archive(struct archive *archive)
{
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
        .base = base,
        .profile = start_profile(options->is_launch),
        .symbolizer = symbolizer_create(&options->symbols),
    };
    archive->worker = worker_create(
        base, &(struct worker_options){options->rights, run_job, on_job_done, archive});
    if (archive->worker)
        return archive;

    int code = errno;
    symbolizer_destroy(archive->symbolizer);
    free_archive(archive);
    errno = code;
    return NULL;
}

void archive_submit(struct archive *archive, struct job *job)
{
    bool wants_account = false;

    array_for_each (update, &job->updates) {
        job->frames += update->stacks.count;
        wants_account |= update->account_request != NULL;
    }
    archive->waiting_frames += job->frames;

    if (wants_account && !archive->inspector)
        archive->inspector =
            worker_create(archive->base, &(struct worker_options){archive->options.rights, inspect,
                                                                  on_inspected, archive});
    if (archive->inspector &&
        (wants_account || job->kind == JOB_FINISH || worker_backlog(archive->inspector)))
        worker_submit(archive->inspector, job);
    else if (wants_account)
        on_inspected(archive, job);
    else
        worker_submit(archive->worker, job);
}

unsigned archive_backlog(const struct archive *archive)
{
    return worker_backlog(archive->worker) +
           (archive->inspector ? worker_backlog(archive->inspector) : 0);
}

uint64_t archive_waiting_frames(const struct archive *archive)
{
    return archive->waiting_frames;
}

void archive_destroy(struct archive *archive)
{
    if (archive->inspector)
        worker_destroy(archive->inspector);
    worker_destroy(archive->worker);
    free_archive(archive);
}
