// A server of one thread that knows nothing of heaptap. It waits in epoll_wait, allocates a little
// between waits, and dies of an EINTR. It answers each line of its input with "ok".
//
//   keep         keeps 3000 bytes in keep_rows, and allocates and frees as many in drop_rows
//   fork         has a child keep 700 bytes in child_rows, and exit
//   user N       becomes that user, and so is no longer dumpable
//   undumpable
//   chroot DIR
//   spare N      lowers its limit until it can open only N more descriptors
//   forbid N...  installs a filter that kills it for the calls with these numbers
//   strict       enters seccomp's strict mode
//   leave        hands over to a new thread, and ends the main one
//   ping
#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

enum { STRICT_MODE = 1, FILTER_MODE = 2, TICK_MS = 2 };

static void *kept;
static int events;

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        _exit(99);
    }
}

static void answer(void)
{
    require(write(1, "ok\n", 3) == 3, "write");
}

SITE static void keep_rows(void)
{
    for (int i = 0; i < 3; i++)
        kept = keep(malloc(1000));
}

SITE static void drop_rows(void)
{
    for (int i = 0; i < 3; i++)
        free(keep(malloc(1000)));
}

SITE static void child_rows(void)
{
    kept = keep(malloc(700));
}

static void fork_child(void)
{
    int status = -1;
    pid_t child = fork();

    if (child == 0) {
        child_rows();
        _exit(0);
    }
    require(waitpid(child, &status, 0) == child && status == 0, "the child");
}

static void become(uid_t user)
{
    require(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0, "setuid");
}

static void leave_spare(rlim_t count)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = (rlim_t)events + 1 + count;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
}

// musl's headers have no BPF.
static void forbid(const char *numbers)
{
    enum { LOAD = 0x20, IF_EQUAL = 0x15, RETURN = 0x06, ALLOW = 0x7fff0000, MOST_STEPS = 128 };
    struct step {
        unsigned short code;
        unsigned char if_so, if_not;
        unsigned value;
    } steps[MOST_STEPS] = {{LOAD}};
    struct {
        unsigned short count;
        struct step *steps;
    } program = {1, steps};

    for (char *end; *numbers && program.count < MOST_STEPS - 2; numbers = end) {
        steps[program.count++] = (struct step){IF_EQUAL, 0, 1, strtoul(numbers, &end, 10)};
        steps[program.count++] = (struct step){RETURN, .value = 1U << 31};
    }
    steps[program.count++] = (struct step){RETURN, .value = ALLOW};
    require(prctl(PR_SET_SECCOMP, FILTER_MODE, &program) == 0, "filter");
}

static void serve_strictly(void)
{
    char line[256];

    require(prctl(PR_SET_SECCOMP, STRICT_MODE) == 0, "strict mode");
    do
        answer();
    while (read(0, line, sizeof line) > 0);
    syscall(SYS_exit, 0);
}

static void *serve(void *unused);

static void leave(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, serve, NULL);
    pthread_exit(NULL);
}

SITE static void obey(char *line)
{
    const char *order = strsep(&line, " ");
    const char *argument = line ? line : "";

    if (strcmp(order, "keep") == 0)
        keep_rows(), drop_rows();
    else if (strcmp(order, "fork") == 0)
        fork_child();
    else if (strcmp(order, "user") == 0)
        become((uid_t)strtoul(argument, NULL, 10));
    else if (strcmp(order, "undumpable") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    else if (strcmp(order, "chroot") == 0)
        require(chroot(argument) == 0, "chroot");
    else if (strcmp(order, "spare") == 0)
        leave_spare(strtoul(argument, NULL, 10));
    else if (strcmp(order, "forbid") == 0)
        forbid(argument);
    else if (strcmp(order, "strict") == 0)
        serve_strictly();
    else if (strcmp(order, "leave") == 0)
        leave();
    answer();
}

SITE static void *serve(void *unused)
{
    struct epoll_event event;
    char line[256];

    answer();
    for (int ready; (ready = epoll_wait(events, &event, 1, TICK_MS)) >= 0;) {
        free(keep(malloc(24)));
        if (!ready)
            continue;
        ssize_t size = read(0, line, sizeof line);
        if (size <= 0)
            _exit(0);
        line[size - 1] = '\0';
        obey(line);
    }
    require(false, "epoll_wait");
    return unused;
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for a machine with Yama
    events = epoll_create1(0);
    require(epoll_ctl(events, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN}) == 0, "epoll");
    keep(serve(NULL));
}
