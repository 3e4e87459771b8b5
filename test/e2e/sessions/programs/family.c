// Starts processes as it is told on standard input. Run it with the malloc shim. It prints its pid
// first, and answers each order with a pid.
//
//     allocate          100 bytes in in_family(); answers its own pid
//     brief COUNT       forks children that each allocate so and end at once; answers its own pid
//     worker PIPE       forks a child, which answers, and then takes its orders from that named
//     pipe daemon PIPE       the same, but the child leads a new POSIX session, and this process
//     ends orphan PIPE       the same, with a grandchild whose parent ends at once spawn COMMAND
//     runs a shell command in a child, and does not wait become USER exit
//
// A child answers in the file PIPE.out, which must exist.
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

static SITE void in_family(void)
{
    keep(malloc(100));
}

static void fork_briefly(int count)
{
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            in_family();
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static void take_orders_from(const char *pipe)
{
    char answers[300];

    snprintf(answers, sizeof answers, "%s.out", pipe);
    if (!freopen(pipe, "r", stdin) || !freopen(answers, "w", stdout))
        abort();
    fclose(stderr);
}

// Returns the answer, or 0 if a child gives it.
static pid_t obey(char *line)
{
    char pipe[256];
    int number;
    pid_t child;

    if (strcmp(line, "allocate\n") == 0) {
        in_family();
    } else if (sscanf(line, "brief %d", &number) == 1) {
        fork_briefly(number);
    } else if (sscanf(line, "worker %255s", pipe) == 1) {
        if (fork() != 0)
            return 0;
        take_orders_from(pipe);
    } else if (sscanf(line, "daemon %255s", pipe) == 1) {
        if (daemon(1, 1) < 0)
            abort();
        take_orders_from(pipe);
    } else if (sscanf(line, "orphan %255s", pipe) == 1) {
        if ((child = fork()) != 0)
            return waitpid(child, NULL, 0) - child;
        if (fork() != 0)
            _exit(0);
        take_orders_from(pipe);
    } else if (strncmp(line, "spawn ", 6) == 0) {
        char *words[] = {"sh", "-c", line + 6, NULL};
        if (posix_spawnp(&child, "sh", NULL, NULL, words, environ) != 0)
            abort();
        return child;
    } else if (sscanf(line, "become %d", &number) == 1) {
        if (setgid((gid_t)number) < 0 || setuid((uid_t)number) < 0)
            abort();
    } else {
        exit(0);
    }
    return getpid();
}

int main(void)
{
    char line[1024];
    pid_t answer = getpid();

    do {
        if (answer)
            dprintf(fileno(stdout), "%d\n", answer);
    } while (fgets(line, sizeof line, stdin) && (answer = obey(line)) >= 0);
    return 0;
}
