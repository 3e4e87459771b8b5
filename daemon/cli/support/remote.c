#include "daemon/cli/support/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/recording.h"
#include "daemon/server/server.h"
#include "daemon/server/socket/wire.h"

// A temporary daemon may be on its way out, or another command's on its way in.
enum { START_ATTEMPTS = 100, START_PAUSE_MICROSECONDS = 20000 };

// In `heaptapd & heaptap start`, the daemon is not listening yet.
enum { CALL_ATTEMPTS = 50 };

const struct option_spec REMOTE_OPTIONS[] = {
    {"socket", 0, "PATH", option_text, offsetof(struct remote, socket),
     "the daemon's socket; otherwise $" SOCKET_VARIABLE ",\nor the default"},
    {0},
};

void answer_free(struct answer *answer)
{
    control__reply__free_unpacked(answer->reply, NULL);
    profile_destroy(answer->profile);
    *answer = (struct answer){0};
}

static bool is_absent(int result)
{
    return result == -ENOENT || result == -ECONNREFUSED;
}

// The daemon is handed the user's folders, so it must be the user's or root's.
static int check_owner(int socket, const char *path, struct error *error)
{
    struct ucred peer = {0};

    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (peer.uid == 0 || peer.uid == geteuid())
        return socket;
    close(socket);
    return error_set(error, EPERM,
                     "the daemon on %s is user %u's; run heaptap as that user, or choose another "
                     "--socket",
                     path, peer.uid);
}

static int connect_to_daemon(const struct runtime_paths *paths, struct error *error)
{
    const char *path = paths->socket;
    int socket = wire_connect(path);

    if (is_absent(socket) && paths->is_default) {
        path = SYSTEM_SOCKET;
        socket = wire_connect(path);
    }
    if (is_absent(socket))
        return error_set(error, ECONNREFUSED,
                         "no daemon is listening on %s; start 'heaptapd', or use 'heaptap record "
                         "-p', which needs none",
                         paths->socket);
    if (socket < 0)
        return error_set(error, -socket, "cannot reach the daemon on %s: %m", path);
    return check_owner(socket, path, error);
}

static int receive_exactly(int socket, void *bytes, size_t size, int *file)
{
    for (size_t done = 0; done < size;) {
        ssize_t received = wire_receive(socket, (char *)bytes + done, size - done, 0, file);
        if (received <= 0 && received != -EINTR)
            return -ECONNRESET;
        done += received > 0 ? (size_t)received : 0;
    }
    return 0;
}

static int receive_reply(int socket, Control__Reply **reply, int *file, struct error *error)
{
    struct control_header header;

    if (receive_exactly(socket, &header, sizeof header, file) < 0)
        return error_set(error, ECONNRESET, "the daemon went away before it answered; see its log");

    if (header.magic == CONTROL_MAGIC && header.size <= MAX_CONTROL_MESSAGE) {
        uint8_t *bytes = memory_zeroed(header.size, 1);
        if (receive_exactly(socket, bytes, header.size, file) == 0)
            *reply = control__reply__unpack(NULL, header.size, bytes);
        free(bytes);
    }
    if (!*reply)
        return error_set(error, EPROTO, "what answers on that socket is not heaptapd");
    if ((*reply)->version != CONTROL_VERSION)
        return error_set(error, EPROTO,
                         "the daemon speaks version %u and this heaptap version %u; restart "
                         "heaptapd from the same release as heaptap",
                         (*reply)->version, CONTROL_VERSION);
    return 0;
}

static int receive_answer(int socket, struct answer *answer, struct error *error)
{
    int file = -1;

    *answer = (struct answer){0};
    int result = receive_reply(socket, &answer->reply, &file, error);
    if (result == 0 && file >= 0)
        result = recording_read(file, "the daemon's recording", &answer->profile, error);
    else if (result == 0 && answer->reply->error[0])
        result = error_set(error, EINVAL, "%s", answer->reply->error);

    descriptor_close(file);
    if (result < 0)
        answer_free(answer);
    return result;
}

