// loader_host keep|close PART...
//
// Calls its own part, if it is linked with one, and then each PART.so's on a thread that outlives
// them. Prints the id of each part's heap.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

typedef uint32_t part(void);

__attribute__((weak)) part own;

static void *call(void *function)
{
    printf("%u\n", ((part *)function)());
    return NULL;
}

SITE static void *with_malloc(void)
{
    return keep(malloc(30));
}

static void *use_plugins(void *arguments)
{
    char **words = arguments;

    for (char **name = words + 2; *name; name++) {
        char path[100];
        snprintf(path, sizeof path, "%s.so", *name);
        void *plugin = dlopen(path, RTLD_NOW);
        if (!plugin)
            exit(1);
        call(dlsym(plugin, *name));
        if (strcmp(words[1], "close") == 0)
            dlclose(plugin);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int status = 1;

    if (own)
        call(own);
    if (argc > 2) {
        pthread_create(&thread, NULL, use_plugins, argv);
        pthread_join(thread, NULL);
    }
    with_malloc();

    // A fork handler left behind by an unloaded plugin would crash here.
    if (fork() == 0)
        _exit(0);
    wait(&status);
    return status != 0;
}
