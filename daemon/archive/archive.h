// A session's profile, and the thread that keeps it: it names addresses, takes snapshots and writes
// recordings, so that none of that holds up the event loop. The thread uses files with the rights
// of the session's owner.
//
// The loop and the thread share only two queues of jobs, under one mutex.
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "daemon/archive/recording_file.h"
#include "daemon/intake/update.h"
#include "daemon/process/rights.h"
#include "daemon/symbols/symbolizer.h"

enum job_kind {
    JOB_UPDATE,   // applies the updates, and no more
    JOB_SNAPSHOT, // then takes a snapshot, and adds it to the file
    JOB_DUMP,     // a snapshot, and then the recording as its result
    JOB_PEEK,     // the totals alone as its result
    JOB_COPY,     // the totals and the snapshots so far as its result
    JOB_FINISH,   // the last snapshot, and the finished recording as its result
};

struct job;
typedef void job_callback(void *context, struct job *job);

struct job {
    enum job_kind kind;
    uint64_t time;
    char *snapshot_name;
    ARRAY(struct update) updates;
    ARRAY(struct update_note) notes; // about the whole session
    job_callback *on_result;         // the archive ignores these two
    void *waiter;
    uint64_t forget_before; // after its snapshot, drops the processes that had ended by then
    uint64_t pushed_until;  // a rotation keeps the processes that ended after this

    // Set by the archive.
    int result; // a descriptor of a recording, or -1
    int totals; // from JOB_FINISH with `is_pushed`: a descriptor of the totals, or negative
    struct profile *profile; // from JOB_FINISH with `is_launch`, in place of a copy in `result`
    int status;              // 0 or a negative errno, with `error`
    struct error error;
    bool is_over_size_limit; // the session cannot go on within its size budget
    uint64_t frames;         // in its updates' new stacks
    STAILQ_ENTRY(job) link;
};

struct job *job_create(void);

static inline bool job_takes_snapshot(const struct job *job)
{
    return job->kind == JOB_SNAPSHOT || job->kind == JOB_DUMP || job->kind == JOB_FINISH;
}

struct archive_options {
    const struct rights *rights; // must outlive the archive
    struct recording_file *file; // taken; may be NULL
    struct symbolizer_options symbols;
    bool is_launch;
    bool is_pushed; // JOB_FINISH copies the totals, since the file's owner could change the file

    job_callback *on_done; // on the loop, for each job in order; it may take the job's results
    void *context;
};

// NULL, with errno, if it cannot have a thread or a descriptor.
struct archive *archive_create(struct event_base *base, const struct archive_options *options);

// Takes the job. JOB_FINISH is the last.
void archive_submit(struct archive *archive, struct job *job);

// Jobs that are not yet done.
unsigned archive_backlog(const struct archive *archive);

// The frames of the new stacks in those jobs.
uint64_t archive_waiting_frames(const struct archive *archive);

// After JOB_FINISH is done. It may be called from on_done().
void archive_destroy(struct archive *archive);
