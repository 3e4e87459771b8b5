#include "client/session/aside.h"

#include "client/session/presence.h"
#include "client/stream/channel.h"

void aside_announce(enum obstacle obstacle, char **environment)
{
    const char *sockets[PRESENCE_SOCKETS];

    // An old glibc has no clock until it has started.
    if (system_forbidden_calls() & calls_needed(NEEDED_FOR_CLOCK))
        return;
    clock_avoid_counter();

    presence_configure(environment);
    presence_create_aside(obstacle);
    if (presence_list_waiting(sockets) > 0)
        channel_decline(sockets[0], obstacle, presence_timeout());
}
