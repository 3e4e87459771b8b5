// crowd COUNT: forks that many children, which all run at once. Each keeps one block of 100 bytes.
// It prints "ready" when all have theirs, and they end when standard input does.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

static __attribute__((noinline)) void member_block(void)
{
    kept = malloc(100);
}

int main(int argc, char **argv)
{
    int ready[2];
    char byte;

    if (argc != 2 || pipe(ready) < 0)
        return 1;
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
        pid_t child = fork();
        if (child < 0)
            return 1;
        if (child == 0) {
            member_block();
            close(ready[1]);
            _exit(read(STDIN_FILENO, &byte, 1) != 0);
        }
    }

    close(ready[1]);
    if (read(ready[0], &byte, 1) != 0 || puts("ready") < 0 || fflush(stdout) != 0)
        return 1;
    while (wait(NULL) > 0)
        continue;
    return 0;
}
