// Generates a function that calls malloc(SIZE), calls it, and prints its pid, the function's
// address and its length. It exits once its standard input ends. With a second argument, it first
// makes an empty perf map, as a runtime does when it starts. With a third, the map is in a fresh
// /tmp and gives the function that name.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "site.h"

// push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};

int main(int argc, char **argv)
{
    char path[32];
    void *code = mmap((void *)0x5a5a0000, sizeof CODE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    if (code == MAP_FAILED || (argc > 3 && mount("none", "/tmp", "tmpfs", 0, NULL) < 0))
        return 1;
    int map = argc > 2 ? creat(path, 0600) : -1;
    if (argc > 3)
        dprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof CODE, argv[3]);

    memcpy(code, CODE, sizeof CODE);
    keep(((void *(*)(size_t, void *(*)(size_t)))code)(strtoul(argv[1], NULL, 10), malloc));

    dprintf(STDOUT_FILENO, "%d %lx %zx\n", getpid(), (unsigned long)code, sizeof CODE);
    return read(STDIN_FILENO, &(char){0}, 1) != 0;
}
