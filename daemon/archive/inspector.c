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

static bool is_still_open(const struct account_request *request, uid_t user)
{
    struct process process;

    return process_read(request->pid, &process) && process.start == request->start &&
           process_is_open_to(&process, user);
}

static void take_account(struct update *update, uid_t user)
{
    struct account_request *request = update->account_request;
    struct account account = {0};
    struct error error;

    if (!is_still_open(request, user))
        return;
    int result = account_take(request, &account, &error);
    if (is_still_open(request, user) && result == 0) {
        update->account = memory_zeroed(1, sizeof account);
        *update->account = account;
    } else {
        account_free(&account);
    }
}

void inspector_run(struct job *job, uid_t user)
{
    uint64_t start = thread_time();

    array_for_each (update, &job->updates) {
        if (update->account_request && thread_time() - start < LONGEST_JOB)
            take_account(update, user);
        if (update->account_request)
            account_request_free(update->account_request);
    }
    job->inspection_time = thread_time() - start;
}
