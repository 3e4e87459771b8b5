#include "daemon/server/session/obstacles.h"

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

const char *obstacle_explain(uint32_t obstacle)
{
    switch (obstacle) {
    case OBSTACLE_SANITIZER:
        return "a sanitizer has taken the place of its malloc, or valgrind has; profile it without";
    case OBSTACLE_OTHER_LIBC:
        return "its C library is not glibc, which the malloc shim needs";
    case OBSTACLE_OLD_GLIBC:
        return "its glibc is older than 2.35, which the malloc shim needs";
    case OBSTACLE_SANDBOX:
        return "its seccomp filter forbids the calls that joining a session takes; start it under "
               "'heaptap record', or allow them";
    default:
        return "its libheaptap cannot work there, for a reason that only a newer heaptap knows";
    }
}

char *obstacle_list_calls(call_set calls)
{
    enum { MOST_NAMED = 4 };
    char *text = memory_copy_text("");
    unsigned count = 0;

    for (unsigned i = 0; i < CALL_FORM_COUNT; i++) {
        if (!(calls >> i & 1))
            continue;
        if (++count <= MOST_NAMED)
            phrase_add(&text, ", ", "%s", CALL_FORMS[i].name);
        for (unsigned later = i + 1; later < CALL_FORM_COUNT; later++)
            calls &= ~((call_set)(CALL_FORMS[later].number == CALL_FORMS[i].number) << later);
    }
    if (count > MOST_NAMED)
        phrase_add(&text, " and ", "%u more", count - MOST_NAMED);
    return text;
}
