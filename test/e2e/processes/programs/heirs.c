// Forks children that keep, free and pass on their parent's blocks.
#include <fcntl.h>
#include <heaptap/heap_profile.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "scenario.h"

enum { BLOCKS = 100, SIZE = 10000 };

static void *data[BLOCKS];

SITE static void load(void)
{
    for (int i = 0; i < BLOCKS; i++)
        data[i] = keep(malloc(SIZE));
}

ALLOCATOR(serve, 1 << 20)
ALLOCATOR(later, 77)

static void drop(int first, int end)
{
    for (int i = first; i < end; i++)
        free(data[i]);
}

static void say_pid(void)
{
    dprintf(STDOUT_FILENO, "%d\n", getpid());
}

// An order is two bytes: the first block to free and the end of them, which is 0 to exit.
static void obey(void)
{
    char path[32];

    snprintf(path, sizeof path, "orders-%d", getpid());
    REQUIRE(mkfifo(path, 0600) == 0);
    int orders = open(path, O_RDWR);
    for (say_pid();; say_pid()) {
        unsigned char order[2];
        REQUIRE(read(orders, order, 2) == 2);
        if (order[1] == 0)
            _exit(0);
        drop(order[0], order[1]);
    }
}

SCENARIO(three_workers)
{
    REQUIRE(read(STDIN_FILENO, &(char){0}, 1) == 1);
    load();
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 3; i++) {
        pid_t child = fork();
        if (child == 0)
            obey();
    }
    obey();
}

SCENARIO(daemonizes_twice)
{
    load();
    if (fork())
        _exit(0);
    drop(0, 10);
    if (fork())
        _exit(0);
    say_pid();
    drop(10, 40);
    serve();
    _exit(0);
}

// The parent has changed every slot long before the child's stream is read.
SCENARIO(parent_moves_on)
{
    load();
    pid_t child = fork();
    if (child == 0) {
        say_pid();
        usleep(100000);
        drop(0, 50);
        raise(SIGKILL);
    }
    drop(0, BLOCKS);
    for (int i = 0; i < 100000; i++)
        free(later());
    waitpid(child, NULL, 0);
}

SCENARIO(with_no_handlers)
{
    load();
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        drop(0, 50);
        say_pid();
        raise(SIGKILL);
    }
    waitpid(child, NULL, 0);
}

SCENARIO(goes_on_to_exec)
{
    load();
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            drop(0, 50);
            later();
            execl("/bin/true", "true", NULL);
        }
        await_success(child);
    }
    drop(0, BLOCKS);
}

SCENARIO(parent_frees_and_child_is_killed)
{
    int go[2];

    load();
    REQUIRE(pipe(go) == 0);
    pid_t child = fork();
    if (child == 0 && read(go[0], &(char){0}, 1) == 1)
        raise(SIGKILL);
    drop(0, BLOCKS);
    REQUIRE(write(go[1], "", 1) == 1);
    waitpid(child, NULL, 0);
}

// The two new heaps get the same id.
SCENARIO(each_adds_a_heap)
{
    pid_t child = fork();
    uint32_t heap =
        AHeapProfile_registerHeap(AHeapInfo_create(child ? "parent.pool" : "child.pool"));

    AHeapProfile_reportAllocation(heap, 1, child ? 100 : 5000);
    if (child == 0)
        _exit(usleep(100000));
    await_success(child);
}

SCENARIO(forks_from_a_steady_heap)
{
    static void *slots[16384];

    for (int i = 0; i < 16384 * 60; i++) {
        free(slots[i % 16384]);
        slots[i % 16384] = keep(malloc(64));
        if (i % 16384 == 16383) {
            pid_t child = fork();
            if (child == 0)
                _exit(0);
            await_success(child);
        }
    }
}

SCENARIO(more_workers_than_there_is_room_for)
{
    for (int i = 0; i < 300000; i++)
        later();
    for (int i = 0; i < 24; i++)
        if (fork() == 0)
            _exit(usleep(500000));
    while (wait(NULL) > 0)
        continue;
}

static void *churn(void *unused)
{
    void *kept[5000] = {0};

    // Few enough for the daemon to remember, however long a child is held up.
    for (int i = 0; i < 200000; i++) {
        free(kept[i % 5000]);
        kept[i % 5000] = later();
    }
    return unused;
}

SCENARIO(beside_busy_threads)
{
    load();
    for (int i = 0; i < 2; i++)
        pthread_create(&(pthread_t){0}, NULL, churn, NULL);
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (child == 0) {
            drop(0, 50);
            for (int j = 0; j < 1000; j++)
                free(keep(malloc(1)));
            raise(SIGKILL);
        }
        waitpid(child, NULL, 0);
    }
    _exit(0);
}

SCENARIO(a_child_for_each_request)
{
    for (char request; read(STDIN_FILENO, &request, 1) == 1;) {
        pid_t child = fork();
        if (child == 0) {
            serve();
            _exit(0);
        }
        await_success(child);
        dprintf(STDOUT_FILENO, "%d\n", child);
    }
}
