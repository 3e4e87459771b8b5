// A plugin of unprepared.c. Its constructor takes the program's lock while it holds the loader's.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

extern pthread_mutex_t registry_lock;
char *plugin_name;

__attribute__((constructor)) static void enter_registry(void)
{
    pthread_mutex_lock(&registry_lock);
    plugin_name = strdup("plugin");
    pthread_mutex_unlock(&registry_lock);
}

__attribute__((destructor)) static void leave_registry(void)
{
    free(plugin_name);
}
