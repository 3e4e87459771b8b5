// The rounds of claims, from the surest owners to what is left.
#include "daemon/inspect/account.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/inspect/modules.h"
#include "daemon/inspect/ranges.h"
#include "daemon/inspect/shares.h"
#include "daemon/inspect/thread_stacks.h"
#include "daemon/process/status.h"
#include "daemon/process/usage.h"

struct work {
    struct account_request *request;
    struct account *account;
    struct owners owners;
    struct space *space;

    // Of the allocators
    uint64_t resident, shared, most_resident;
};

void account_request_free(struct account_request *request)
{
    array_free(&request->own);
    array_free(&request->samples);
}

void account_free(struct account *account)
{
    array_for_each (owner, &account->owners)
        free(owner->label);
    array_free(&account->owners);
    free(account->caveat);
    account->caveat = NULL;
}

// Of a block and one that is carved from its start, the block comes first.
static int compare_samples(const void *left, const void *right)
{
    const struct account_sample *first = left;
    const struct account_sample *second = right;

    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return first->kind - second->kind;
}

static struct range range_of(const struct account_sample *sample)
{
    return (struct range){sample->address, sample->address + sample->size};
}

static void claim_own(struct work *work)
{
    range_list *own = &work->request->own;

    modules_add_profiler(work->space, own);
    array_for_each (range, own)
        owners_claim(&work->owners, *range, (struct owner_key){PART_PROFILER, NULL, PROFILE_NONE});
    owners_end_round(&work->owners);
}

// Counts memory as an allocator's, and takes the one with the most for the process's.
static bool note_allocator(struct work *work, const range_list *ranges, enum account_allocator kind)
{
    uint64_t resident = 0;

    array_for_each (range, ranges) {
        resident += space_resident(work->space, range->start, range->end);
        work->shared += space_shared(work->space, range->start, range->end);
    }
    work->resident += resident;
    if (resident <= work->most_resident)
        return false;
    work->most_resident = resident;
    work->account->figures.allocator = kind;
    return true;
}

static void add_walk(struct work *work, struct heap_walk *walk, enum account_allocator kind,
                     struct heap_walk *sum)
{
    struct account_figures *figures = &work->account->figures;

    if (note_allocator(work, &walk->ranges, kind)) {
        figures->releasable = walk->releasable;
        figures->freed_in_other_arenas = walk->freed_in_other_arenas;
        figures->arenas = walk->arenas;
    }
    sum->used += walk->used;
    sum->pinned += walk->pinned;
    sum->unpinned += walk->unpinned;
    sum->cached += walk->cached;
    sum->metadata += walk->metadata;
    sum->unwalked += walk->unwalked;
    array_for_each (range, &walk->ranges)
        owners_set_aside(&work->owners, *range, NULL);
    owners_end_round(&work->owners);
    array_free(&walk->ranges);
}

// jemalloc's records prove what is its own, whoever seems to have mapped it. glibc has no record of
// the chunks that it maps, and so must be told where not to look.
static void walk_allocators(struct work *work)
{
    const struct account_request *request = work->request;
    ARRAY(struct probe) probes = {0};
    struct heap_walk sum = {0};
    struct heap_walk walk = {0};
    range_list taken = {0};

    array_for_each (sample, &request->samples)
        if (sample->kind == SAMPLE_OF_MALLOC)
            *array_push(&probes) =
                (struct probe){sample->address, sample->size,
                               .sample = (uint32_t)(sample - request->samples.items)};
    struct walk_request walked = {work->space, &request->own, probes.items, probes.count};
    if (jemalloc_walk(&walked, &walk))
        add_walk(work, &walk, ALLOCATOR_JEMALLOC, &sum);

    array_for_each (claim, &work->owners.claims)
        *array_push(&taken) = claim->range;
    array_for_each (sample, &request->samples)
        if (sample->kind >= SAMPLE_OF_MAPPING)
            *array_push(&taken) = range_of(sample);
    ranges_tidy(&taken);
    walked.taken = &taken;
    walk = (struct heap_walk){0};
    if (!request->is_hurried && glibc_walk(&walked, &walk))
        add_walk(work, &walk, ALLOCATOR_GLIBC, &sum);

    shares_from_walk(&work->owners, request, &walked, &sum);
    array_free(&probes);
    array_free(&taken);
}

static void claim_stacks(struct work *work)
{
    thread_stack_list stacks = {0};

    thread_stacks_find(work->space, work->request->pid, &stacks);
    array_for_each (stack, &stacks)
        owners_claim(&work->owners, stack->range,
                     (struct owner_key){PART_STACKS,
                                        stack->thread ? stack->name : "threads that have ended",
                                        PROFILE_NONE});
    owners_end_round(&work->owners);
    array_free(&stacks);
}

