// Allocates through the standard containers, through a wrapper of its own, or in three workers.
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

namespace
{

std::map<int, std::string> names;

SITE void load_users()
{
    for (int i = 0; i < 2000; i++)
        names[i] = std::string(100, 'x');
}

SITE void *grab(size_t size)
{
    return keep(malloc(size));
}

template <int SIZE> SITE void fill()
{
    keep(grab(SIZE));
}

SITE void forget_request()
{
    keep(calloc(1, 50000));
}

void work()
{
    for (int i = 0; i < 50; i++) {
        forget_request();
        usleep(50 * 1000);
    }
    _exit(0);
}

} // namespace

int main(int, char **argv)
{
    if (strcmp(argv[1], "containers") == 0)
        load_users();
    if (strcmp(argv[1], "wrapper") == 0) {
        fill<4000000>();
        fill<3000000>();
        fill<2000000>();
        fill<1000000>();
    }
    for (int i = 0; i < 3 && strcmp(argv[1], "workers") == 0; i++)
        if (fork() == 0)
            work();
    while (wait(nullptr) > 0)
        continue;
}
