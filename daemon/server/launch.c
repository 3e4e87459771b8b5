#include "daemon/server/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/temporary_folder.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/budget.h"
#include "daemon/server/exit_scans.h"
#include "daemon/server/session/exec_watch.h"
#include "daemon/server/session/internal.h"
#include "daemon/server/signal_relay.h"
#include "daemon/server/socket/wire.h"
#include "daemon/server/survivors.h"

static const struct timeval TICK_PERIOD = {0, 10000};

struct launch {
    struct launch_options *options;
    struct launch_result *result;
    struct event_base *base;
    struct listener *listener; // NULL once the session has stopped
    struct session *session;
    struct signal_relay *relay; // NULL once the command has ended
    struct exec_watch *exec_watch;
    struct launch_budget budget;
    uint64_t start;    // ours, as in `struct process`
    bool must_reap;    // a stopped child may be hiding others that have exited
    bool is_finishing; // only the session's end is still waited for
};

// The command may drop its privileges, so anyone may connect who knows the name. It is bound
// under another, because /proc/net/unix shows everyone the name that a socket was bound with.
static int listen_in(struct private_socket *socket, const char *parent)
{
    char folder[SOCKET_PATH_SIZE - 20];
    char bound[SOCKET_PATH_SIZE];
    unsigned long long secret = 0;
    struct stat status;

    if (!parent || parent[0] != '/' ||
        snprintf(folder, sizeof folder, "%s/heaptap.XXXXXX", parent) >= (int)sizeof folder)
        return -ENAMETOOLONG;
    if (getrandom(&secret, sizeof secret, 0) < 0)
        return -errno;
    socket->lock = temporary_folder_create(folder, S_IRWXU);
    if (socket->lock < 0)
        return socket->lock;
    snprintf(bound, sizeof bound, "%s/socket", folder);
    snprintf(socket->path, sizeof socket->path, "%s/%016llx", folder, secret);

    socket->fd = wire_listen(bound, DEFFILEMODE);
    if (socket->fd >= 0 && rename(bound, socket->path) == 0 && fstat(socket->lock, &status) == 0 &&
        fchmod(socket->lock, status.st_mode | S_IXGRP | S_IXOTH) == 0)
        return 0;

    int result = socket->fd < 0 ? socket->fd : -errno;
    private_socket_remove(socket);
    return result;
}

int private_socket_open(struct private_socket *socket, struct error *error)
{
    const char *parents[] = {"/dev/shm", "/tmp", getenv("TMPDIR")};
    int first_failure = 0;

    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        int result = listen_in(socket, parents[i]);
        if (result == 0)
            return 0;
        first_failure = first_failure ? first_failure : result;
    }
    return error_set(error, -first_failure,
                     "cannot make a socket in /dev/shm, /tmp or $TMPDIR: %m");
}

void private_socket_remove(struct private_socket *socket)
{
    descriptor_close(descriptor_take(&socket->fd));
    if (!socket->path[0])
        return;

    *strrchr(socket->path, '/') = '\0';
    temporary_folder_remove(socket->path);
    close(socket->lock);
    socket->path[0] = '\0';
}

static void on_hello(void *context, struct pending_client *pending)
{
    struct launch *launch = context;
    bool is_command = pending->process.pid == launch->options->command;
    pid_t own_pid = exec_watch_take_hello(launch->exec_watch, pending->process.pid);

    if (pending->version != STREAM_VERSION) {
        session_note_mismatch(launch->session, pending);
        return;
    }
    if (launch->options->settings->ignores_children && !is_command)
        return;
    session_release_replaced(launch->session, pending);
    if (!session_add_client(launch->session, pending) && is_command)
        launch->result->was_refused = true;

    struct client *client = session_find_client(launch->session, pending->process.pid);
    if (client) {
        client->exec_watch = launch->exec_watch;
        client->own_pid = own_pid;
    }
}

// From here on a new process is refused at once, instead of waiting for an answer.
static void stop_listening(struct launch *launch)
{
    if (launch->listener)
        listener_destroy(launch->listener);
    launch->listener = NULL;
}

static void finish(struct launch *launch)
{
    const struct launch_options *options = launch->options;
    struct session *session = launch->session;

    launch->is_finishing = true;
    if (session->state == SESSION_ENDED)
        event_base_loopbreak(launch->base);
    if (session->state != SESSION_RUNNING)
        return;

    exec_watch_check(launch->exec_watch, true);
    if (!options->settings->ignores_children)
        survivors_note(session, launch->listener, options->socket.path, launch->start,
                       options->waits_for_all ? "" : "; 'heaptap record --wait-all' follows them");
    session_stop(session, "the command ended");
    stop_listening(launch);
}

