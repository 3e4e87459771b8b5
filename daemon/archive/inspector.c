#include "daemon/archive/inspector.h"

#include <time.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/process.h"

// Someone may be waiting for a job with hundreds of processes.
static const uint64_t LONGEST_JOB = 3 * SECOND;

static uint64_t thread_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

// The samples say nothing of a program that has taken the place of theirs. The executable is 0
// where it may not be seen.
static bool is_same_program(const struct account_request *request)
{
    uint64_t executable = process_executable(request->pid);

    return process_is_alive(request->pid, request->start) &&
           (!executable || !request->executable || executable == request->executable);
}

// The process may change hands at any moment, so it is judged again when it has been read.
static struct account *take_account(struct account_request *request, const struct rights *owner)
{
    bool is_open = rights_reach_process(owner, request->pid);
    struct account *account = memory_zeroed(1, sizeof *account);
    struct error error;

    if (is_same_program(request)) {
        int result = is_open ? account_take(request, account, &error)
                             : account_take_totals(request->pid, account, &error);
        if (result == 0 && (!is_open || rights_reach_process(owner, request->pid)) &&
            is_same_program(request))
            return account;
    }
    account_free(account);
    free(account);
    return NULL;
}

void inspector_run(struct job *job, const struct rights *owner)
{
    array_for_each (update, &job->updates) {
        struct account_request *request = update->account_request;
        if (!request)
            continue;

        uint64_t start = thread_time();
        if (job->inspection_time < LONGEST_JOB)
            update->account = take_account(request, owner);
        account_request_free(request);
        request->cost = thread_time() - start;
        job->inspection_time += request->cost;
    }
}