static void claim_globals(struct work *work)
{
    module_data_list modules = {0};

    modules_find_data(work->space, &modules);
    array_for_each (module, &modules)
        owners_claim(&work->owners, module->range,
                     (struct owner_key){PART_GLOBALS, module->mapping->name, PROFILE_NONE});
    owners_end_round(&work->owners);
    array_free(&modules);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

// The kernel calls one that was opened with O_TMPFILE by its inode, as in "/tmp/#4211 (deleted)".
static bool is_unnamed_file(const char *path)
{
    const char *name = basename(path);

    return name[0] == '#' && strcmp(name + 1 + strspn(name + 1, "0123456789"), " (deleted)") == 0;
}

// Anonymous memory that nobody was seen to map. Where the mappings were watched, or may be malloc's
// or threads' since nothing could be read, it has no owner.
static struct owner_key classify_unclaimed(const struct work *work, const char *name)
{
    const struct account_request *request = work->request;
    const char *label = strcmp(name, "[heap]") == 0 ? "the heap of brk()" : name;

    if (!space_is_readable(work->space) || (request->interval && !request->joined_late))
        return (struct owner_key){PART_UNOWNED, *label ? label : "anonymous memory", PROFILE_NONE};
    if (!*label)
        label = request->interval ? "from before the session" : NULL;
    return (struct owner_key){PART_MAPPINGS, label, PROFILE_NONE};
}

// Whose a mapping is, going by what the kernel says of it. `site` made it, if that is known.
static struct owner_key classify(const struct work *work, const struct mapping *mapping,
                                 uint32_t site)
{
    const char *name = mapping->name;

    if (starts_with(name, "/dev/zero") && !mapping->is_shared)
        name = "";
    if (starts_with(name, "/dev/zero"))
        return (struct owner_key){PART_SHARED, "anonymous shared memory", site};
    if (starts_with(name, "/SYSV") || starts_with(name, "/memfd:") ||
        starts_with(name, "/dev/shm/") || starts_with(name, "[anon_shmem:"))
        return (struct owner_key){PART_SHARED, name, site};
    if (name[0] == '/' || starts_with(name, "[v"))
        return (struct owner_key){PART_FILES, is_unnamed_file(name) ? "temporary files" : name,
                                  site};
    if (site != PROFILE_NONE || starts_with(name, "[anon:"))
        return (struct owner_key){PART_MAPPINGS, starts_with(name, "[anon:") ? name : NULL, site};
    return classify_unclaimed(work, name);
}

static const struct mapping *first_mapping_after(const mapping_list *mappings,
                                                 const struct mapping *from, uint64_t address)
{
    while (from < mappings->items + mappings->count && from->end <= address)
        from++;
    return from;
}

// A mapping that was undone by a direct system call stays among the samples.
static void claim_mappings(struct work *work)
{
    const mapping_list *mappings = space_mappings(work->space);
    const struct mapping *first = mappings->items;
    uint64_t done = 0;

    array_for_each (sample, &work->request->samples) {
        struct range range = range_of(sample);
        if (sample->kind != SAMPLE_OF_MAPPING || range.end <= done)
            continue;

        range.start = range.start > done ? range.start : done;
        done = range.end;
        first = first_mapping_after(mappings, first, range.start);
        for (const struct mapping *each = first;
             each < mappings->items + mappings->count && each->start < range.end; each++)
            owners_claim(&work->owners,
                         (struct range){each->start > range.start ? each->start : range.start,
                                        each->end < range.end ? each->end : range.end},
                         classify(work, each, sample->site));
    }
    owners_end_round(&work->owners);
}

// An allocator that was not walked has what it was seen to map, and the mappings that its blocks
// are in.
static void claim_other_allocator(struct work *work)
{
    range_list candidates = {0};
    range_list pieces = {0};

    array_for_each (sample, &work->request->samples) {
        const struct mapping *mapping = maps_find(space_mappings(work->space), sample->address);
        if (sample->kind == SAMPLE_OF_ALLOCATORS_MAPPING)
            *array_push(&candidates) = range_of(sample);
        else if (sample->kind == SAMPLE_OF_MALLOC && mapping && !mapping->inode &&
                 !owners_claim_at(&work->owners, sample->address) &&
                 (!candidates.count ||
                  candidates.items[candidates.count - 1].start != mapping->start))
            *array_push(&candidates) = (struct range){mapping->start, mapping->end};
    }
    ranges_tidy(&candidates);
    array_for_each (range, &candidates)
        owners_set_aside(&work->owners, *range, &pieces);
    owners_end_round(&work->owners);

    if (note_allocator(work, &pieces, ALLOCATOR_UNKNOWN))
        work->account->figures.releasable = work->account->figures.freed_in_other_arenas = 0;
    shares_from_ranges(&work->owners, work->request, &pieces);
    array_free(&candidates);
    array_free(&pieces);
}

static void claim_the_rest(struct work *work)
{
    array_for_each (mapping, space_mappings(work->space))
        owners_claim(&work->owners, (struct range){mapping->start, mapping->end},
                     classify(work, mapping, PROFILE_NONE));
    owners_end_round(&work->owners);
}

// The allocators' pages hold all of their parts alike.
static void share_allocators_pages(struct work *work)
{
    array_for_each (each, &work->owners.items)
        if (each->owner.part <= PART_FREED && work->resident)
            work->owners.shared[each->owner.part] +=
                (uint64_t)(each->owner.bytes * (double)work->shared / (double)work->resident);
}

static char *explain_coarseness(const struct work *work)
{
    if (!space_is_readable(work->space))
        return memory_copy_text("heaptap may not read its memory, so its allocator could not be "
                                "walked; run heaptap as root");
    if (work->request->is_hurried)
        return memory_copy_text("there was no time to walk so large a heap, so its freed memory is "
                                "estimated from the samples");
    if (work->account->figures.allocator == ALLOCATOR_UNKNOWN && work->most_resident)
        return memory_copy_text("its allocator is not one that heaptap can walk, so freed memory "
                                "includes that allocator's overhead");
    if (!work->request->interval && !work->most_resident &&
        work->account->figures.parts[PART_MAPPINGS])
        return memory_copy_text("it uses no allocator that heaptap can walk, so any live blocks "
                                "and freed memory are among its anonymous mappings");
    return NULL;
}

static int explain_absence(pid_t pid, struct error *error)
{
    return error_set(error, ESRCH, "cannot read the memory of %d: it has ended or has none", pid);
}

int account_take_totals(pid_t pid, struct account *account, struct error *error)
{
    static const struct {
        const char *field, *label;
        uint8_t part;
    } totals[] = {{"RssAnon", "anonymous memory: heaps, stacks and globals", PART_UNOWNED},
                  {"RssFile", NULL, PART_FILES},
                  {"RssShmem", NULL, PART_SHARED}};
    char *status = status_read(AT_FDCWD, "/proc/%d/status", pid);
    struct owners owners = {0};

    for (size_t i = 0; i < COUNT_OF(totals); i++)
        owners_add(&owners, totals[i].part, totals[i].label,
                   1024 * fmax((double)status_number(status, totals[i].field, 0), 0));
    free(status);

    *account = (struct account){.figures.swapped = usage_read(pid).swapped};
    owners_finish(&owners, account);
    account->caveat = memory_copy_text("heaptap may not read its mappings, so these are only the "
                                       "kernel's totals; run heaptap as root");
    return account->owners.count ? 0 : explain_absence(pid, error);
}

int account_take(struct account_request *request, struct account *account, struct error *error)
{
    struct work work = {request, account};
    int result = space_open(&work.space, request->pid, error);

    *account = (struct account){.figures.interval = request->interval};
    if (result < 0)
        return result == -EACCES ? account_take_totals(request->pid, account, error) : result;
    work.owners.space = work.space;
    account->figures.swapped = usage_read(request->pid).swapped;
    array_for_each (sample, &request->samples)
        if (sample->size > UINT64_MAX - sample->address)
            sample->size = 0;
    if (request->samples.count)
        qsort(request->samples.items, request->samples.count, sizeof *request->samples.items,
              compare_samples);

    claim_own(&work);
    walk_allocators(&work);
    claim_stacks(&work);
    claim_mappings(&work);
    claim_globals(&work);
    if (request->interval)
        claim_other_allocator(&work);
    claim_the_rest(&work);
    share_allocators_pages(&work);
    shares_carve(&work.owners, request);
    owners_finish(&work.owners, account);
    account->caveat = explain_coarseness(&work);

    if (!space_is_current(work.space) || account->owners.count == 0)
        result = explain_absence(request->pid, error);
    space_close(work.space);
    return result;
}

void account_store(const struct account *account, struct profile_account header,
                   struct profile *profile, site_describer *describe, void *context)
{
    header.figures = account->figures;
    header.caveat = profile_string(profile, account->caveat);
    array_for_each (owner, &account->owners) {
        struct account_row row = {owner->part, profile_string(profile, owner->label),
                                  .bytes = owner->bytes, .variance = owner->variance,
                                  .samples = owner->samples};
        if (owner->site != PROFILE_NONE)
            describe(context, owner, &row);
        *array_push(&header.rows) = row;
    }
    profile_add_account(profile, &header);
}