// A session that reaches its budget ends, and the command runs on.
static void end_relay(struct launch *launch)
{
    if (launch->relay)
        signal_relay_destroy(launch->relay);
    launch->relay = NULL;
    witness_stop(&launch->options->witness);
}

// The child is looked at before it is reaped, while /proc still has its name.
//
// While another of our threads traces a child, waitid() reports that child's stop whatever it is
// asked for. To collect the stop would take away the child's signal, so the next tick tries again.
static void reap(struct launch *launch)
{
    const int options = WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD;
    siginfo_t child = {0};
    int result;

    while ((result = waitid(P_ALL, 0, &child, options)) == 0 && child.si_pid &&
           child.si_code != CLD_TRAPPED) {
        int status = child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : child.si_status;
        struct client *client = session_find_client(launch->session, child.si_pid);
        if (client) {
            client_set_exit_status(client, status);
            session_release(launch->session, client);
        }
        if (child.si_pid == launch->options->command) {
            launch->result->wait_status = status;
            end_relay(launch);
        }
        waitpid(child.si_pid, NULL, 0);
    }
    launch->must_reap = result == 0 && child.si_pid;
    if (!launch->relay && (result < 0 || !launch->options->waits_for_all))
        finish(launch);
}

static void on_tick(evutil_socket_t fd, short events, void *argument)
{
    struct launch *launch = argument;

    (void)fd, (void)events;
    if (launch->session->state == SESSION_RUNNING) {
        exec_watch_check(launch->exec_watch, false);
        budget_enforce_launch(&launch->budget, launch->session);
    }
    if (launch->session->state != SESSION_RUNNING)
        stop_listening(launch);
    if (launch->must_reap)
        reap(launch);
}

// Our own writes raise SIGPIPE and SIGXFSZ, and our own limit SIGXCPU.
static bool is_our_own(const struct signalfd_siginfo *info)
{
    return (pid_t)info->ssi_pid == getpid() ||
           (info->ssi_signo == SIGXCPU && info->ssi_code == SI_KERNEL);
}

static void on_signal(evutil_socket_t fd, short events, void *argument)
{
    struct launch *launch = argument;
    struct signalfd_siginfo info;

    (void)events;
    if (read(fd, &info, sizeof info) != sizeof info || is_our_own(&info))
        return;

    if (info.ssi_signo == SIGCHLD)
        reap(launch);
    else if (launch->relay)
        signal_relay_take(launch->relay, &info);
    else if (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGURG) // which end no process
        finish(launch);
}

static void on_done(void *context, struct session *session, struct job *job)
{
    struct launch *launch = context;

    if (session->state != SESSION_ENDED)
        return;
    launch->result->profile = job->profile;
    launch->result->write_status = job->status;
    launch->result->write_error = job->error;
    job->profile = NULL;
    if (launch->is_finishing)
        event_base_loopbreak(launch->base);
}

static void run_loop(struct launch *launch)
{
    struct launch_options *options = launch->options;
    struct listener_handlers handlers = {on_hello, NULL, launch};
    struct event *signals =
        event_new(launch->base, options->signals, EV_READ | EV_PERSIST, on_signal, launch);
    struct event *timer = event_new(launch->base, -1, EV_PERSIST, on_tick, launch);

    budget_fit_rings(&launch->budget, launch->session);
    launch->listener =
        listener_create(launch->base, descriptor_take(&options->socket.fd), &handlers);
    launch->relay = signal_relay_create(launch->base, options->command, &options->witness);
    event_add(signals, NULL);
    event_add(timer, &TICK_PERIOD);
    event_base_dispatch(launch->base);
    event_free(timer);
    event_free(signals);
}

int launch_serve(struct launch_options *options, struct launch_result *result, struct error *error)
{
    struct launch launch = {options, result, listener_create_base()};
    struct rights owner = {geteuid(), getegid()};

    if (!launch.base)
        return error_set(error, errno, "cannot start an event loop: %m");
    launch.budget = budget_for_launch(options->max_memory);
    launch.start = process_start(getpid());
    struct session_options session_options = {
        launch.base,        {launch.start, (uint32_t)getpid()},
        .is_launch = true,  .command = options->command,
        .on_done = on_done, .context = &launch};

    int status = session_create(&launch.session, &session_options, options->settings, &owner,
                                &options->folder, error);
    if (status == 0) {
        struct exit_scans *scans =
            launch.session->scans_at_exit ? exit_scans_create(launch.base, launch.session) : NULL;
        launch.session->scans_at_exit = scans;
        launch.exec_watch = exec_watch_create(launch.session, options->settings->ignores_children);
        exec_watch_expect_command(launch.exec_watch, options->command, options->program);
        run_loop(&launch);
        exit_scans_destroy(scans);
        exec_watch_destroy(launch.exec_watch);
        session_destroy(launch.session);
    }
    event_base_free(launch.base);
    return status;
}
