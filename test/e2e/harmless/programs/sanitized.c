// Uses each function that the shim exports, on two threads and in a child. With an argument it then
// leaks a block from calloc(), or with "overflow" writes past its end.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_LIBRARY
#include <heaptap/heap_profile.h>
#endif

static void *volatile block;

static void *work(void *unused)
{
    void *aligned = NULL;

    block = malloc(100);
    block = realloc(block, 100000);
    free(block);
    block = aligned_alloc(64, 64);
    free(block);
    if (posix_memalign(&aligned, 64, 10) != 0 || syscall(SYS_getppid) <= 0 ||
        prctl(PR_SET_NAME, "worker", 0, 0, 0) != 0)
        abort();
    free(aligned);
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    return unused;
}

static __attribute__((noinline)) void misbehave(const char *way)
{
    block = calloc(10, 10);
    if (way[0] == 'o')
        ((volatile char *)block)[100] = 1;
    block = NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int status = -1;

#ifdef WITH_LIBRARY
    AHeapProfile_reportAllocation(AHeapProfile_registerHeap(AHeapInfo_create("pool")), 1, 4321);
#endif
    work(NULL);
    if (fork() == 0)
        _exit(work(NULL) != NULL);
    wait(&status);
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    if (argc > 1)
        misbehave(argv[1]);
    puts("ran");
    return status != 0;
}
