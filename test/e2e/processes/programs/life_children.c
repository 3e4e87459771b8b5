// Makes processes in every way there is, and ends them in every way.
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "scenario.h"

ALLOCATOR(before, 1000)
ALLOCATOR(after, 200)
ALLOCATOR(in_child, 30)
ALLOCATOR(in_new_image, 4)

static bool is_way(const char *name)
{
    return strcmp(arguments[2], name) == 0;
}

static pid_t copy_process(void)
{
    if (is_way("_Fork"))
        return _Fork();
    if (is_way("clone"))
        return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    return fork();
}

// The child frees its copy of a block that stays live in the parent.
SCENARIO(copy)
{
    void *inherited = before();
    pid_t child = copy_process();

    if (child == 0) {
        in_child();
        free(inherited);
        exit(0);
    }
    await_success(child);
    after();
}

SCENARIO(copy_twice)
{
    before();
    pid_t child = copy_process();
    if (child == 0) {
        pid_t grandchild = copy_process();
        if (grandchild == 0)
            in_child();
        else
            await_success(grandchild);
        _exit(0);
    }
    await_success(child);
    after();
}

SCENARIO(busy_child)
{
    before();
    pid_t child = copy_process();
    if (child == 0) {
        for (int i = 0; i < 100000; i++)
            free(in_child());
        _exit(0);
    }
    await_success(child);
}

// Any system call but read, write and exit kills the child.
SCENARIO(strict_sandbox)
{
    void *inherited = before();
    pid_t child = copy_process();

    if (child == 0) {
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        free(inherited);
        for (int i = 0; i < 100000; i++)
            free(in_child());
        syscall(SYS_exit, 0);
    }
    await_success(child);
}

SCENARIO(new_image)
{
    in_new_image();
}

static void *replace_image(void *path)
{
    execl(path, arguments[0], "new_image", NULL);
    return NULL;
}

static pid_t vfork_and_exec(char *path)
{
    pid_t child = vfork();

    if (child == 0) {
        replace_image(path);
        _exit(0);
    }
    return child;
}

SCENARIO(spawn)
{
    char *words[] = {arguments[0], "new_image", NULL};
    pid_t child = 0;

    before();
    if (is_way("vfork")) {
        await_success(vfork_and_exec(words[0]));
    } else if (is_way("posix_spawn")) {
        REQUIRE(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0);
        await_success(child);
    } else {
        setenv("SELF", words[0], 1);
        REQUIRE(system("\"$SELF\" new_image") == 0);
    }
    after();
}

SCENARIO(failed_execs)
{
    pid_t child;

    void *block = before();
    replace_image("absent");
    await_success(vfork_and_exec("absent"));
    REQUIRE(posix_spawn(&child, "absent", NULL, NULL, arguments, environ) == ENOENT);
    free(block);
    after();
}

// Shells do this, though POSIX forbids it. The block lands in the parent's heap.
SCENARIO(allocate_in_vfork)
{
    before();
    pid_t child = vfork();
    if (child == 0) {
        in_child();
        _exit(0);
    }
    await_success(child);
    after();
}

SCENARIO(exec_in_place)
{
    pthread_t thread;

    before();
    if (is_way("main"))
        replace_image(arguments[0]);
    pthread_create(&thread, NULL, replace_image, arguments[0]);
    pthread_join(thread, NULL);
    abort();
}

SCENARIO(daemonize)
{
    before();
    if (fork() != 0)
        return;
    setsid();
    if (fork() != 0)
        _exit(0);

    REQUIRE(chdir("/") == 0);
    for (int fd = 0; fd < 3; fd++)
        dup2(open("/dev/null", O_RDWR), fd);
    in_child();
    _exit(0);
}

static void allocate_in_handler(void)
{
    in_child();
}

SCENARIO(fork_handlers)
{
    pthread_atfork((void (*)(void))before, (void (*)(void))after, allocate_in_handler);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await_success(child);
}

SITE static void overflow_stack(volatile char *outer)
{
    volatile char frame[4096] = {*outer};

    if (keep(arguments))
        overflow_stack(frame);
    keep(NULL);
}

SCENARIO(end)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
    before();
    free(after());

    if (is_way("_exit"))
        _exit(3);
    if (is_way("quick_exit"))
        quick_exit(4);
    if (is_way("abort"))
        abort();
    if (is_way("null"))
        *(volatile char *)keep(NULL) = 0;
    if (is_way("overflow"))
        overflow_stack(&(char){0});
}
