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

#include "daemon/process/descriptor.h"
#include "daemon/server/session/internal.h"
#include "daemon/server/socket/wire.h"

struct launch {
    const struct launch_options *options;
    struct launch_result *result;
    struct event_base *base;
    struct listener *listener;
    struct session *session;
    bool has_command_connected;
    bool has_command_ended;
};

// The command may drop its privileges, so anyone may connect who knows the name. It is bound
// under another, because /proc/net/unix shows everyone the name that a socket was bound with.
static int listen_in(struct private_socket *socket, const char *parent)
{
    char folder[SOCKET_PATH_SIZE - 20];
    char bound[SOCKET_PATH_SIZE];
    unsigned long long secret = 0;

    if (!parent || parent[0] != '/' ||
        snprintf(folder, sizeof folder, "%s/heaptap.XXXXXX", parent) >= (int)sizeof folder)
        return -ENAMETOOLONG;
    if (getrandom(&secret, sizeof secret, 0) < 0 || !mkdtemp(folder))
        return -errno;
    snprintf(bound, sizeof bound, "%s/socket", folder);
    snprintf(socket->path, sizeof socket->path, "%s/%016llx", folder, secret);

    socket->fd = wire_listen(bound, DEFFILEMODE);
    if (socket->fd >= 0 && rename(bound, socket->path) == 0 &&
        chmod(folder, S_IRWXU | S_IXGRP | S_IXOTH) == 0)
        return 0;

    int result = socket->fd < 0 ? socket->fd : -errno;
    unlink(bound);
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

    unlink(socket->path);
    *strrchr(socket->path, '/') = '\0';
    rmdir(socket->path);
    socket->path[0] = '\0';
}

static void on_hello(void *context, struct pending_client *pending)
{
    struct launch *launch = context;
    bool is_command = pending->process.pid == launch->options->command;

    if (pending->version != STREAM_VERSION) {
        session_note_mismatch(launch->session, pending);
        return;
    }
    if (launch->options->ignores_children && !is_command)
        return;
    launch->has_command_connected |= is_command;
    session_release_replaced(launch->session, pending);
    session_add_client(launch->session, pending);
}

static void finish(struct launch *launch)
{
    struct session *session = launch->session;

    if (session->state != SESSION_RUNNING)
        return;

    // From here on a new process is refused at once, instead of waiting for an answer.
    listener_destroy(launch->listener);
    launch->listener = NULL;
    if (!launch->has_command_connected)
        session_note(session, false, launch->options->if_absent);

    array_for_each (client, &session->clients) {
        struct process process;
        if (process_read((*client)->pid, &process) && process.start == (*client)->start)
            *array_push(&launch->result->survivors) = process;
    }
    session_stop(session, "the command ended");
}

// The child is looked at before it is reaped, while /proc still has its name.
static void reap(struct launch *launch)
{
    siginfo_t child = {0};
    int result;

    while ((result = waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT)) == 0 && child.si_pid) {
        int status = child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : child.si_status;
        struct client *client = session_find_client(launch->session, child.si_pid);
        if (client) {
            client_set_exit_status(client, status);
            session_release(launch->session, client);
        }
        if (child.si_pid == launch->options->command) {
            launch->result->wait_status = status;
            launch->has_command_ended = true;
        }
        waitpid(child.si_pid, NULL, 0);
    }
    if (launch->has_command_ended && (result < 0 || !launch->options->waits_for_all))
        finish(launch);
}

static void on_signal(evutil_socket_t fd, short events, void *argument)
{
    struct launch *launch = argument;
    struct signalfd_siginfo info;

    (void)events;
    if (read(fd, &info, sizeof info) != sizeof info)
        return;

    // A terminal sends Ctrl-C to the command itself. It sends a hang-up to a session's leader
    // alone.
    bool has_reached_command = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP;
    if (info.ssi_signo == SIGCHLD)
        reap(launch);
    else if (launch->has_command_ended)
        finish(launch);
    else if (!has_reached_command && (pid_t)info.ssi_pid != launch->options->command)
        kill(launch->options->command, (int)info.ssi_signo);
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
    event_base_loopbreak(launch->base);
}

int launch_serve(struct launch_options *options, struct launch_result *result, struct error *error)
{
    struct launch launch = {options, result, listener_create_base()};
    struct rights owner = {geteuid(), getegid()};
    struct process self;

    if (!launch.base)
        return error_set(error, errno, "cannot start an event loop: %m");
    process_read(getpid(), &self);
    struct session_options session_options = {launch.base,
                                              {self.start, (uint32_t)self.pid},
                                              .is_launch = true,
                                              .on_done = on_done,
                                              .context = &launch};

    int status = session_create(&launch.session, &session_options, options->settings, &owner,
                                &options->folder, error);
    if (status == 0) {
        struct listener_handlers handlers = {on_hello, NULL, &launch};
        struct event *signals =
            event_new(launch.base, options->signals, EV_READ | EV_PERSIST, on_signal, &launch);
        launch.listener =
            listener_create(launch.base, descriptor_take(&options->socket.fd), &handlers);
        event_add(signals, NULL);
        event_base_dispatch(launch.base);
        event_free(signals);
        session_destroy(launch.session);
    }
    event_base_free(launch.base);
    return status;
}
