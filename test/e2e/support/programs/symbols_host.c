// Leaks 4242 bytes through symbols_library.c. Before that, for each pair of arguments, it renames
// the first over the second, or deletes the second if the first is empty. It exits once
// its standard input ends.
#include <stdio.h>
#include <unistd.h>

#include "site.h"

#ifdef RENAME
#define host_inlined impostor_inlined
#define host_private impostor_private
#endif

void *library_export(size_t size);

static inline __attribute__((always_inline)) void *host_inlined(size_t size)
{
    return keep(library_export(size));
}

static SITE void *host_private(size_t size)
{
    return keep(host_inlined(size));
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2)
        if ((argv[i][0] ? rename(argv[i], argv[i + 1]) : unlink(argv[i + 1])) != 0)
            return 1;

    host_private(4242);
    return read(STDIN_FILENO, &(char){0}, 1) != 0;
}
