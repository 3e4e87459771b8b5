#include "test/unit/sample_profile.h"

#include <check.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/profile/history.h"

static struct profile_line line_of(struct profile *profile, const char *function,
                                   const char *system_name, const char *file, uint32_t line)
{
    return (struct profile_line){profile_string(profile, function),
                                 profile_string(profile, system_name),
                                 profile_string(profile, file), line};
}

// Nodes 1 to 3 are main, grow (inlined in Pool::take()) under it, and a nameless frame under main.
static void add_code(struct profile *profile)
{
    struct profile_module library = {
        .stamp = 77, .start = 0x7f0000, .end = 0x7f8000, .bias = 0x7f0000};
    struct profile_module program = {
        .start = 0x551000, .end = 0x559000, .bias = 0x550000, .is_executable = true};
    library.path = profile_string(profile, "/lib/libfoo.so");
    program.path = profile_string(profile, "/bin/shop");
    program.build_id = profile_string(profile, "c0ffee");
    profile_module(profile, &library);
    profile_module(profile, &program);

    struct profile_line lines[3];
    lines[0] = line_of(profile, "main", "main", "shop.cc", 10);
    lines[1] = line_of(profile, "grow", "grow", "pool.h", 20);
    lines[2] = line_of(profile, "Pool::take()", "_ZN4Pool4takeEv", "pool.cc", 30);
    profile_set_lines(profile, profile_location(profile, 2, 0x1100), lines, 1);
    profile_set_lines(profile, profile_location(profile, 2, 0x1200), lines + 1, 2);
    profile_location(profile, 1, 0x1234);

    profile_node(profile, 0, 0);
    profile_node(profile, 1, 1);
    profile_node(profile, 1, 2);
}

struct profile *sample_profile_begin(void)
{
    struct profile *profile = profile_create();

    profile->start_time = 1700000000 * SECOND;
    profile->duration = SECOND;
    profile->host = profile_string(profile, "till");
    profile->is_launch = true;
    add_code(profile);

    uint32_t name = profile_string(profile, "shop");
    *array_push(&profile->processes) = (struct profile_process){
        4211, 1, name, profile_string(profile, "shop --open"), .start_time = 5, .peak_rss = 8192};
    *array_push(&profile->heaps) = (struct profile_heap){
        0, profile_string(profile, "libc.malloc"), 4096, 4096, .peak_time = 900, .peak_number = 3};

    profile_site(profile, &(struct profile_site){.node = 2, .thread = name});
    profile_site(profile, &(struct profile_site){.node = 3, .thread = name});
    profile_set_totals(profile, 0,
                       &(struct site_totals){.allocated = {9000.5, 30.25, 1e6, 12.5, 3},
                                             .live = {3000, 10, 4e5, 4, 1},
                                             .peak = {6000, 20, 7e5, 8, 2},
                                             .peak_number = 3,
                                             .sizes = {[3] = 30, [11] = 0.25F},
                                             .lifetimes = {[0] = 20, [8] = 0.25F}});
    profile_set_totals(profile, 1,
                       &(struct site_totals){.allocated = {500, 5, 0, 0, 5},
                                             .live = {400, 4, 0, 0, 4},
                                             .peak = {100, 1, 0, 0, 1},
                                             .peak_number = 2});
    struct profile_snapshot *first = history_take(profile, SECOND, 0);
    *array_push(&first->rss) = (struct snapshot_rss){0, 8192};
    return profile;
}

void sample_profile_finish(struct profile *profile)
{
    struct profile_process *first = &profile->processes.items[0];
    first->ending = PROCESS_KILLED;
    first->ending_code = 9;
    first->end_time = 2 * SECOND;
    profile->heaps.items[0].widest_interval = 8192;

    *array_push(&profile->processes) = (struct profile_process){
        4212, 4211, profile_string(profile, "python3"), .joined_late = true};
    *array_push(&profile->heaps) = (struct profile_heap){1,
                                                         profile_string(profile, "arena"),
                                                         1,
                                                         1,
                                                         .lost_samples = 2,
                                                         .lost_bytes = 64,
                                                         .lost_frees = 7};

    struct profile_line line = line_of(profile, "caf\xe9", NULL, "app.py", 3);
    uint32_t node = profile_node(profile, 0, profile_named_location(profile, &line, 1));
    uint32_t site = profile_site(
        profile, &(struct profile_site){1, node, 0, profile_string(profile, "request"), true});
    profile_set_totals(
        profile, site,
        &(struct site_totals){.allocated = {64, 2, 0, 0, 2}, .live = {32, 1, 0, 0, 1}});

    struct site_totals totals = *profile->sites.items[0].totals;
    totals.live = (struct tally){0};
    profile_set_totals(profile, 0, &totals);

    profile_note(profile, 1, true, "2 samples were dropped");
    profile_note(profile, PROFILE_NONE, false, "libfoo.so has no symbols");
    profile->duration = 2 * SECOND;
    profile->is_finished = true;
    struct profile_snapshot *last =
        history_take(profile, 2 * SECOND, profile_string(profile, "closing"));
    *array_push(&last->rss) = (struct snapshot_rss){1, 4096};
}

