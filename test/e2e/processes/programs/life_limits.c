// Takes away what a profiler might rely on: descriptors, paths, rights and room.
#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "scenario.h"

enum { DESCRIPTORS = 1024, NOBODY = 65534, MANY_BLOCKS = 100000 };

ALLOCATOR(before, 1000)
ALLOCATOR(after, 200)
ALLOCATOR(in_child, 30)
ALLOCATOR(small, 10)

static void allocate_and_fork(void)
{
    after();
    pid_t child = fork();
    if (child == 0) {
        in_child();
        _exit(0);
    }
    await_success(child);
}

static void limit(int resource, rlim_t most)
{
    REQUIRE(setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

SCENARIO(unrestricted)
{
    before();
    allocate_and_fork();
}

SCENARIO(close_all)
{
    before();
    closefrom(0);
    allocate_and_fork();
    REQUIRE(open("/dev/null", O_WRONLY) == 0 && dup(0) == 1);
}

// Every number becomes one of the program's sockets, which must stay open and silent.
SCENARIO(replace_all)
{
    int ends[2], waiting = -1;

    before();
    limit(RLIMIT_NOFILE, DESCRIPTORS);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int fd = ends[1] + 1; fd < DESCRIPTORS; fd++)
        REQUIRE(dup2(ends[1], fd) == fd);

    after();
    pid_t child = fork();
    for (int fd = ends[0]; fd < DESCRIPTORS; fd++)
        REQUIRE(fcntl(fd, F_GETFD) == 0);
    if (child == 0) {
        in_child();
        _exit(0);
    }
    await_success(child);
    REQUIRE(ioctl(ends[0], FIONREAD, &waiting) == 0 && waiting == 0);
}

SCENARIO(count_descriptors)
{
    int count = 0;

    before();
    while (dup(0) >= 0)
        count++;
    after();
    printf("%d\n", count);
}

SCENARIO(change_folder)
{
    before();
    REQUIRE(chdir("/") == 0 && clearenv() == 0);
    allocate_and_fork();
}

SCENARIO(drop_privileges)
{
    before();
    REQUIRE(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    allocate_and_fork();
}

SCENARIO(change_root)
{
    before();
    REQUIRE(chroot(".") == 0 && chdir("/") == 0);
    allocate_and_fork();
}

// The kernel refuses this to a process with threads.
SCENARIO(user_namespace)
{
    before();
    REQUIRE(unshare(CLONE_NEWUSER) == 0);
    allocate_and_fork();
}

SCENARIO(pid_and_network_namespaces)
{
    before();
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) == 0);
    allocate_and_fork();
}

SCENARIO(forbid_files)
{
    before();
    limit(RLIMIT_FSIZE, 0);
    allocate_and_fork();
}

// malloc has room in hand, but nobody can map another page.
SCENARIO(forbid_mappings)
{
    static void *blocks[MANY_BLOCKS];

    before();
    REQUIRE(mallopt(M_TOP_PAD, 16 << 20) && mallopt(M_MMAP_MAX, 0));
    free(keep(malloc(1 << 20)));
    limit(RLIMIT_AS, 0);
    for (int i = 0; i < MANY_BLOCKS; i++)
        REQUIRE((blocks[i] = small()));
    for (int i = 0; i < MANY_BLOCKS; i++)
        free(blocks[i]);
}

SCENARIO(no_cycle_counter)
{
    before();
    REQUIRE(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    free(small());
    allocate_and_fork();
}