// These two return the connection, which is still open.
static int send_request(const struct runtime_paths *paths, Control__Request *request, int folder,
                        struct error *error)
{
    int socket = connect_to_daemon(paths, error);

    if (socket < 0)
        return socket;
    request->version = CONTROL_VERSION;
    int result = wire_send_message(socket, &request->base, folder);
    if (result >= 0)
        return socket;
    close(socket);
    return error_set(error, result == -EPIPE ? ECONNRESET : -result,
                     "cannot send the daemon a request: %m");
}

static int exchange(const struct runtime_paths *paths, Control__Request *request, int folder,
                    struct answer *answer, struct error *error)
{
    int socket = send_request(paths, request, folder, error);

    if (socket < 0)
        return socket;
    int result = receive_answer(socket, answer, error);
    if (result == 0 && request->action != CONTROL__REQUEST__ACTION__LIST &&
        answer->reply->n_sessions != 1) {
        answer_free(answer);
        result = error_set(error, EPROTO, "the daemon's answer names no session");
    }
    if (result < 0)
        close(socket);
    return result < 0 ? result : socket;
}

int remote_call(const struct remote *remote, Control__Request *request, int folder,
                struct answer *answer, struct error *error)
{
    struct runtime_paths paths;
    int result = endpoint_find_paths(&paths, remote->socket, error);

    if (result < 0)
        return result;
    for (int attempt = 1;; attempt++) {
        result = exchange(&paths, request, folder, answer, error);
        if (result != -ECONNREFUSED || attempt == CALL_ATTEMPTS)
            break;
        usleep(START_PAUSE_MICROSECONDS);
    }
    return result < 0 ? result : close(result);
}

int remote_fetch(const struct remote *remote, Control__Request *request, uint64_t timeout,
                 int *file, struct error *error)
{
    struct runtime_paths paths;
    Control__Reply *reply = NULL;
    int socket = endpoint_find_paths(&paths, remote->socket, error);

    if (socket < 0 || (socket = send_request(&paths, request, -1, error)) < 0)
        return socket;
    int milliseconds = timeout ? (int)(timeout / MILLISECOND) : -1;
    int result = poll(&(struct pollfd){socket, POLLIN}, 1, milliseconds) == 0
                     ? error_set(error, ETIMEDOUT, "the daemon did not answer in time")
                     : receive_reply(socket, &reply, file, error);
    if (result == 0 && reply->error[0])
        result = error_set(error, EINVAL, "%s", reply->error);
    control__reply__free_unpacked(reply, NULL);
    close(socket);
    return result;
}

static int require_profile(struct answer *answer, struct error *error)
{
    if (answer->profile && answer->reply->n_sessions == 1)
        return 0;
    answer_free(answer);
    return error_set(error, EIO, "the daemon's answer came with no recording; see its log");
}

int remote_ask(const struct remote *remote, Control__Request__Action action, const char *session,
               const char *snapshot_name, struct answer *answer, struct error *error)
{
    Control__Request request = CONTROL__REQUEST__INIT;

    request.action = action;
    request.session = (char *)session;
    if (snapshot_name)
        request.snapshot_name = (char *)snapshot_name;
    int result = remote_call(remote, &request, -1, answer, error);
    return result < 0 ? result : require_profile(answer, error);
}

// It leaves our terminal and our descriptors, so that it can serve others after we have gone.
static void become_daemon(struct endpoint *endpoint)
{
    enum { LOCK = 3, SOCKET = 4, SPARE = 10 };
    int lock = fcntl(endpoint->lock, F_DUPFD, SPARE);
    int socket = fcntl(endpoint->socket, F_DUPFD, SPARE);
    int null = open("/dev/null", O_RDWR);
    sigset_t none;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    endpoint->lock = dup2(lock, LOCK);
    endpoint->socket = dup2(socket, SOCKET);
    closefrom(SOCKET + 1);

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_NAME, "heaptapd");
    _exit(chdir("/") < 0 ||
          server_run(endpoint, &(struct server_options){DEFAULT_MAX_MEMORY, true}) < 0);
}

