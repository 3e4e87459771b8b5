// Enters seccomp sandboxes that kill, and goes on allocating, forking and calling exec in them.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "scenario.h"

#ifdef WITH_LIBRARY
#include <heaptap/heap_profile.h>

static uint32_t pool;

static void ignore(void *data, const AHeapProfileEnableCallbackInfo *info)
{
    (void)data, (void)info;
}

__attribute__((constructor)) static void add_pool(void)
{
    pool = AHeapProfile_registerHeap(
        AHeapInfo_setEnabledCallback(AHeapInfo_create("pool"), ignore, NULL));
}

#define TAKE(size) AHeapProfile_reportAllocation(pool, (uintptr_t)keep(malloc(size)), size)
#else
#define TAKE(size) keep(malloc(size))
#endif

#define TAKER(name, size)       \
    SITE static void name(void) \
    {                           \
        TAKE(size);             \
        keep(NULL);             \
    }

TAKER(outside, 100)
TAKER(inside, 1)
TAKER(in_child, 300)
TAKER(after_exec, 400)

enum { BLOCKS = 20000 };

// Enough for the live set to grow.
static void work(void)
{
    for (int i = 0; i < BLOCKS; i++)
        inside();
}

static void work_and_start_others(void)
{
    work();
    pid_t child = fork();
    if (child == 0) {
        in_child();
        execve(arguments[0], (char *[]){arguments[0], "started", NULL}, environ);
        _exit(1);
    }
    await_success(child);
}

SCENARIO(started)
{
    after_exec();
}

static scmp_filter_ctx list_calls(uint32_t others, uint32_t listed, char **names)
{
    scmp_filter_ctx filter = seccomp_init(others);

    for (; *names; names++)
        seccomp_rule_add(filter, listed, seccomp_syscall_resolve_name(*names), 0);
    return filter;
}

SCENARIO(no_filter)
{
    work_and_start_others();
}

SCENARIO(forbid)
{
    outside();
    REQUIRE(seccomp_load(list_calls(SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, arguments + 2)) == 0);
    work_and_start_others();
}

SCENARIO(allow)
{
    outside();
    REQUIRE(seccomp_load(list_calls(SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, arguments + 2)) == 0);
    work_and_start_others();
}

// allow_and_run COUNT NAME... COMMAND...
SCENARIO(allow_and_run)
{
    char **command = arguments + 3 + strtol(arguments[2], NULL, 10);
    char *program = *command;

    *command = NULL;
    REQUIRE(seccomp_load(list_calls(SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, arguments + 3)) == 0);
    *command = program;
    REQUIRE(execvp(program, command) == 0);
}

// As a hardened service's would, it forbids only forms of calls that heaptap does not use.
SCENARIO(forbid_other_forms)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_NE, 1));
    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mmap), 1,
                     SCMP_A2(SCMP_CMP_MASKED_EQ, 6, 6));
    REQUIRE(seccomp_load(filter) == 0);
    work_and_start_others();
}

SCENARIO(refused_by_the_kernel)
{
    struct {
        uint16_t length;
        uint64_t *program;
    } kill_all = {1, &(uint64_t){6}}, wild = {100, (void *)8};

    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 1 << 30, &kill_all) < 0 &&
            errno == EINVAL);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &wild) < 0 && errno == EFAULT);
    work_and_start_others();
}

SCENARIO(strict)
{
    free(keep(malloc(100000))); // so that malloc needs no call of its own
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    for (int i = 0; i < 1000; i++)
        inside();
    syscall(SYS_exit, write(STDOUT_FILENO, "done\n", 5) != 5);
}

static _Atomic int turns;

static void *work_on(void *unused)
{
    while (turns++ < BLOCKS)
        inside();
    return unused;
}

SCENARIO(forbid_in_all_threads)
{
    scmp_filter_ctx filter = list_calls(SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, arguments + 2);
    pthread_t threads[3];

    seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
    for (int i = 0; i < 3; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work_on, NULL) == 0);
    while (turns < 3)
        continue;
    REQUIRE(seccomp_load(filter) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

SCENARIO(counter_off_by_syscall)
{
    REQUIRE(syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    work();
    pid_t child = fork();
    if (child == 0) {
        in_child();
        _exit(0);
    }
    await_success(child);
}

SCENARIO(new_user_namespace)
{
    outside();
    printf("%d ", unshare(CLONE_NEWUSER));
    work();
}

typedef int prctl_function(int option, ...);

// The padding makes heaptap take as long over it as over a real list.
static void kill_on(long call, prctl_function *install)
{
    struct sock_filter rules[200] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
    unsigned short count = 1;

    for (; count < 197; count++)
        rules[count] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1000 + count, 0, 0);
    rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(install(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, rules}) == 0);
}

SCENARIO(through_a_handle)
{
    kill_on(SYS_socket, (prctl_function *)dlsym(dlopen("libc.so.6", RTLD_NOW), "prctl"));
    work_and_start_others();
}

SCENARIO(stacked_where_nothing_can_be_probed)
{
    kill_on(SYS_futex, prctl);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (void *)8) < 0 && errno == EFAULT);
    kill_on(SYS_socket, prctl);
    work_and_start_others();
}

SCENARIO(limit_raised_again)
{
    struct rlimit limit;

    kill_on(SYS_socket, prctl);
    getrlimit(RLIMIT_LOCKS, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_LOCKS, &limit);
    work_and_start_others();
}

static pthread_barrier_t both;

static void *install_beside_another(void *call)
{
    turns++;
    while (turns < 2)
        sched_yield();
    kill_on((long)call, prctl);
    pthread_barrier_wait(&both);

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await_success(child);
    return NULL;
}

SCENARIO(two_threads_at_once)
{
    for (int round = 0; round < 100; round++) {
        pid_t child = fork();
        if (child == 0) {
            pthread_t other;
            pthread_barrier_init(&both, NULL, 2);
            pthread_create(&other, NULL, install_beside_another, (void *)SYS_flock);
            install_beside_another((void *)SYS_faccessat);
            _exit(pthread_join(other, NULL));
        }
        await_success(child);
    }
}

// The kernel resumes a timed wait, such as that of the callbacks' thread, with restart_syscall.
SCENARIO(stopped_and_continued)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        kill_on(SYS_restart_syscall, prctl);
        for (int i = 0; i < 20; i++) {
            work();
            raise(SIGSTOP);
        }
        _exit(0);
    }
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status))
        kill(child, SIGCONT);
    REQUIRE(status == 0);
}

SCENARIO(new_user_namespace_with_no_gettid)
{
    kill_on(SYS_gettid, prctl);
    printf("%d", unshare(CLONE_NEWUSER));
}
