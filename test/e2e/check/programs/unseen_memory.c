// Takes steps, one for each argument. `map N` and `malloc N` touch N MiB, `fork` goes on in a child
// that the parent waits for, and `wait` prints the pid and allocates until a line arrives.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

static void wait_for_line(void)
{
    char newline;

    dprintf(STDOUT_FILENO, "%d\n", getpid());
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 5) == 0) {
        kept = malloc(1);
        free(kept);
    }
    if (read(STDIN_FILENO, &newline, 1) != 1)
        exit(1);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (strcmp(step, "wait") == 0) {
            wait_for_line();
        } else if (strcmp(step, "fork") == 0) {
            if (fork() != 0)
                return wait(NULL) < 0;
        } else {
            size_t size = strtoul(argv[++i], NULL, 10) << 20;
            kept = strcmp(step, "map") == 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                            : malloc(size);
            memset(kept, 1, size);
        }
    }
    return 0;
}
