// Reads the seccomp filters of real children, which must not notice that they were stopped.
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/attach/attach_calls.h"
#include "daemon/attach/filters.h"
#include "daemon/base/memory.h"
#include "daemon/process/process.h"
#include "daemon/process/status.h"
#include "test/unit/unit.h"

enum { HARMLESS = SYS_reboot, LONG_MS = 600000, THREADS = 3 };

// A child's part returns whether all was as it would have been without us.
typedef bool child_part(void);

static int link_ends[2]; // the test's and the child's
static struct {
    _Atomic pid_t threads[THREADS];
    atomic_int thread_count, signals;
} * shared;

static struct error error;
static call_set forbidden;

static void forbid(int call)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, program}) < 0)
        _exit(2);
}

static int64_t status_of(pid_t thread, const char *key)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", thread);
    int64_t value =
        strcmp(key, "State") ? status_number(status, key, 0) : *status_value(status, key);

    free(status);
    return value;
}

static void await_state(pid_t thread, char state)
{
    for (int64_t now; (now = status_of(thread, "State")) != state; usleep(200))
        ck_assert_msg(now && now != 'Z', "the child has ended");
}

static pid_t start_child(int forbidden_call, child_part *part)
{
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, link_ends), 0);

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        forbid(forbidden_call);
        _exit(!part());
    }
    while (status_of(child, "Seccomp") != SECCOMP_MODE_FILTER)
        usleep(200);
    await_state(child, 'S');
    return child;
}

static void finish_child(pid_t child)
{
    int status;

    ck_assert_int_eq(write(link_ends[0], "", 1), 1);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

static void assert_passes(pid_t child)
{
    ck_assert_msg(filters_check(child, false, &forbidden, &error) == 0, "%s", error.text);
}

static void assert_refused(pid_t child, bool is_forced, const char *cause)
{
    ck_assert_int_lt(filters_check(child, is_forced, &forbidden, &error), 0);
    ck_assert_msg(strstr(error.text, cause), "%s", error.text);
}

static bool wait_in_epoll_for(int milliseconds)
{
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);

    epoll_ctl(set, EPOLL_CTL_ADD, link_ends[1], &event);
    return epoll_wait(set, &event, 1, milliseconds) == 1;
}

static bool wait_in_epoll(void)
{
    return wait_in_epoll_for(-1);
}

static bool wait_in_timed_epoll(void)
{
    return wait_in_epoll_for(LONG_MS);
}

static bool wait_in_poll(void)
{
    return poll(&(struct pollfd){link_ends[1], POLLIN}, 1, LONG_MS) == 1;
}

static bool wait_in_timed_read(void)
{
    struct timeval timeout = {LONG_MS / 1000};
    char byte;

    setsockopt(link_ends[1], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return read(link_ends[1], &byte, 1) == 1;
}

static bool wait_for_signal(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    sigprocmask(SIG_BLOCK, &set, NULL);
    fcntl(link_ends[1], F_SETOWN, getpid());
    fcntl(link_ends[1], F_SETFL, O_ASYNC);
    return sigwaitinfo(&set, NULL) == SIGIO;
}

static child_part *const WAITS[] = {wait_in_epoll, wait_in_timed_epoll, wait_in_poll,
                                    wait_in_timed_read, wait_for_signal};

// The kernel would resume the poll by the very call that is forbidden.
START_TEST(a_wait_goes_on_as_if_nothing_had_happened)
{
    pid_t child = start_child(SYS_restart_syscall, WAITS[_i]);

    assert_passes(child);
    char *names = attach_calls_list((struct forbidden_calls){.client = forbidden});
    ck_assert_str_eq(names, "restart_syscall");
    free(names);
    await_state(child, 'S');
    finish_child(child);
}

static void count_signal(int signal)
{
    (void)signal;
    shared->signals++;
}

static bool count_signals(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal}, NULL);
    for (;;) {
        int before = shared->signals;
        struct epoll_event event = {.events = EPOLLIN};
        int set = epoll_create1(0);

        epoll_ctl(set, EPOLL_CTL_ADD, link_ends[1], &event);
        if (epoll_wait(set, &event, 1, -1) == 1)
            return true;
        if (shared->signals == before)
            return false;
        close(set);
    }
}

// SIGWINCH is ignored, but interrupts a thread that is traced.
START_TEST(every_signal_arrives_and_nothing_else_interrupts)
{
    enum { SIGNALS = 3000 };
    pid_t child = start_child(HARMLESS, count_signals);

    pid_t sender = fork();
    if (sender == 0) {
        for (int i = 0; i < SIGNALS; i++) {
            while (sigqueue(child, SIGRTMIN, (union sigval){0}) < 0 && errno == EAGAIN)
                continue;
            usleep(1);
            kill(child, SIGWINCH);
        }
        _exit(0);
    }
    while (waitpid(sender, NULL, WNOHANG) == 0)
        assert_passes(child);
    finish_child(child);
    ck_assert_int_eq(shared->signals, SIGNALS);
}

START_TEST(killing_the_commands_group_at_any_moment_interrupts_nothing)
{
    pid_t child = start_child(HARMLESS, wait_in_epoll);

    for (int round = 0; round < 100; round++) {
        pid_t command = fork();
        if (command == 0)
            for (;;)
                filters_check(child, false, &forbidden, &error);
        setpgid(command, command);
        usleep(500 + 17 * round);
        kill(-command, SIGKILL);
        waitpid(command, NULL, 0);
    }
    ck_assert_int_gt(status_of(child, "voluntary_ctxt_switches"), 1);
    finish_child(child);
}

