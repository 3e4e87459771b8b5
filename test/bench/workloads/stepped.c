// Counts the instructions of malloc/free pairs by single-stepping a child, which heaptap can attach
// to as it cannot to valgrind.
//
//   stepped THREADS     all threads but the first only sleep
//
// It prints the child's pid. For each number in its input, the child makes that many pairs, and
// the parent prints how many instructions that took, with a constant for starting and stopping.
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef POOL
void *pool_allocate(size_t size);
void pool_free(void *memory);
#define malloc pool_allocate
#define free pool_free
#endif

enum { MARK = SIGURG };

__attribute__((noinline)) static void make_pairs(long count)
{
    for (long i = 0; i < count; i++) {
        void *volatile block = malloc(16);
        free(block);
    }
}

static void *sleep_for_good(void *unused)
{
    pause();
    return unused;
}

// Two pairs come before those that are stepped, and pay for joining or leaving a session.
static void obey(int threads)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) < 0) {
        perror("ptrace");
        exit(1);
    }
    for (int i = 1; i < threads; i++)
        pthread_create(&(pthread_t){0}, NULL, sleep_for_good, NULL);

    printf("%d\n", getpid());
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        long count = atol(line);
        make_pairs(2);
        raise(MARK);
        make_pairs(count);
        raise(MARK);
    }
    exit(0);
}

int main(int argc, char **argv)
{
    bool is_stepping = false;
    long steps = 0;
    int status;

    setlinebuf(stdout);
    pid_t child = fork();
    if (child == 0)
        obey(argc > 1 ? atoi(argv[1]) : 1);

    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        int signal = WSTOPSIG(status);
        if (signal == MARK && is_stepping)
            printf("%ld\n", steps);
        is_stepping ^= signal == MARK;
        steps = signal == MARK ? 0 : steps + 1;
        ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, child, 0,
               signal == SIGTRAP ? 0 : signal);
    }
    return status != 0;
}
