// What a session hands to its archive.
#pragma once

#include <sys/queue.h>

#include "daemon/base/error.h"
#include "daemon/intake/update.h"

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

    uint64_t inspection_time; // that the inspector's thread has spent on it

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
void job_destroy(struct job *job);

static inline bool job_takes_snapshot(const struct job *job)
{
    return job->kind == JOB_SNAPSHOT || job->kind == JOB_DUMP || job->kind == JOB_FINISH;
}
