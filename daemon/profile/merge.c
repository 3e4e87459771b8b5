#include "daemon/profile/merge.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/profile/history.h"

// A snapshot of one input, in the merged profile's indexes and time.
struct moment {
    struct profile_snapshot snapshot;
    size_t input;
    size_t order;
};

struct merger {
    struct profile *merged;
    const struct merge_input *inputs;
    size_t count;
    bool has_many_hosts, keeps_snapshots;
    struct table process_index; // by pid and name, of the inputs before the current one
    ARRAY(struct moment) moments;
};

// One input on its way in, and the merged profile's index for each of its entries.
struct source {
    const struct profile *profile;
    const char *name;
    size_t number;
    uint64_t delay;
    uint32_t first_process, first_heap;
    uint32_t *strings, *modules, *locations, *nodes, *sites;
};

static const char *host_of(const struct profile *profile)
{
    return profile_text(profile, profile->host);
}

// An input that does not say when it began is taken to have begun with the first.
static uint64_t delay_of(const struct merger *merger, const struct profile *profile)
{
    return profile->start_time ? profile->start_time - merger->merged->start_time : 0;
}

static uint64_t end_of(const struct merger *merger, size_t input)
{
    const struct profile *profile = merger->inputs[input].profile;
    return delay_of(merger, profile) + profile->duration;
}

static uint32_t copy_location(struct profile *merged, const struct source *source,
                              const struct profile_location *location,
                              const struct profile_line *lines)
{
    uint32_t count = location->line_count;
    uint32_t module = source->modules[location->module];

    if (!module && !location->address)
        return profile_named_location(merged, lines, count);

    size_t known_count = merged->locations.count;
    uint32_t index = profile_location(merged, module, location->address);
    struct profile_location known = merged->locations.items[index];
    struct profile_module twin = merged->modules.items[module];

    // With a build id it is the same code, and an input that has names can lend them.
    if (index < known_count && !(twin.build_id && known.line_count == 0)) {
        if ((twin.build_id && count == 0) ||
            (known.line_count == count && (!count || !memcmp(&merged->lines.items[known.first_line],
                                                             lines, count * sizeof *lines))))
            return index;

        // Another build at the same path has other code at this address.
        twin.stamp = hash_pair(twin.stamp, source->number);
        index = profile_location(merged, profile_module(merged, &twin), location->address);
    }
    profile_set_lines(merged, index, lines, count);
    return index;
}

static void copy_code(struct profile *merged, struct source *source)
{
    const struct profile *profile = source->profile;
    const uint32_t *strings = source->strings;
    struct profile_line *lines = memory_zeroed(profile->lines.count + 1, sizeof *lines);

    for (uint32_t i = 0; i < profile->strings.count; i++)
        source->strings[i] = profile_string(merged, profile_text(profile, i));
    for (size_t i = 1; i < profile->modules.count; i++) {
        struct profile_module module = profile->modules.items[i];
        module.path = strings[module.path];
        module.build_id = strings[module.build_id];
        module.distribution = strings[module.distribution];
        source->modules[i] = profile_module(merged, &module);
    }
    for (size_t i = 0; i < profile->lines.count; i++) {
        const struct profile_line *line = &profile->lines.items[i];
        lines[i] = (struct profile_line){strings[line->function], strings[line->system_name],
                                         strings[line->file], line->line};
    }
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        source->locations[i] =
            copy_location(merged, source, location, lines + location->first_line);
        if (location->function_offset)
            merged->locations.items[source->locations[i]].function_offset =
                location->function_offset;
    }
    for (size_t i = 1; i < profile->nodes.count; i++)
        source->nodes[i] = profile_node(merged, source->nodes[profile->nodes.items[i].parent],
                                        source->locations[profile->nodes.items[i].location]);
    free(lines);
}

static uint32_t name_at(struct profile *merged, uint32_t name, const char *origin)
{
    char *text = memory_format("%s@%s", profile_text(merged, name), origin);

    name = profile_string(merged, text);
    free(text);
    return name;
}

static bool has_lookalike(const struct merger *merger, const struct profile_process *process)
{
    table_for_each_match (match, &merger->process_index, hash_pair(process->pid, process->name)) {
        const struct profile_process *known = &merger->merged->processes.items[match.index];
        if (known->pid == process->pid && known->name == process->name)
            return true;
    }
    return false;
}

