// Each of 32 workers makes more records than a ring holds, and prints its shared memory in KiB.
#include "scenario.h"

ALLOCATOR(churn, 10)

static void work(int gate)
{
    char line[100];

    REQUIRE(read(gate, line, 1) == 0);
    for (int i = 0; i < 200000; i++)
        free(churn());

    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "RssShmem:", 9) == 0)
            dprintf(STDOUT_FILENO, "%ld\n", strtol(line + 9, NULL, 10));
    _exit(0);
}

SCENARIO(busy_workers)
{
    int gate[2];

    REQUIRE(pipe(gate) == 0);
    for (int i = 0; i < 32; i++)
        if (fork() == 0 && close(gate[1]) == 0)
            work(gate[0]);
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}
