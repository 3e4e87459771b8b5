// The client's presence file (common/presence.h), and where its daemons listen.
#pragma once

#include "client/base/thread.h"
#include "common/presence.h"

// The file is mapped over this variable, so that the fast path reads its epoch directly. A process
// that cannot make the file has private memory here, and no daemon can invite it.
extern HIDDEN union presence_page {
    struct presence shared;
    _Alignas(LARGEST_PAGE) char page[LARGEST_PAGE];
} presence_page;

// Relaxed: a thread that finds a change acquires it again in presence_epoch().
static inline bool presence_is_unchanged(void)
{
    return this_thread.negated_epoch +
               atomic_load_explicit(&presence_page.shared.epoch, memory_order_relaxed) ==
           0;
}

// The same test, which also gives a number that is 0 if nothing has changed.
static inline bool presence_has_changed_by(uint64_t *change)
{
    *change = atomic_load_explicit(&presence_page.shared.epoch, memory_order_relaxed);
#ifdef __x86_64__
    bool has_changed;
    __asm__("add %2, %0" : "+a"(*change), "=@ccne"(has_changed) : "m"(this_thread.negated_epoch));
    return has_changed;
#else
    return (*change += this_thread.negated_epoch) != 0;
#endif
}

static inline uint64_t presence_epoch(void)
{
    return atomic_load_explicit(&presence_page.shared.epoch, memory_order_acquire);
}

static inline uint32_t presence_daemon_changes(void)
{
    return atomic_load_explicit(&presence_page.shared.daemon_changes, memory_order_acquire);
}

// Reads the environment, which a setuid program ignores. Call it once, at start-up.
void presence_configure(char **environment);

// A variable's value, or "" if it is not set or the program is setuid.
const char *presence_find_variable(char **environment, const char *name);

// For a core that was attached: it makes no file, and so no daemon finds it. Call this before
// presence_configure().
void presence_stay_unlisted(void);

// Names the socket of the session that has attached to the process, which its children then join
// too. NULL ends that.
void presence_follow(const char *socket);

// A process with no file lends its page to that session, which then tells it of changes. The first
// returns the page, or NULL. Call the second once the page is mapped, and the third at the end.
void *presence_lend(const char *socket);
void presence_renew(void);
void presence_take_back(void);

// Makes this process's file. In a forked child it takes the place of the parent's. If a sandbox
// forbids that, the page stays the parent's, and presence_is_own() is false.
void presence_create(void);
bool presence_is_own(void);

// Makes a file that only says why the process cannot be profiled. Forked children do not keep it.
void presence_create_aside(enum obstacle obstacle);

// Makes every thread look at the session again. It releases the caller's earlier writes.
void presence_announce_change(void);

// Programs skip their reports of allocations while the page's count of the daemon's changes is 0.
// So an invitation wakes them. presence_rest() sets it back, unless it has changed from `changes`,
// and needs the session's lock. presence_stay_awake() holds for good, once that lock has next been
// free.
void presence_wake(void);
bool presence_rest(uint32_t changes);
void presence_stay_awake(void);

// Adds a heap to the names that `heaptap ps` shows. The caller holds the session's lock.
void presence_add_heap(const char *name);

// The socket of a daemon, or NULL if this process does not follow that one.
const char *presence_socket(enum inviter inviter);

// Lists the sockets of those who want to hear from a new process, and returns how many. The
// `heaptap record` that started it, if one did, comes first.
enum { PRESENCE_SOCKETS = 4 };
int presence_list_waiting(const char *sockets[PRESENCE_SOCKETS]);
bool presence_is_recorded(void);

// How long to wait for a daemon's answer, or for a thread that may be waiting for the daemon.
uint64_t presence_timeout(void);
