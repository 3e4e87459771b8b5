// Prints the pid of a child that outlives it, and ends at once.
//
//   detach fork    the child is connecting just then
//   detach spawn   it is in the middle of exec
//   detach quiet   it has yet to connect, and never does
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    pid_t child = 0;

    if (argc == 2 && strcmp(argv[1], "spawn") == 0)
        posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], NULL}, environ);
    else if (argc == 2)
        child = strcmp(argv[1], "fork") == 0 ? fork() : _Fork();

    if (child == 0) {
        closefrom(0);
        pause();
    }
    printf("%d\n", child);
    return 0;
}
