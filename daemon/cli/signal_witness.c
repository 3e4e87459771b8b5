// The program behind daemon/server/witness.h. It starts with all signals blocked. Its standard
// input is a socket, over which it is sent a signal's number. It takes that signal if it is
// pending, and answers with the sender's pid, or with -1.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/presence.h"

static pid_t take_signal(int number)
{
    siginfo_t info;
    sigset_t wanted;

    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    return sigtimedwait(&wanted, &info, &(struct timespec){0}) == number ? info.si_pid : -1;
}

int main(void)
{
    char *socket = getenv(RECORD_VARIABLE);
    int number;

    while (read(STDIN_FILENO, &number, sizeof number) == sizeof number) {
        pid_t sender = take_signal(number);
        if (write(STDIN_FILENO, &sender, sizeof sender) < 0)
            break;
    }

    // The recorder has died. If it had ended in good order, it would have killed us.
    if (socket && unlink(socket) == 0 && strchr(socket, '/')) {
        *strrchr(socket, '/') = '\0';
        rmdir(socket);
    }
    return 0;
}