struct profile *sample_profile(void)
{
    struct profile *profile = sample_profile_begin();
    sample_profile_finish(profile);
    return profile;
}

void sample_profile_grow(struct profile *profile, uint32_t sites)
{
    for (uint32_t i = 0; i < sites; i++) {
        uint64_t random = hash_pair(profile->sites.count, 1);
        uint32_t node = random % profile->nodes.count;
        for (size_t goal = profile->nodes.count + 3; profile->nodes.count < goal;) {
            random = hash_pair(random, 2);
            node = profile_node(profile, node, profile_location(profile, 1, random % 20000));
        }

        struct tally sample = tally_of_sample(8 + (random >> 32) % 5000, 4096);
        struct site_totals totals = {.live = sample, .peak_number = random >> 50};
        for (unsigned n = 0; n <= (random >> 20) % 4; n++)
            tally_add(&totals.allocated, &sample);
        totals.sizes[random % SIZE_BUCKETS] = (float)totals.allocated.blocks;
        totals.lifetimes[random % LIFETIME_BUCKETS] =
            (float)(totals.allocated.blocks - sample.blocks);
        profile_set_totals(profile, profile_site(profile, &(struct profile_site){.node = node}),
                           &totals);
    }
}

static bool is_sound_tally(const struct tally *tally)
{
    return isfinite(tally->bytes + tally->blocks + tally->bytes_variance +
                    tally->blocks_variance) &&
           tally->bytes >= 0 && tally->blocks >= 0 && tally->bytes_variance >= 0 &&
           tally->blocks_variance >= 0;
}

static bool has_sound_code(struct profile *profile)
{
    size_t strings = profile->strings.count;
    bool is_sound = true;

    array_for_each (module, &profile->modules)
        is_sound &= module->path < strings && module->build_id < strings;
    array_for_each (line, &profile->lines)
        is_sound &= line->function < strings && line->system_name < strings && line->file < strings;
    array_for_each (location, &profile->locations)
        is_sound &= location->module < profile->modules.count &&
                    (size_t)location->first_line + location->line_count <= profile->lines.count;
    for (size_t i = 1; i < profile->nodes.count; i++)
        is_sound &= profile->nodes.items[i].parent < i &&
                    profile->nodes.items[i].location < profile->locations.count;
    return is_sound;
}

static bool has_sound_history(struct profile *profile)
{
    bool is_sound = true;

    array_for_each (snapshot, &profile->snapshots) {
        is_sound &= snapshot->name < profile->strings.count;
        array_for_each (change, &snapshot->changes)
            is_sound &= change->site < profile->sites.count && is_sound_tally(&change->live);
        array_for_each (rss, &snapshot->rss)
            is_sound &= rss->process < profile->processes.count;
    }
    return is_sound;
}

void assert_profile_is_sound(struct profile *profile)
{
    size_t strings = profile->strings.count;
    size_t processes = profile->processes.count;
    bool is_sound =
        profile->host < strings && has_sound_code(profile) && has_sound_history(profile);

    array_for_each (process, &profile->processes)
        is_sound &= process->name < strings && process->command < strings &&
                    process->ending <= PROCESS_REPLACED;
    array_for_each (heap, &profile->heaps)
        is_sound &= heap->process < processes && heap->name < strings;
    array_for_each (note, &profile->notes)
        is_sound &=
            (note->process == PROFILE_NONE || note->process < processes) && note->text < strings;
    array_for_each (site, &profile->sites)
        is_sound &= site->heap < profile->heaps.count && site->node < profile->nodes.count &&
                    site->thread < strings && site->tag < strings &&
                    is_sound_tally(&site->totals->allocated) &&
                    is_sound_tally(&site->totals->live) && is_sound_tally(&site->totals->peak);
    ck_assert(is_sound);
}

int file_of_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("profile", MFD_CLOEXEC);
    ck_assert_int_eq(pwrite(fd, bytes, size, 0), size);
    return fd;
}
