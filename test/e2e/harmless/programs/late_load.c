// Loads the library that it is given while another thread runs, and looks for new descriptors.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>

#include "scenario.h"

static void *rest(void *unused)
{
    pause();
    return unused;
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

SCENARIO(late_load)
{
    int before = count_descriptors();
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, rest, NULL) == 0);
    REQUIRE(dlopen(arguments[2], RTLD_NOW));
    REQUIRE(count_descriptors() == before);
}
