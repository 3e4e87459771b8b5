#include <unistd.h>

// Relocating so many words keeps the loader at this module for a while.
__extension__ pid_t (*const parents[2000])(void) = {[0 ... 1999] = getppid};

pid_t parent_of_plugin(void);

pid_t parent_of_plugin(void)
{
    return getppid();
}
