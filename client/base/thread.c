#include "client/base/thread.h"

#include <sys/prctl.h>

// Threads tend to name themselves just after they start.
enum { EAGER_NAME_READS = 16 };

__thread struct thread this_thread __attribute__((tls_model("initial-exec"))) = {NO_EPOCH};

void thread_read_name(uint64_t now)
{
    system_call(SYS_prctl, PR_GET_NAME, this_thread.name);
    if (this_thread.name_reads < EAGER_NAME_READS)
        this_thread.name_reads++;
    else
        this_thread.name_time = now;
}
