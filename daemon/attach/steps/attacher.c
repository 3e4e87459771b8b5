#include "daemon/attach/steps/attacher.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/attach/gates/gates.h"
#include "daemon/attach/steps/handover.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"

// A stub that cannot reach us says nothing, so each is looked at this often.
static const uint64_t LOOK_PERIOD = 100 * MILLISECOND;

// A process whose stub has called, and has yet to say how it went.
struct caller {
    int socket;
    struct process process;
    struct attach_plan *plan; // NULL for a child that has its parent's gates
};

typedef ARRAY(pid_t) pid_list;

struct work {
    struct attacher *attacher;
    struct handover handover;
    ARRAY(struct caller) callers;
    int reports, signals;
    uint64_t start; // of the attacher, as in `struct process`
};

static bool is_waiting(const struct attach_plan *plan)
{
    return plan->memory >= 0;
}

static void report(const struct work *work, const struct process *process,
                   enum attach_progress event, const char *cause)
{
    struct attach_report message = {process->pid, event};

    error_set(&message.error, 0, "%s", cause);
    if (event == ATTACH_FAILED)
        work->attacher->on_failure(work->attacher->context, process, cause);

    // The command may have gone, or stopped reading.
    send(work->reports, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void disarm(const struct stub *stub, int memory)
{
    stub_set_armed(stub, memory, false);
    gates_remove(&stub->config, memory);
}

// The plan whose stub a process has, since it was forked from that one; or NULL.
static struct attach_plan *find_inherited(const struct work *work, int memory)
{
    struct stub_config config;

    array_for_each (plan, &work->attacher->plans)
        if (pread(memory, &config, sizeof config, (off_t)plan->stub.config_address) ==
                sizeof config &&
            memcmp((void *)&config, (void *)&plan->stub.config, sizeof config) == 0)
            return plan;
    return NULL;
}

static struct attach_plan *find_waiting(const struct work *work, const struct process *process)
{
    array_for_each (plan, &work->attacher->plans)
        if (is_waiting(plan) && plan->process.pid == process->pid &&
            plan->process.start == process->start)
            return plan;
    return NULL;
}

static bool is_calling(const struct attach_plan *plan, int memory)
{
    struct stub_state state;

    return stub_read_state(&plan->stub, memory, &state) && state.busy & BUSY_IN_STUB &&
           !state.armed;
}

static bool is_served(const struct work *work, pid_t pid)
{
    array_for_each (caller, &work->callers)
        if (caller->process.pid == pid)
            return true;
    return false;
}

// Anyone can connect, so a caller is known by the stub in its memory.
static void answer(struct work *work, int socket)
{
    struct caller caller = {socket};
    struct ucred peer = {0};
    struct error error;

    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (process_read(peer.pid, &caller.process))
        caller.plan = find_waiting(work, &caller.process);
    int own_memory = caller.plan ? -1 : process_open(peer.pid, "mem", O_RDWR);
    int memory = caller.plan ? caller.plan->memory : own_memory;
    struct attach_plan *plan = caller.plan ? caller.plan : find_inherited(work, memory);

    if (plan && is_calling(plan, memory) && !is_served(work, peer.pid)) {
        gates_remove(&plan->stub.config, memory);
        if ((caller.plan || work->attacher->follows_children) && stub_grant(&plan->stub, memory)) {
            if (handover_send(&work->handover, socket, plan, &error) == 0) {
                *array_push(&work->callers) = caller;
                socket = -1;
            } else {
                report(work, &caller.process, ATTACH_FAILED, error.text);
                descriptor_close(caller.plan ? descriptor_take(&plan->memory) : -1);
            }
        }
    }
    descriptor_close(own_memory);
    descriptor_close(socket);
}

static void take_reply(struct work *work, struct caller *caller)
{
    char cause[sizeof(struct error)] = "";
    ssize_t size = recv(caller->socket, cause, sizeof cause - 1, MSG_DONTWAIT);

    if (size > 0)
        report(work, &caller->process, cause[0] ? ATTACH_FAILED : ATTACH_JOINED, cause);
    else if (process_is_alive(caller->process.pid, caller->process.start))
        report(work, &caller->process, ATTACH_FAILED,
               "it had no descriptors to spare, or gave up waiting for heaptap; try again");
    else if (caller->plan)
        report(work, &caller->process, ATTACH_FAILED, "it ended while it was loading the shim");
    if (caller->plan)
        close(descriptor_take(&caller->plan->memory));
    close(caller->socket);
    *caller = work->callers.items[--work->callers.count];
}

static void look_at_stubs(struct work *work)
{
    struct stub_state state;

    array_for_each (plan, &work->attacher->plans) {
        if (!is_waiting(plan) || is_served(work, plan->process.pid))
            continue;
        bool is_there = stub_read_state(&plan->stub, plan->memory, &state);
        if (is_there && (state.armed == 1 || state.busy & BUSY_IN_STUB))
            continue;

        gates_remove(&plan->stub.config, plan->memory);
        if (!is_there)
            report(work, &plan->process, ATTACH_GONE, "");
        else if (state.armed == DISARMED_BY_SANDBOX)
            report(work, &plan->process, ATTACH_FAILED,
                   "it began to enter a sandbox before it allocated; try again");
        else
            report(work, &plan->process, ATTACH_FAILED,
                   "it could not reach heaptap's socket: a security policy forbids that, or it has "
                   "no descriptor or memory to spare");
        close(descriptor_take(&plan->memory));
    }
}

static void forward(struct work *work, int socket)
{
    handover_forward(work->attacher->daemon, socket);
    close(socket);
}

static void accept_each(struct work *work, int listener,
                        void (*take)(struct work *work, int socket))
{
    enum { MOST_AT_ONCE = 64 };

    for (int socket, i = 0;
         i < MOST_AT_ONCE && (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; i++)
        take(work, socket);
}

// False once the session has ended.
static bool serve(struct work *work, int timeout)
{
    enum { FIRST_LISTENER = 2 };
    ARRAY(struct pollfd) wanted = {0};

    *array_push(&wanted) = (struct pollfd){work->attacher->daemon, POLLIN};
    *array_push(&wanted) = (struct pollfd){work->signals, POLLIN};
    array_for_each (network, &work->attacher->networks) {
        *array_push(&wanted) = (struct pollfd){network->own_listener, POLLIN};
        *array_push(&wanted) = (struct pollfd){network->session_listener, POLLIN};
    }
    size_t first_caller = wanted.count;
    array_for_each (caller, &work->callers)
        *array_push(&wanted) = (struct pollfd){caller->socket, POLLIN};

    poll(wanted.items, wanted.count, timeout);
    bool goes_on = !wanted.items[0].revents && !wanted.items[1].revents;
    for (size_t i = wanted.count; i-- > first_caller;)
        if (wanted.items[i].revents)
            take_reply(work, &work->callers.items[i - first_caller]);
    for (size_t i = FIRST_LISTENER; goes_on && i < first_caller; i++)
        if (wanted.items[i].revents)
            accept_each(work, wanted.items[i].fd, i % 2 == FIRST_LISTENER % 2 ? answer : forward);
    array_free(&wanted);
    return goes_on;
}

static bool is_any_waiting(const struct work *work)
{
    array_for_each (plan, &work->attacher->plans)
        if (is_waiting(plan))
            return true;
    return false;
}

static bool may_have_inherited_gates(const struct work *work, pid_t pid)
{
    uint64_t executable = process_start(pid) >= work->start ? process_executable(pid) : 0;
    bool is_alike = false;

    array_for_each (plan, &work->attacher->plans) {
        if (plan->process.pid == pid)
            return false;
        is_alike |= executable && executable == plan->executable;
    }
    return is_alike;
}

// A process that was forked from one that was armed has gates too. Its parent may have ended.
static void disarm_children(const struct work *work, pid_list *children)
{
    DIR *proc = opendir("/proc");

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        int memory =
            pid > 0 && may_have_inherited_gates(work, pid) ? process_open(pid, "mem", O_RDWR) : -1;
        const struct attach_plan *plan = memory < 0 ? NULL : find_inherited(work, memory);
        if (plan) {
            disarm(&plan->stub, memory);
            *array_push(children) = pid;
        }
        descriptor_close(memory);
    }
    if (proc)
        closedir(proc);
}

// A process takes its own hooks out when it next allocates, and frees the session's memory too. But
// it may be asleep, or have lost the right to change its code.
static void restore_code(const struct work *work)
{
    enum { GRACE_MICROSECONDS = 50000 };
    pid_list pids = {0};
    size_t hooked = 0;

    array_for_each (plan, &work->attacher->plans) {
        if (is_waiting(plan) && !is_served(work, plan->process.pid))
            disarm(&plan->stub, plan->memory);
        descriptor_close(descriptor_take(&plan->memory));
        if (process_is_alive(plan->process.pid, plan->process.start))
            *array_push(&pids) = plan->process.pid;
    }
    disarm_children(work, &pids);

    array_for_each (pid, &pids)
        if (plan_has_hooks_left(*pid, false))
            pids.items[hooked++] = *pid;
    if (hooked)
        usleep(GRACE_MICROSECONDS);
    for (size_t i = 0; i < hooked; i++)
        plan_has_hooks_left(pids.items[i], true);
    array_free(&pids);
}

// A descendant that has ended or called exec is no failure. Then its memory reads as empty.
static bool is_gone(const struct attach_plan *plan)
{
    return !plan->is_named && pread(plan->memory, &(char){0}, 1, 0) == 0;
}

static void run(struct work *work)
{
    struct attacher *attacher = work->attacher;
    bool goes_on = true;
    struct error error;

    // A stub waits with the loader's locks held, so all is made ready before the first is armed.
    array_for_each (plan, &attacher->plans)
        handover_prepare(&work->handover, plan);
    array_for_each (plan, &attacher->plans) {
        if (!goes_on || plan_carry_out(plan, attacher->own_socket, &error) < 0) {
            if (goes_on)
                report(work, &plan->process, is_gone(plan) ? ATTACH_GONE : ATTACH_FAILED,
                       error.text);
            close(descriptor_take(&plan->memory));
            continue;
        }
        report(work, &plan->process, ATTACH_ARMED, "");
        goes_on = serve(work, 0);
    }

    for (uint64_t next_look = 0; goes_on;) {
        goes_on = serve(work, is_any_waiting(work) ? (int)(LOOK_PERIOD / MILLISECOND) : -1);
        if (units_now() >= next_look) {
            look_at_stubs(work);
            next_look = units_now() + LOOK_PERIOD / 2;
        }
    }
    restore_code(work);
}

static bool is_kept(const struct work *work, int fd)
{
    array_for_each (plan, &work->attacher->plans)
        if (plan->memory == fd)
            return true;
    array_for_each (network, &work->attacher->networks)
        if (network->own_listener == fd || network->session_listener == fd)
            return true;
    return fd == work->reports || fd == work->attacher->daemon;
}

// Whoever reads the command's output, and a session that is tied to it, wait for those to close.
static void leave_command(struct work *work)
{
    DIR *open_files = opendir("/proc/self/fd");
    sigset_t signals;

    for (const struct dirent *entry; open_files && (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != dirfd(open_files) && !is_kept(work, fd))
            close(fd);
    }
    if (open_files)
        closedir(open_files);

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    work->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    prctl(PR_SET_NAME, "heaptap-attach");
}

int attacher_start(struct attacher *attacher)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid_t child = fork();
    if (child == 0) {
        struct work work = {attacher,
                            {attacher->shim, attacher->session_socket, attacher->session},
                            .reports = ends[1]};
        if (setsid() >= 0 && fork() == 0) {
            work.start = process_start(getpid());
            leave_command(&work);
            run(&work);
        }
        _exit(0);
    }

    int result = child < 0 ? -errno : ends[0];
    close(ends[1]);
    if (child < 0)
        close(ends[0]);
    else
        waitpid(child, NULL, 0);
    return result;
}
