// Turns one client's records into totals.
//
// It keeps the totals of each distinct stack and the live sampled blocks, never a log, so its
// memory follows the program's shape and not the length of the run. A stack is known here only by
// its hash; its frames go to the archive once, when it is new.
//
// Every byte is untrusted, and may change while it is being read.
#pragma once

#include "common/hook.h"
#include "common/ring.h"
#include "daemon/base/error.h"
#include "daemon/intake/module_files.h"
#include "daemon/intake/peak.h"
#include "daemon/intake/ticks.h"

struct heap_names {
    char items[MOST_HOOKED_HEAPS][HEAP_NAME_SIZE];
    size_t count;
};

struct intake_options {
    uint64_t start_time;        // of the client's hello, in the session's clock
    uint64_t snapshot_above;    // live bytes in one heap; 0 for no such snapshots
    struct module_files *files; // NULL to open none
    uint64_t seed;
    const struct heap_names *without_frees; // or NULL; it must outlive the intake
};

struct intake *intake_create(const struct intake_options *options);
void intake_destroy(struct intake *intake);

// Reads whole records from `size` bytes, but none that starts at or after `starts_before`, and
// none once it is paused. Sets `used`. Fails if the stream makes no sense.
int intake_read(struct intake *intake, const char *bytes, size_t size, size_t starts_before,
                size_t *used, struct error *error);

// The same for the stream of any shard. After the first record, it also stops at one that is later
// than `until`, and at a RECORD_ORDER.
int intake_read_shard(struct intake *intake, uint32_t shard, const char *bytes, size_t size,
                      size_t starts_before, uint64_t until, size_t *used, struct error *error);

// A record's time as its client gave it, or 0 if it has none. `size` bytes of it are there.
static inline uint64_t intake_time_of(const char *bytes, size_t size)
{
    static const uint8_t offsets[] = {[RECORD_SAMPLE] = offsetof(struct record_sample, time),
                                      [RECORD_FREE] = offsetof(struct record_free, time),
                                      [RECORD_ORDER] = offsetof(struct record_order, time)};
    uint8_t type = (uint8_t)bytes[offsetof(struct record_header, type)];
    uint64_t time = 0;

    if (type < sizeof offsets && offsets[type] && offsets[type] + sizeof time <= size)
        memcpy(&time, bytes + offsets[type], sizeof time);
    return time;
}

// For a client that counts ticks: says when the present is, with its time since the hello.
void intake_set_clock(struct intake *intake, struct tick_scale clock);

// Whether it reads no more until a snapshot is taken, or an inheritance is settled (inherit.h).
bool intake_is_paused(const struct intake *intake);

// Whether a snapshot is due before more is read. Either the program has asked for one, or a heap
// has passed its threshold, which starts at `snapshot_above` and doubles each time.
bool intake_wants_snapshot(const struct intake *intake);

// Returns that snapshot's name, which the caller frees, or NULL. Reading can then go on.
char *intake_take_snapshot_name(struct intake *intake);

// The update being gathered, for others to add to.
struct update *intake_update(struct intake *intake);

// Takes the heaps' losses and capacities from the client's status.
void intake_read_status(struct intake *intake, const struct ring_status *status);

// Completes that update with the totals that have changed, and moves it to `update`.
void intake_take_update(struct intake *intake, struct update *update);

// Whether the next update would have something that no record brought, as when a relative has
// ended.
bool intake_has_changes(const struct intake *intake);

// Adds the live blocks to a request for an account, with their sites numbered as in updates. Of
// very many it adds a random part, each of which then stands for more.
void intake_list_samples(const struct intake *intake, struct account_request *request);

struct intake_figures {
    uint64_t samples;
    uint64_t memory;   // roughly what the daemon holds for this client
    uint64_t position; // in all its streams together
};

struct intake_figures intake_figures(const struct intake *intake);

// All the registrations of one name.
struct intake_heap {
    uint32_t id;       // the first of them
    uint64_t position; // in the main stream, when it was announced; 0 if it was inherited
    char name[HEAP_NAME_SIZE];
    struct profile_heap figures; // its interval is 0 if the heap is off
    struct peak_gauge gauge;
    double shared_bytes; // of those that are live, the ones that sums count in an older process
    double allocated_bytes, snapshot_threshold;
    uint64_t total_limit;                // its blocks below this size count in Python's total too
    uint32_t thread_count, first_thread; // of its groups by thread name
};

// NULL unless the client has announced it, and no earlier id has its name.
const struct intake_heap *intake_find_heap(const struct intake *intake, uint32_t heap);
