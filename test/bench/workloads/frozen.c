// frozen private|dontfork|shared MEBIBYTES THREADS: fills that much memory, and waits for its input
// to end. The pages are small, which is the worst case for a fork.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *idle(void *argument)
{
    pause();
    return argument;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;

    size_t size = strtoul(argv[2], NULL, 10) << 20;
    int sharing = strcmp(argv[1], "shared") == 0 ? MAP_SHARED : MAP_PRIVATE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;

    madvise(memory, size, MADV_NOHUGEPAGE);
    if (strcmp(argv[1], "dontfork") == 0)
        madvise(memory, size, MADV_DONTFORK);
    memset(memory, 'x', size);
    for (long i = strtol(argv[3], NULL, 10); i > 1; i--)
        pthread_create(&thread, NULL, idle, NULL);

    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
