// For programs that hold several scenarios, of which the first argument names one.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#define REQUIRE(condition)                                                                       \
    do {                                                                                         \
        if (!(condition)) {                                                                      \
            dprintf(2, "%s:%d: not so: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno); \
            _exit(99);                                                                           \
        }                                                                                        \
    } while (0)

// Defines a function that allocates one block and returns it.
#define ALLOCATOR(name, size)      \
    SITE static void *name(void)   \
    {                              \
        return keep(malloc(size)); \
    }

// Begins the definition of a scenario.
#define SCENARIO(name)                                                           \
    static void name(void);                                                      \
    __attribute__((constructor)) static void offer_##name(int argc, char **argv) \
    {                                                                            \
        if (argc > 1 && strcmp(argv[1], #name) == 0)                             \
            chosen_scenario = name;                                              \
    }                                                                            \
    SITE static void name(void)

static void (*chosen_scenario)(void);
static char **arguments;

static inline void await_success(pid_t child)
{
    int status = -1;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    REQUIRE(!WIFSIGNALED(status));
    REQUIRE(status == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1 && chosen_scenario);
    arguments = argv;
    chosen_scenario();
    puts("done");
}
