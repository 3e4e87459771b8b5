#include "daemon/server/session/resident.h"

#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/usage.h"

static uint64_t less(uint64_t amount, uint64_t part)
{
    return amount > part ? amount - part : 0;
}

// The list is the client's, so the work that it can ask for is bounded. It must not learn which
// addresses are in use in a setuid program that has taken its place.
static struct resident_bytes measure_own(const struct own_mappings *mappings,
                                         const struct rights *owner, pid_t pid, uint64_t rss)
{
    uint32_t count = mappings->count;
    int pagemap = count > 0 && count <= MOST_OWN_MAPPINGS ? pagemap_open(pid) : -1;
    uint64_t allowance = 4 * rss + (UINT64_C(64) << 20);
    struct resident_bytes own = {0};

    if (pagemap < 0 || !rights_reach_process(owner, pid))
        count = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t start = mappings->items[i].start;
        uint64_t size = mappings->items[i].size;
        if (start && size <= allowance) {
            allowance -= size;
            pagemap_count_resident(pagemap, start, size, &own);
        }
    }
    descriptor_close(pagemap);
    return own;
}

struct snapshot_rss resident_measure(struct resident_gauge *gauge,
                                     const struct own_mappings *mappings,
                                     const struct rights *owner, struct profile_process *process)
{
    enum { LEAST_CHANGE = 64 << 10 };
    struct usage usage = usage_read((pid_t)process->pid);
    uint64_t rss = usage.resident;

    if (rss == 0)
        return (struct snapshot_rss){0};
    if ((uint64_t)llabs((long long)(rss - gauge->rss_with_own)) >= LEAST_CHANGE + rss / 256) {
        gauge->rss_with_own = rss;
        gauge->own = measure_own(mappings, owner, (pid_t)process->pid, rss);
    }

    // Pages that have come or gone since the PSS was measured are taken to be private.
    struct snapshot_rss sizes = {
        .bytes = rss,
        .own_bytes = gauge->own.all < rss ? gauge->own.all : rss,
        .anonymous_bytes = less(usage.anonymous + usage.swapped, gauge->own.anonymous),
        .proportional_bytes = gauge->pss ? less(rss + gauge->pss, gauge->rss_with_pss) : 0,
    };
    if (rss > process->peak_rss) {
        process->peak_rss = rss;
        process->peak_own_rss = sizes.own_bytes;
    }
    if (sizes.anonymous_bytes > process->peak_anonymous)
        process->peak_anonymous = sizes.anonymous_bytes;
    return sizes;
}

// The kernel walks all of the process's page tables, and its calls to mmap() may wait meanwhile. So
// a session spends at most a hundredth of its time on this.
void resident_measure_share(struct resident_gauge *gauge, pid_t pid, size_t process_count)
{
    uint64_t start = units_now();

    if (process_count < 2)
        gauge->pss = gauge->next_pss = 0;
    if (process_count < 2 || start < gauge->next_pss)
        return;
    gauge->pss = usage_pss(pid, &gauge->rss_with_pss);
    gauge->next_pss = start + (units_now() - start) * 100 * process_count;
}