START_TEST(a_stopped_process_stays_stopped)
{
    pid_t child = start_child(HARMLESS, wait_in_poll);

    kill(child, SIGSTOP);
    await_state(child, 'T');
    assert_passes(child);
    await_state(child, 'T');
    kill(child, SIGCONT);
    finish_child(child);
}

static char long_message[4 << 20];

static bool send_long_message(void)
{
    return write(link_ends[1], long_message, sizeof long_message) == sizeof long_message &&
           wait_in_poll();
}

START_TEST(a_thread_in_the_middle_of_a_write_is_left_alone)
{
    pid_t child = start_child(HARMLESS, send_long_message);

    assert_refused(child, false, "could cut short the transfer");
    ck_assert_int_eq(recv(link_ends[0], long_message, sizeof long_message, MSG_WAITALL),
                     sizeof long_message);
    finish_child(child);
}

static void *idle(void *forbidden_call)
{
    if (forbidden_call)
        forbid((int)(intptr_t)forbidden_call);
    shared->threads[shared->thread_count++] = gettid();
    pause();
    return NULL;
}

static void await_threads(void)
{
    for (int i = 0; i < THREADS; i++) {
        while (!shared->threads[i])
            usleep(200);
        await_state(shared->threads[i], 'S');
    }
}

static bool start_threads_with_own_filters(void)
{
    pthread_t thread;

    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, idle, (void *)(intptr_t)(i == 1 ? SYS_connect : HARMLESS));
    forbid(HARMLESS);
    return wait_in_poll();
}

START_TEST(one_threads_filter_counts_although_the_others_have_as_many)
{
    pid_t child = start_child(HARMLESS, start_threads_with_own_filters);

    await_threads();
    assert_refused(child, true, "forbids connect,");
    finish_child(child);
}

static void drop_admin(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];

    prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN);
    syscall(SYS_capget, &header, sets);
    sets[0].effective = sets[0].permitted &= ~(1U << CAP_SYS_ADMIN);
    syscall(SYS_capset, &header, sets);
}

static bool start_threads_as_in_a_container(void)
{
    pthread_t thread;

    drop_admin();
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, idle, NULL);
    return wait_in_poll();
}

START_TEST(one_stop_is_enough_where_no_thread_can_add_a_filter)
{
    pid_t child = start_child(HARMLESS, start_threads_as_in_a_container);
    int64_t before[THREADS];
    int stopped = 0;

    await_threads();
    for (int i = 0; i < THREADS; i++)
        before[i] = status_of(shared->threads[i], "voluntary_ctxt_switches");
    assert_passes(child);
    for (int i = 0; i < THREADS; i++)
        stopped += status_of(shared->threads[i], "voluntary_ctxt_switches") != before[i];
    ck_assert_int_eq(stopped, 1);
    finish_child(child);
}

START_TEST(nothing_is_stopped_when_reading_is_sure_to_fail)
{
    static const char *const CAUSES[] = {"CAP_SYS_ADMIN", "under a filter itself", "debugger"};
    pid_t child = start_child(SYS_connect, wait_in_epoll);

    if (_i == 0)
        drop_admin();
    else if (_i == 1)
        forbid(HARMLESS);
    else
        ck_assert_int_eq(ptrace(PTRACE_SEIZE, child, 0, 0), 0);

    int64_t before = status_of(child, "voluntary_ctxt_switches");
    assert_refused(child, false, CAUSES[_i]);
    ck_assert_ptr_nonnull(strstr(error.text, "--force"));
    ck_assert_int_eq(filters_check(child, true, &forbidden, &error), 0);
    ck_assert_uint_eq(forbidden, 0);
    ck_assert_int_eq(status_of(child, "voluntary_ctxt_switches"), before);
    finish_child(child);
}

// The names of the calls that are missed under a filter which kills for one or two.
static void assert_missed(int first, int second, const char *expected)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct forbidden_calls calls = {0};

    attach_calls_try_filter(&calls, program, COUNT_OF(program));
    char *names = attach_calls_list(attach_calls_missed(calls));
    ck_assert_str_eq(names, expected);
    free(names);
}

START_TEST(only_calls_with_no_substitute_are_missed)
{
    assert_missed(SYS_flock, SYS_pwrite64, "");
    assert_missed(SYS_pread64, SYS_socket, "socket, pread64");
    assert_missed(SYS_mprotect, SYS_pwrite64, "mprotect, pwrite64");
}

static bool may_read_filters(void)
{
#ifdef __x86_64__
    char *own = status_read(AT_FDCWD, "/proc/self/status");
    bool may = status_capabilities(own, "CapEff") >> CAP_SYS_ADMIN & 1 &&
               status_number(own, "Seccomp", 0) == 0 && status_number(own, "NoNewPrivs", 0) == 0;

    free(own);
    return may && process_is_in_first_user_namespace();
#else
    return false;
#endif
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_calls_with_no_substitute_are_missed);
    if (!may_read_filters())
        return;

    tcase_add_loop_test(tests, a_wait_goes_on_as_if_nothing_had_happened, 0, COUNT_OF(WAITS));
    tcase_add_test(tests, every_signal_arrives_and_nothing_else_interrupts);
    tcase_add_test(tests, killing_the_commands_group_at_any_moment_interrupts_nothing);
    tcase_add_test(tests, a_stopped_process_stays_stopped);
    tcase_add_test(tests, a_thread_in_the_middle_of_a_write_is_left_alone);
    tcase_add_test(tests, one_threads_filter_counts_although_the_others_have_as_many);
    tcase_add_test(tests, one_stop_is_enough_where_no_thread_can_add_a_filter);
    tcase_add_loop_test(tests, nothing_is_stopped_when_reading_is_sure_to_fail, 0, 3);
}
