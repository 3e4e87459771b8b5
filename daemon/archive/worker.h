// A thread that does jobs in order, and hands each back to the event loop. The two share only the
// queues of jobs, under one mutex.
#pragma once

#include <event2/event.h>

#include "daemon/archive/job.h"
#include "daemon/process/rights.h"

struct worker_options {
    const struct rights *rights; // with which the thread uses files; they must outlive it
    job_callback *run;           // on the thread
    job_callback *on_done;       // on the loop; it owns the job, and may destroy the worker
    void *context;
};

// NULL, with errno, if it cannot have a thread or a descriptor.
struct worker *worker_create(struct event_base *base, const struct worker_options *options);

// JOB_FINISH is the last.
void worker_submit(struct worker *worker, struct job *job);

// Jobs that have yet to be handed back.
unsigned worker_backlog(const struct worker *worker);

// After JOB_FINISH has been.
void worker_destroy(struct worker *worker);