static void copy_processes(struct merger *merger, const struct source *source)
{
    struct profile *merged = merger->merged;

    array_for_each (old, &source->profile->processes) {
        struct profile_process process = *old;
        process.name = source->strings[old->name];
        process.command = source->strings[old->command];
        process.family = old->family ? hash_pair(old->family, source->number) : 0;
        process.start_time += source->delay;
        process.end_time += source->delay;
        if (merger->has_many_hosts && source->profile->host)
            process.name = name_at(merged, process.name, host_of(source->profile));
        if (has_lookalike(merger, &process))
            process.name = name_at(merged, process.name, source->name);
        *array_push(&merged->processes) = process;
    }

    for (uint32_t i = source->first_process; i < merged->processes.count; i++) {
        const struct profile_process *process = &merged->processes.items[i];
        table_add(&merger->process_index, hash_pair(process->pid, process->name), i);
    }
}

static void copy_heaps(struct profile *merged, struct source *source)
{
    array_for_each (old, &source->profile->heaps) {
        struct profile_heap *heap = array_push(&merged->heaps);
        *heap = *old;
        heap->process += source->first_process;
        heap->name = source->strings[old->name];
        heap->peak_time += source->delay;
    }

    array_for_each (old, &source->profile->groups)
        *array_push(&merged->groups) = (struct profile_group){
            old->heap + source->first_heap, old->is_tag, source->strings[old->name], old->peak};

    for (size_t i = 0; i < source->profile->sites.count; i++) {
        struct profile_site site = source->profile->sites.items[i];
        site.heap += source->first_heap;
        site.node = source->nodes[site.node];
        site.thread = source->strings[site.thread];
        site.tag = source->strings[site.tag];
        source->sites[i] = profile_site(merged, &site);
        profile_set_totals(merged, source->sites[i], site.totals);
    }
}

static void copy_remarks(struct profile *merged, const struct source *source)
{
    array_for_each (old, &source->profile->notes) {
        struct profile_note note = {old->process, source->strings[old->text], old->is_loss,
                                    source->strings[old->program], source->strings[old->heap]};
        if (note.process == PROFILE_NONE) {
            char *text = memory_format("%s: %s", source->name, profile_text(merged, note.text));
            note.text = profile_string(merged, text);
            free(text);
        } else {
            note.process += source->first_process;
        }
        *array_push(&merged->notes) = note;
    }

    array_for_each (old, &source->profile->findings)
        *array_push(&merged->findings) = (struct profile_finding){
            old->heap + source->first_heap, source->strings[old->text], source->nodes[old->node],
            source->nodes[old->other_node], old->time + source->delay};
}

static void copy_accounts(struct profile *merged, const struct source *source)
{
    const uint32_t *strings = source->strings;

    array_for_each (old, &source->profile->accounts) {
        struct profile_account account = {old->process + source->first_process,
                                          .time = old->time + source->delay, strings[old->name],
                                          strings[old->caveat], old->figures};
        array_for_each (row, &old->rows)
            *array_push(&account.rows) =
                (struct account_row){row->part,          strings[row->label],
                                     strings[row->heap], strings[row->thread],
                                     strings[row->tag],  source->nodes[row->node],
                                     row->bytes,         row->variance,
                                     row->samples};
        profile_add_account(merged, &account);
    }
}

static void copy_scans(struct profile *merged, const struct source *source)
{
    array_for_each (old, &source->profile->scans) {
        struct profile_scan scan = {old->process + source->first_process,
                                    .time = old->time + source->delay,
                                    old->pause,
                                    old->is_at_exit,
                                    old->is_lower_bound,
                                    source->strings[old->doubt]};
        array_for_each (row, &old->rows)
            *array_push(&scan.rows) = (struct scan_row){source->sites[row->site],
                                                        row->reachability,
                                                        row->root_kind,
                                                        source->strings[row->root_name],
                                                        source->nodes[row->root_node],
                                                        row->tally};
        profile_add_scan(merged, &scan);
    }
}

