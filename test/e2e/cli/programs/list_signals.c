// Prints its pid, and then the number of each signal that it gets, a line each. It ends after
// SIGRTMAX. With an argument, it first leaves its process group.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    sigset_t all;
    int number = 0;

    (void)argv;
    sigfillset(&all);
    sigdelset(&all, SIGTSTP);
    sigdelset(&all, SIGCONT);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (argc > 1)
        setpgid(0, 0);

    setlinebuf(stdout);
    printf("%d\n", getpid());
    while (number != SIGRTMAX && sigwait(&all, &number) == 0)
        printf("%d\n", number);
    return 0;
}
