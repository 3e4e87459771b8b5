// A session's profile, and the thread that keeps it: it names addresses, takes snapshots and writes
// recordings, so that none of that holds up the event loop. The thread uses files with the rights
// of the session's owner.
//
// A job that asks for accounts of resident memory passes through a second thread first, the
// inspector, which reading debug information cannot hold up. Jobs keep their order.
#pragma once

#include "daemon/archive/recording_file.h"
#include "daemon/archive/worker.h"
#include "daemon/symbols/symbolizer.h"

struct archive_options {
    const struct rights *rights; // must outlive the archive
    struct recording_file *file; // taken; may be NULL
    struct symbolizer_options symbols;
    bool is_launch;
    bool is_pushed; // JOB_FINISH copies the totals, since the file's owner could change the file

    job_callback *on_done;      // on the loop, for each job in order; it may take the job's results
    job_callback *on_inspected; // on the loop, for each job that has been to the inspector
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
