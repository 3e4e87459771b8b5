#include "daemon/server/witness.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/presence.h"
#include "daemon/base/memory.h"

// It does not answer if someone has stopped it.
static const struct timeval ANSWER_LIMIT = {2, 0};

static pid_t spawn(const char *program, int socket, char *variable)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    pid_t pid;

    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    int code = posix_spawn(&pid, program, &actions, &attributes, (char *[]){WITNESS_PROGRAM, NULL},
                           (char *[]){variable, NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code == 0 ? pid : 0;
}

struct witness witness_start(const char *program, const char *socket_path)
{
    int ends[2];

    if (!program || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return (struct witness){0};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &ANSWER_LIMIT, sizeof ANSWER_LIMIT);

    char *variable = socket_path ? memory_format(RECORD_VARIABLE "=%s", socket_path) : NULL;
    struct witness witness = {spawn(program, ends[1], variable), ends[0]};
    free(variable);
    close(ends[1]);
    if (!witness.pid)
        close(ends[0]);
    return witness;
}

void witness_stop(struct witness *witness)
{
    if (!witness->pid)
        return;

    // If it has been reaped, its pid may be someone else's.
    if (waitpid(witness->pid, NULL, WNOHANG) == 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    close(witness->socket);
    *witness = (struct witness){0};
}

bool witness_has_seen(struct witness *witness, int number, pid_t sender)
{
    pid_t seen;

    if (!witness->pid)
        return false;
    if (send(witness->socket, &number, sizeof number, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(witness->socket, &seen, sizeof seen, 0)) != sizeof seen) {
        witness_stop(witness);
        return false;
    }
    return seen >= 0 && (sender == ANY_SENDER || seen == sender);
}
