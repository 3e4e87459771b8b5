// A service that knows nothing of heaptap. It prints its pid, and answers each line with a number.
// It allocates only when it is told to. With an argument, it has a second thread that sleeps.
//
//     keep SIZE     allocates in kept(), and drops as much in dropped()
//     resize SIZE   reallocates the last kept block in resized()
//     map SIZE      maps memory in mapped()
//     fork          the child answers with its pid, and takes the orders until its `exit`
//     sandbox       enters a sandbox that kills it for making a socket
//     branch        forks a child that answers, and then takes its orders from the file `orders`
//     load NAME     opens a library
//     exec          runs itself again
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

static void (*volatile saved_free)(void *) = free;
static void *last;

static SITE void kept(size_t size)
{
    keep(last = malloc(size));
}

static SITE void dropped(size_t size)
{
    saved_free(keep(calloc(1, size)));
}

static SITE void resized(size_t size)
{
    void *moved = realloc(last, size);

    last = moved ? moved : last;
}

static SITE void mapped(size_t size)
{
    keep(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void enter_sandbox(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}))
        _exit(1);
}

// Returns whether this is the parent.
static bool branch(void)
{
    return fork() > 0 || dup2(open("orders", O_RDONLY), STDIN_FILENO) < 0;
}

static void load(char *name)
{
    name[strcspn(name, "\n")] = '\0';
    dlopen(name, RTLD_NOW);
}

static void *sleep_for_good(void *unused)
{
    while (pause() < 0)
        continue;
    return unused;
}

static void answer(bool is_silent)
{
    char text[32];

    if (!is_silent &&
        write(STDOUT_FILENO, text, (size_t)snprintf(text, sizeof text, "%d\n", getpid())) < 0)
        _exit(1);
}

int main(int argc, char **argv)
{
    char line[64];
    bool is_silent = false;

    if (argc > 1)
        pthread_create(&(pthread_t){0}, NULL, sleep_for_good, NULL);
    for (answer(false); read(STDIN_FILENO, memset(line, 0, sizeof line), sizeof line - 1) > 0;
         answer(is_silent)) {
        is_silent = false;
        size_t size = strtoull(line + strcspn(line, " "), NULL, 10);
        if (strncmp(line, "keep", 4) == 0)
            kept(size), dropped(size);
        else if (strncmp(line, "resize", 6) == 0)
            resized(size);
        else if (strncmp(line, "map", 3) == 0)
            mapped(size);
        else if (strncmp(line, "fork", 4) == 0 && fork() > 0)
            wait(NULL);
        else if (strncmp(line, "sandbox", 7) == 0)
            enter_sandbox();
        else if (strncmp(line, "branch", 6) == 0)
            is_silent = branch();
        else if (strncmp(line, "load ", 5) == 0)
            load(line + 5);
        else if (strncmp(line, "exec", 4) == 0)
            execv(argv[0], argv);
        else if (strncmp(line, "exit", 4) == 0)
            break;
    }
    return 0;
}
