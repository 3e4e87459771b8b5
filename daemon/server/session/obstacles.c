#include "daemon/server/session/obstacles.h"

#include "daemon/attach/attach_calls.h"

const char *obstacle_explain(uint32_t obstacle)
{
    switch (obstacle) {
    case OBSTACLE_SANITIZER:
        return "a sanitizer has taken the place of its malloc, or valgrind has; profile it without";
    case OBSTACLE_OTHER_LIBC:
        return "its C library is not glibc, which the malloc shim needs";
    case OBSTACLE_OLD_GLIBC:
        return "its glibc is older than 2.28, which the malloc shim needs";
    case OBSTACLE_SANDBOX:
        return "its seccomp filter forbids the calls that joining a session takes; start it under "
               "'heaptap record', or allow them";
    default:
        return "its libheaptap cannot work there, for a reason that only a newer heaptap knows";
    }
}

char *obstacle_list_calls(call_set calls)
{
    return attach_calls_list((struct forbidden_calls){.client = calls});
}
