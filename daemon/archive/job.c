#include "daemon/archive/job.h"

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"

struct job *job_create(void)
{
    struct job *job = memory_zeroed(1, sizeof *job);

    job->result = job->totals = -1;
    return job;
}

void job_destroy(struct job *job)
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