static void take_snapshots(struct merger *merger, const struct source *source)
{
    struct profile *profile = merger->inputs[source->number].profile;

    // The later snapshots of other inputs must show this one as it ended.
    if (profile->changed_sites.count)
        history_take(profile, profile->duration, 0);

    array_for_each (snapshot, &profile->snapshots) {
        snapshot->time += source->delay;
        snapshot->name = source->strings[snapshot->name];
        array_for_each (change, &snapshot->changes)
            change->site = source->sites[change->site];
        array_for_each (rss, &snapshot->rss)
            rss->process += source->first_process;

        struct moment moment = {*snapshot, source->number, merger->moments.count};
        *array_push(&merger->moments) = moment;
    }
    profile->snapshots.count = 0;
}

static void add_input(struct merger *merger, size_t number)
{
    const struct profile *profile = merger->inputs[number].profile;
    struct source source = {
        .profile = profile,
        .name = merger->inputs[number].name,
        .number = number,
        .delay = delay_of(merger, profile),
        .first_process = (uint32_t)merger->merged->processes.count,
        .first_heap = (uint32_t)merger->merged->heaps.count,
        .strings = memory_zeroed(profile->strings.count, sizeof(uint32_t)),
        .modules = memory_zeroed(profile->modules.count, sizeof(uint32_t)),
        .locations = memory_zeroed(profile->locations.count + 1, sizeof(uint32_t)),
        .nodes = memory_zeroed(profile->nodes.count, sizeof(uint32_t)),
        .sites = memory_zeroed(profile->sites.count + 1, sizeof(uint32_t)),
    };

    copy_code(merger->merged, &source);
    copy_processes(merger, &source);
    copy_heaps(merger->merged, &source);
    copy_remarks(merger->merged, &source);
    copy_accounts(merger->merged, &source);
    copy_scans(merger->merged, &source);
    if (merger->keeps_snapshots)
        take_snapshots(merger, &source);

    free(source.strings);
    free(source.modules);
    free(source.locations);
    free(source.nodes);
    free(source.sites);
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *first = left;
    const struct moment *second = right;

    if (first->snapshot.time != second->snapshot.time)
        return first->snapshot.time < second->snapshot.time ? -1 : 1;
    return (first->order > second->order) - (first->order < second->order);
}

// Each snapshot gets the latest resident sizes of all the inputs that had not ended by then.
static void interleave_snapshots(struct merger *merger)
{
    const struct moment **latest = memory_zeroed(merger->count, sizeof *latest);

    if (merger->moments.count)
        qsort(merger->moments.items, merger->moments.count, sizeof(struct moment), compare_moments);
    array_for_each (moment, &merger->moments) {
        struct profile_snapshot *snapshot = array_push(&merger->merged->snapshots);
        *snapshot = moment->snapshot;
        snapshot->rss = (__typeof__(snapshot->rss)){0};

        latest[moment->input] = moment;
        for (size_t i = 0; i < merger->count; i++)
            if (latest[i] && snapshot->time <= end_of(merger, i))
                array_for_each (rss, &latest[i]->snapshot.rss)
                    *array_push(&snapshot->rss) = *rss;
        history_thin(merger->merged);
    }

    array_for_each (moment, &merger->moments)
        array_free(&moment->snapshot.rss);
    array_free(&merger->moments);
    free((void *)latest);
}

// Runs that followed each other would look like one heap that grows, so they get no timeline.
static bool share_a_timeline(const struct merger *merger)
{
    for (size_t i = 0; i < merger->count; i++) {
        const struct profile *profile = merger->inputs[i].profile;
        uint64_t start = delay_of(merger, profile);
        bool is_joined = start == 0;

        for (size_t other = 0; other < merger->count && !is_joined; other++)
            is_joined = delay_of(merger, merger->inputs[other].profile) < start &&
                        start <= end_of(merger, other);
        if (!is_joined || profile->snapshots.count == 0)
            return false;
    }
    return true;
}

static void describe_session(struct merger *merger)
{
    struct profile *merged = merger->merged;

    merged->is_launch = merged->is_finished = true;
    for (size_t i = 0; i < merger->count; i++) {
        const struct profile *profile = merger->inputs[i].profile;
        uint32_t host = profile_string(merged, host_of(profile));

        if (profile->start_time &&
            (!merged->start_time || profile->start_time < merged->start_time))
            merged->start_time = profile->start_time;
        merged->is_launch &= profile->is_launch;
        merged->is_finished &= profile->is_finished;
        merged->lacks |= profile->lacks;
        merger->has_many_hosts |= host && merged->host && host != merged->host;
        merged->host = host ? host : merged->host;
    }
    if (merger->has_many_hosts)
        merged->host = 0;

    for (size_t i = 0; i < merger->count; i++)
        if (end_of(merger, i) > merged->duration)
            merged->duration = end_of(merger, i);
    merger->keeps_snapshots = share_a_timeline(merger);
}

