// unseen_runner HOW PROGRAM [bare]: runs PROGRAM with one argument through the function HOW, and
// exits with its status. With `bare`, the environment is emptied first.
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *how;

static int is(const char *name)
{
    return strcmp(how, name) == 0;
}

static void execute(char *program, char **words)
{
    if (is("execve") || is("vfork"))
        execve(program, words, environ);
    else if (is("execv"))
        execv(program, words);
    else if (is("execvp"))
        execvp(program, words);
    else if (is("execvpe"))
        execvpe(program, words, environ);
    else if (is("execl"))
        execl(program, words[0], words[1], NULL);
    else if (is("execle"))
        execle(program, words[0], words[1], NULL, environ);
    else if (is("execlp"))
        execlp(program, words[0], words[1], NULL);
    else if (is("fexecve"))
        fexecve(open(program, O_RDONLY | O_CLOEXEC), words, environ);
    else if (is("execveat"))
        execveat(open(".", O_PATH | O_CLOEXEC), program, words, environ, 0);
}

int main(int argc, char **argv)
{
    char *words[] = {argv[2], "word", NULL};
    char command[256];
    pid_t child = 0;
    int status = 0;

    how = argv[1];
    if (argc > 3)
        environ[0] = NULL;
    snprintf(command, sizeof command, "%s word", argv[2]);
    if (is("system"))
        return WEXITSTATUS(system(command));
    if (is("popen"))
        return WEXITSTATUS(pclose(popen(command, "w")));

    if (is("posix_spawn") || is("posix_spawnp")) {
        status = (is("posix_spawn") ? posix_spawn : posix_spawnp)(&child, argv[2], NULL, NULL,
                                                                  words, environ);
        if (status)
            return status;
    } else if ((child = is("vfork") ? vfork() : fork()) == 0) {
        execute(argv[2], words);
        _exit(errno);
    }
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}
