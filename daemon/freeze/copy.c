#include "daemon/freeze/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"
#include "daemon/process/status.h"

#ifdef __x86_64__

#include "daemon/freeze/borrowed.h"
#include "daemon/freeze/fork_stub.h"
#include "daemon/freeze/stubs.h"

// A fork takes about a second for every 50 GiB.
#define STEP_TIMEOUT (60 * SECOND)

enum { CALL_STOP = SIGTRAP | 0x80, CLONE_STOP = SIGTRAP | PTRACE_EVENT_CLONE << 8 };

static size_t stub_size(void)
{
    return (uintptr_t)fork_stub_end - (uintptr_t)fork_stub_code;
}

// An earlier stub is used again only if its frame is blank. One whose tracer died is not, since a
// signal's handler may have kept a thread in it ever since.
static bool write_frame(const struct image *image, uint64_t stub, struct fork_stub_frame frame)
{
    return pwrite(image->memory, &frame, sizeof frame,
                  (off_t)(stub + stub_size() - sizeof frame)) == sizeof frame;
}

// The stub must do for itself what the kernel does for an interrupted call.
static struct fork_stub_frame frame_for(const struct borrowed *thread)
{
    enum { SYSCALL_LENGTH = 2 };
    const struct user_regs_struct *old = &thread->registers;
    struct fork_stub_frame frame = {thread->signal_mask,
                                    old->rax,
                                    old->rcx,
                                    old->rdx,
                                    old->rsi,
                                    old->rdi,
                                    old->r9,
                                    old->r10,
                                    old->r11,
                                    old->rip};
    uint64_t code = (long)old->orig_rax >= 0 ? -old->rax : 0;

    if (code == ERESTARTSYS || code == ERESTARTNOINTR || code == ERESTARTNOHAND ||
        code == ERESTART_RESTARTBLOCK) {
        frame.rax = code == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : old->orig_rax;
        frame.rip -= SYSCALL_LENGTH;
    }
    return frame;
}

static int resume(pid_t thread, enum __ptrace_request how)
{
    ptrace(how, thread, 0, 0);
    return thread_stop_next_event(thread, STEP_TIMEOUT);
}

static bool is_signal(int event)
{
    return event > 0 && event < NSIG;
}

static int explain_event(int event, struct error *error)
{
    if (event == -ETIMEDOUT)
        return error_set(error, ETIMEDOUT, "its fork was held up in the kernel; try again");
    if (event < 0)
        return error_set(error, ESRCH, "it ended while it was being copied");
    return error_set(error, EAGAIN, "it was stopped while it was being copied; try again");
}

static int explain_clone(int code, struct error *error)
{
    return error_set(
        error, code == EAGAIN ? EDQUOT : code, "it cannot fork a copy (%s); %s", strerror(code),
        code == ENOMEM ? "free some memory" : "check its limits on processes, and its confinement");
}

// Lets a thread in the stub run up to its clone, and returns what that started. It goes from call
// to call, so that a failure is seen before the thread has left the stub.
static pid_t run_to_clone(struct thread_stop *stop, struct error *error)
{
    struct user_regs_struct now;
    unsigned long child;

    for (bool is_in_call = false;;) {
        int event = resume(stop->thread, PTRACE_SYSCALL);
        if (event == CLONE_STOP && ptrace(PTRACE_GETEVENTMSG, stop->thread, 0, &child) == 0)
            return (pid_t)child;
        if (is_signal(event))
            stop->signal = event; // SIGSTOP, which cannot be blocked
        if (event < 0 || stop->signal)
            return explain_event(event, error);

        is_in_call ^= event == CALL_STOP;
        if (event == CALL_STOP && !is_in_call &&
            ptrace(PTRACE_GETREGS, stop->thread, 0, &now) == 0 && now.orig_rax == SYS_clone &&
            -now.rax != ERESTARTNOINTR)
            return explain_clone((int)-now.rax, error);
    }
}

// One write of the registers hands the thread to the stub. Its mask is set only after that, since
// only the stub would set it back. The stub blocks signals too, but too late for one that is
// pending.
static bool enter_stub(const struct borrowed *thread, uint64_t stub, pid_t orphan)
{
    struct user_regs_struct registers = thread->registers;
    pid_t id = thread->stop->thread;
    uint64_t all = UINT64_MAX;

    registers.rip = stub;
    registers.orig_rax = UINT64_MAX; // no call to make again
    registers.r9 = (uint64_t)orphan << 32 | thread->may_close_range;
    return ptrace(PTRACE_SETOPTIONS, id, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE) == 0 &&
           ptrace(PTRACE_SETREGS, id, 0, &registers) == 0 &&
           ptrace(PTRACE_SETSIGMASK, id, sizeof all, &all) == 0;
}

// Puts the thread back in a stop like its first, after which the kernel deals with its interrupted
// call and its signals as if it had never been away.
static bool leave_stub(const struct borrowed *thread)
{
    pid_t id = thread->stop->thread;

    if (!thread->stop->signal) {
        ptrace(PTRACE_INTERRUPT, id, 0, 0);
        if (resume(id, PTRACE_CONT) >> 8 != PTRACE_EVENT_STOP)
            return false;
    }
    return ptrace(PTRACE_SETSIGMASK, id, sizeof thread->signal_mask, &thread->signal_mask) == 0 &&
           ptrace(PTRACE_SETREGS, id, 0, &thread->registers) == 0;
}

