// The stub that loads the shim in another process (stub.S): what it must be told, and its state.
#pragma once

#include <sys/un.h>

#include "common/detour.h"
#include "daemon/attach/gates/slack.h"
#include "daemon/attach/gates/stub_layout.h"

// The command cannot change a word of another process atomically. It writes `armed` and then
// reads `busy`, and the stub does the reverse, so one of them sees the other.
struct stub_state {
    uint64_t tag;
    uint32_t armed;      // 1 until the stub takes its turn, or DISARMED_BY_SANDBOX
    uint32_t busy;       // with BUSY_IN_STUB, a thread may be reading the config
    uint32_t is_granted; // what the socket has sent it comes from the command
    uint32_t has_fork_handlers;
};

enum { MOST_GATES = 11 };

struct stub_config {
    uint64_t tag;
    uint64_t dlopen, dlerror, find_errno, try_lock, unlock;
    int64_t errno_to_dlerror; // the distance between two of a thread's variables
    uint64_t locks, locks_end;
    uint64_t entry; // the shim's attach_entry, less its bias unless it is loaded
    uint64_t caught_signals;
    bool is_loaded, has_xsave;
    uint64_t add_fork_handlers;
    struct {
        uint64_t start, size;
    } unsafe[UNSAFE_RANGES]; // callers with which a gate is no safe point
    struct sockaddr_un socket;

    // For a later command, should this one die. An unused one has the address 0.
    struct code_word gates[MOST_GATES];
};

struct stub {
    uint64_t code, disarming_code, state_address, config_address;
    struct stub_config config;
};

// Plans where its parts go, and fills in what it needs of glibc.
int stub_plan(struct stub *stub, const struct image *image, slack_list *slack, struct error *error);

// The config that an earlier attach has left. False if there was none.
bool stub_read_earlier(const struct image *image, const slack_list *slack,
                       struct stub_config *config);

// These return false if the process has ended or called exec.
bool stub_read_state(const struct stub *stub, int memory, struct stub_state *state);
bool stub_set_armed(const struct stub *stub, int memory, bool is_armed);
bool stub_grant(const struct stub *stub, int memory);
