// With -DLIBRARY, an mmap() behind the shim's that waits for a line of input and then allocates,
// which makes the process join whichever session has begun meanwhile.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "site.h"

enum { SLOW_LENGTH = 123 << 12 };

static void pause_at(const char *word)
{
    char line;

    dprintf(STDOUT_FILENO, "%s\n", word);
    if (read(STDIN_FILENO, &line, 1) < 0)
        abort();
}

#ifdef LIBRARY
void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (length == SLOW_LENGTH) {
        pause_at("mapping");
        free(keep(malloc(1)));
    }
    return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}
#else
SITE static void afterwards(void)
{
    keep(malloc(4321));
}

int main(void)
{
    pause_at("started");
    keep(mmap(NULL, SLOW_LENGTH, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    afterwards();
    pause_at("allocated");
}
#endif