static int start_temporary_daemon(const struct runtime_paths *paths, struct error *error)
{
    struct endpoint endpoint;
    int result = endpoint_open(&endpoint, paths, error);

    if (result < 0)
        return result;
    pid_t child = fork();
    if (child == 0) {
        if (setsid() >= 0 && fork() == 0)
            become_daemon(&endpoint);
        _exit(0);
    }

    result = child < 0 ? error_set(error, errno, "cannot start a daemon: %m") : 0;
    close(endpoint.lock);
    close(endpoint.socket);
    if (child > 0)
        waitpid(child, NULL, 0);
    return result;
}

// Returns the connection, as exchange() does.
static int start_with_any_daemon(const struct remote *remote, struct settings *settings,
                                 bool is_tied, struct answer *answer, struct error *error)
{
    Control__Request request = CONTROL__REQUEST__INIT;
    struct runtime_paths paths;

    request.action = CONTROL__REQUEST__ACTION__START;
    request.settings = &settings->message;
    request.is_tied = is_tied;
    int result = endpoint_find_paths(&paths, remote->socket, error);
    if (result < 0)
        return result;

    for (int attempt = 0; attempt < START_ATTEMPTS; attempt++) {
        result = exchange(&paths, &request, settings->folder, answer, error);
        if (result >= 0)
            return result;

        int started = result == -ECONNREFUSED ? start_temporary_daemon(&paths, error) : result;
        if (started < 0 && started != -ECONNRESET && started != -EADDRINUSE)
            return started;
        if (started < 0)
            usleep(START_PAUSE_MICROSECONDS);
    }
    return error_set(error, ETIMEDOUT, "cannot keep a daemon running on %s; try 'heaptapd'",
                     paths.socket);
}

int remote_start(const struct remote *remote, struct settings *settings, struct answer *answer,
                 struct error *error)
{
    Control__Request request = CONTROL__REQUEST__INIT;

    request.action = CONTROL__REQUEST__ACTION__START;
    request.settings = &settings->message;
    int result = remote_call(remote, &request, settings->folder, answer, error);
    if (result != -ECONNREFUSED || settings->names.count > 0 || settings->all)
        return result;
    result = start_with_any_daemon(remote, settings, false, answer, error);
    return result < 0 ? result : close(result);
}

int remote_forward(const struct remote *remote, const char *session, struct session_id *id,
                   struct error *error)
{
    Control__Request request = CONTROL__REQUEST__INIT;
    struct runtime_paths paths;
    struct answer answer;

    request.action = CONTROL__REQUEST__ACTION__FORWARD;
    request.session = (char *)session;
    int result = endpoint_find_paths(&paths, remote->socket, error);
    if (result >= 0)
        result = exchange(&paths, &request, -1, &answer, error);
    if (result < 0)
        return result;

    const Control__Session *found = answer.reply->sessions[0];
    *id = (struct session_id){.daemon_pid = found->daemon_pid};
    snprintf(id->name, sizeof id->name, "%s", session);
    if (found->ended_because[0]) {
        close(result);
        result =
            error_set(error, ESRCH, "session %s is over because %s", session, found->ended_because);
    }
    answer_free(&answer);
    return result;
}

int remote_start_tied(const struct remote *remote, struct settings *settings,
                      struct tied_session *session, struct error *error)
{
    struct answer answer;

    session->socket = start_with_any_daemon(remote, settings, true, &answer, error);
    if (session->socket < 0)
        return session->socket;
    session->descendants = answer.reply->sessions[0]->descendants;
    snprintf(session->id, sizeof session->id, "%s", answer.reply->sessions[0]->id);
    answer_free(&answer);
    return 0;
}

int remote_finish_tied(struct tied_session *session, struct answer *answer, struct error *error)
{
    shutdown(session->socket, SHUT_WR);
    int result = receive_answer(session->socket, answer, error);
    close(session->socket);
    return result < 0 ? result : require_profile(answer, error);
}