static pid_t start_parent(const struct image *image, const struct borrowed *thread, pid_t orphan,
                          struct error *error)
{
    uint64_t stub = stubs_place(image, thread->stop->thread, fork_stub_code, fork_stub_end);

    if (!stub || !write_frame(image, stub, frame_for(thread)))
        return error_set(error, ENOSPC,
                         "its code has no room for the few bytes that fork it, or cannot be "
                         "written to; restart it");
    if (!enter_stub(thread, stub, orphan))
        return explain_event(-ESRCH, error);

    pid_t parent = run_to_clone(thread->stop, error);
    if (parent == -ETIMEDOUT)
        return parent;
    if (!leave_stub(thread))
        return explain_event(-ESRCH, error);
    write_frame(image, stub, (struct fork_stub_frame){0});
    return parent;
}

// Leaves the new thread stopped. With an orphan, it is to reap that and fork nothing.
static int add_parent(struct thread_stop *parent, const struct image *image,
                      struct stopped_threads *threads, pid_t orphan, struct error *error)
{
    struct borrowed thread;

    int result = borrowed_choose(&thread, threads, image->memory, error);
    if (result == 0)
        result = start_parent(image, &thread, orphan, error);
    if (result < 0)
        return result;

    *parent = (struct thread_stop){result};
    int event = thread_stop_next_event(parent->thread, STEP_TIMEOUT);
    return event < 0 ? explain_event(event, error) : 0;
}

// The parent is let go at once. Were it traced, the process could not finish exiting.
int copy_make(struct copy *copy, const struct image *image, struct stopped_threads *threads,
              struct error *error)
{
    struct thread_stop parent = {0};

    int result = add_parent(&parent, image, threads, 0, error);
    if (result == 0)
        result = run_to_clone(&parent, error);
    if (parent.thread)
        thread_stop_end(&parent);
    if (result > 0)
        *copy = (struct copy){result, parent.thread};
    return result < 0 ? result : 0;
}

int copy_adopt(struct copy *copy, const struct image *image, struct stopped_threads *threads,
               struct error *error)
{
    struct thread_stop parent = {0};

    int result = add_parent(&parent, image, threads, process_own_pid(copy->pid), error);
    if (parent.thread)
        thread_stop_end(&parent);
    copy->parent = parent.thread;
    return result;
}

#else

int copy_make(struct copy *copy, const struct image *image, struct stopped_threads *threads,
              struct error *error)
{
    (void)copy, (void)image, (void)threads;
    return error_set(error, ENOTSUP, "heaptap can copy a process only on x86-64");
}

int copy_adopt(struct copy *copy, const struct image *image, struct stopped_threads *threads,
               struct error *error)
{
    return copy_make(copy, image, threads, error);
}

#endif

// Attaching takes the same lock before it uses the slack.
static bool lock(int memory)
{
    enum { ATTEMPTS = 400, PAUSE_MICROSECONDS = 5000 };

    for (int i = 0; flock(memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++) {
        if (i == ATTEMPTS)
            return false;
        usleep(PAUSE_MICROSECONDS);
    }
    return true;
}

int copy_prepare(struct image *image, pid_t thread, struct error *error)
{
    *image = (struct image){thread, process_open(thread, "mem", O_RDWR)};

    if (image->memory < 0)
        return error_set(error, errno, "its memory cannot be opened (%m); run heaptap with sudo");
    if (!lock(image->memory))
        return error_set(error, EBUSY,
                         "a heaptap that attaches is waiting for it to allocate; try again");
    return image_open(image, thread, image->memory, error);
}

void copy_unprepare(struct image *image)
{
    image_free(image);
    descriptor_close(descriptor_take(&image->memory));
}

void copy_settle(pid_t copy)
{
    int score = process_open(copy, "oom_score_adj", O_WRONLY);

    if (score >= 0)
        dprintf(score, "1000");
    descriptor_close(score);
    thread_stop_next_event(copy, THREAD_STOP_TIMEOUT);
}

bool copy_is_alive(pid_t copy)
{
    return thread_stop_next_event(copy, 0) != -ESRCH;
}

// Its parent gets to reap it only after its tracer has, and until then its pid is no one else's.
void copy_end(pid_t copy)
{
    siginfo_t event;

    if (kill(copy, SIGKILL) < 0)
        ptrace(PTRACE_DETACH, copy, 0, 0);
    else if (thread_stop_next_event(copy, THREAD_STOP_TIMEOUT) == -ESRCH)
        waitid(P_PID, (id_t)copy, &event, WEXITED | WNOHANG | __WALL);
}

bool copy_is_orphan(const struct copy *copy, pid_t pid)
{
    for (uint64_t end = units_now() + 100 * MILLISECOND; !thread_has_exited(copy->parent);
         usleep(100))
        if (units_now() > end)
            return false;

    char *status = status_read(AT_FDCWD, "/proc/%d/status", copy->pid);
    bool is_left = status_has_exited(status) && status_number(status, "PPid", 0) == pid;
    free(status);
    return is_left;
}