static void note_what_is_dropped(const struct merger *merger)
{
    for (size_t i = 0; i < merger->count; i++) {
        const struct profile *profile = merger->inputs[i].profile;
        if (profile->lacks != merger->merged->lacks)
            profile_note(merger->merged, PROFILE_NONE, false,
                         "only the kinds of figure that every merged file has are kept");
        if (profile->snapshots.count && !merger->keeps_snapshots)
            profile_note(merger->merged, PROFILE_NONE, false,
                         "there are no snapshots, since those of the merged files do not overlap "
                         "in time");
    }
}

// A dump has no time or host, but where a process has its last library is random.
static bool seem_one_process(const struct profile *one, const struct profile *other)
{
    if (one->start_time || other->start_time || one->processes.count != 1 ||
        other->processes.count != 1 || one->processes.items[0].pid != other->processes.items[0].pid)
        return false;

    const struct profile_module *last = &one->modules.items[one->modules.count - 1];
    array_for_each (module, &other->modules)
        if (last->start && !last->is_executable && module->start == last->start &&
            strcmp(profile_text(other, module->path), profile_text(one, last->path)) == 0)
            return true;
    return false;
}

static void note_repeated_process(const struct merger *merger)
{
    const struct merge_input *inputs = merger->inputs;

    for (size_t i = 0; i < merger->count; i++) {
        for (size_t other = 0; other < i; other++) {
            if (!seem_one_process(inputs[other].profile, inputs[i].profile))
                continue;

            char *text = memory_format("%s and %s seem to be dumps of one process, which then "
                                       "counts twice; to compare them, use 'heaptap diff'",
                                       inputs[other].name, inputs[i].name);
            profile_note(merger->merged, PROFILE_NONE, true, text);
            free(text);
            return;
        }
    }
}

// A pprof file names no host, and several may hold different parts of one moment.
static bool is_same_session(const struct profile *one, const struct profile *other)
{
    if (!one->start_time || one->start_time != other->start_time ||
        strcmp(host_of(one), host_of(other)) != 0)
        return false;
    if (one->host || !one->heaps.count || !other->heaps.count)
        return one->host;
    return one->processes.items[0].pid == other->processes.items[0].pid &&
           strcmp(profile_text(one, one->heaps.items[0].name),
                  profile_text(other, other->heaps.items[0].name)) == 0;
}

static int check_inputs(const struct merge_input *inputs, size_t count, struct error *error)
{
    const unsigned lacks_all = LACKS_LIVE | LACKS_ALLOCATED | LACKS_PEAK;
    unsigned lacks = 0;

    for (size_t i = 0; i < count; i++) {
        const struct profile *profile = inputs[i].profile;

        lacks |= profile->lacks;
        if ((lacks & lacks_all) == lacks_all)
            return error_set(error, EINVAL,
                             "%s has no metric in common with the files before it; leave it out",
                             inputs[i].name);
        for (size_t other = 0; other < i; other++)
            if (strcmp(inputs[i].name, inputs[other].name) == 0 ||
                is_same_session(profile, inputs[other].profile))
                return error_set(error, EINVAL,
                                 "%s and %s hold the same session, which would count twice; leave "
                                 "out the earlier one",
                                 inputs[other].name, inputs[i].name);
    }
    return 0;
}

int profile_merge(const struct merge_input *inputs, size_t count, struct profile **merged,
                  struct error *error)
{
    int result = check_inputs(inputs, count, error);
    if (result < 0)
        return result;

    struct merger merger = {profile_create(), inputs, count};
    describe_session(&merger);
    note_what_is_dropped(&merger);
    note_repeated_process(&merger);
    for (size_t i = 0; i < count; i++)
        add_input(&merger, i);
    interleave_snapshots(&merger);

    table_free(&merger.process_index);
    *merged = merger.merged;
    return 0;
}
