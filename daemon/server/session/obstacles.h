// What keeps a client from working in its process, in words.
#pragma once

#include "common/kernel.h"
#include "common/presence.h"

// A clause such as "it was built with a sanitizer, ...", with the way out.
const char *obstacle_explain(uint32_t obstacle);

// The obstacle that a presence file states, or OBSTACLE_NONE.
static inline uint32_t obstacle_in(const struct presence *presence)
{
    return presence->join_error >= JOIN_OBSTACLE ? presence->join_error - JOIN_OBSTACLE : 0;
}

// "socket, connect and 12 more". The caller frees it.
char *obstacle_list_calls(call_set calls);
