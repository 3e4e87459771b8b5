#include "daemon/process/thread_list.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

#include "daemon/process/thread_stop.h"

thread_ids thread_list_read(pid_t pid)
{
    thread_ids ids = {0};
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return ids;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            *array_push(&ids) = (pid_t)strtol(entry->d_name, NULL, 10);
    closedir(folder);
    errno = ENOENT;
    return ids;
}

pid_t thread_list_oldest(pid_t pid)
{
    if (!thread_has_exited(pid))
        return pid;

    thread_ids ids = thread_list_read(pid);
    pid_t found = 0;
    array_for_each (id, &ids)
        if (!found && !thread_has_exited(*id))
            found = *id;
    array_free(&ids);
    return found;
}
