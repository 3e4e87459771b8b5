// Checks a recording's chunks and builds a profile from them. Each function returns NULL, or what
// is wrong. An entry equal to an earlier one is wrong because the profile would merge the two, and
// so shift every later index.

#include "daemon/base/memory.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording_format.h"

enum {
    MOST_ROWS = 1 << 16,
    HISTORY_SLACK = 4, // how many times its bounds a history may reach before it is thinned
};

_Static_assert((int)RECORDING__ENDING__ENDED == PROCESS_ENDED &&
                   (int)RECORDING__ENDING__EXITED == PROCESS_EXITED &&
                   (int)RECORDING__ENDING__KILLED == PROCESS_KILLED &&
                   (int)RECORDING__ENDING__REPLACED == PROCESS_REPLACED,
               "endings are stored by number");

static const char TOO_LARGE[] = "it is larger than the format's limits";

#define CELL(table, field, row) cell((table)->field, (table)->n_##field, row)

static uint64_t cell(const uint64_t *column, size_t size, size_t row)
{
    return row < size ? column[row] : 0;
}

static bool is_string(const struct profile *profile, uint64_t index)
{
    return index < profile->strings.count;
}

static const char *decode_string(struct recording_decoder *decoder, ProtobufCBinaryData string)
{
    size_t index = decoder->profile->strings.count;

    decoder->text_size += string.len;
    if (index >= INPUT_MOST_ENTRIES || decoder->text_size > INPUT_MOST_TEXT)
        return TOO_LARGE;
    if (string.len == 0 || memchr(string.data, '\0', string.len))
        return "a string is empty or holds a NUL";

    char *text = memcpy(memory_zeroed(string.len + 1, 1), string.data, string.len);
    bool is_new = profile_string(decoder->profile, text) == index;
    free(text);
    return is_new ? NULL : "a string is repeated";
}

static const char *decode_module(struct profile *profile, const Recording__Module *message)
{
    size_t index = profile->modules.count;
    struct profile_module module = {
        .path = message->path,
        .build_id = message->build_id,
        .stamp = message->stamp,
        .start = message->start,
        .end = message->end,
        .bias = message->bias,
        .is_executable = message->is_executable,
        .distribution = message->distribution,
    };

    if (index >= INPUT_MOST_OWNERS)
        return TOO_LARGE;
    if (!is_string(profile, module.path) || !is_string(profile, module.build_id) ||
        !is_string(profile, module.distribution))
        return "a module refers to a missing string";
    return profile_module(profile, &module) == index ? NULL : "a module is repeated";
}

static const char *decode_lines(struct recording_decoder *decoder, const Recording__Lines *table)
{
    const struct profile *profile = decoder->profile;

    decoder->some_lines.count = 0;
    if (!table)
        return NULL;
    if (table->count > MOST_ROWS || profile->lines.count + table->count > INPUT_MOST_ENTRIES)
        return TOO_LARGE;

    struct profile_line *lines = array_extend(&decoder->some_lines, table->count);
    for (size_t row = 0; row < table->count; row++) {
        uint64_t function = CELL(table, function, row);
        uint64_t system_name = CELL(table, system_name, row);
        uint64_t file = CELL(table, file, row);
        uint64_t line = CELL(table, line, row);
        if (!is_string(profile, function) || !is_string(profile, system_name) ||
            !is_string(profile, file) || line > UINT32_MAX)
            return "a source line is out of range";
        lines[row] = (struct profile_line){function, system_name, file, line};
    }
    return NULL;
}

static uint32_t add_location(struct profile *profile, uint32_t module, uint64_t address,
                             const struct profile_line *lines, uint32_t line_count)
{
    if (!module && !address)
        return profile_named_location(profile, lines, line_count);

    uint32_t location = profile_location(profile, module, address);
    if (line_count)
        profile_set_lines(profile, location, lines, line_count);
    return location;
}

static const char *decode_locations(struct recording_decoder *decoder,
                                    const Recording__Locations *table)
{
    struct profile *profile = decoder->profile;
    size_t taken = 0;

    if (table->count > MOST_ROWS || profile->locations.count + table->count > INPUT_MOST_ENTRIES)
        return TOO_LARGE;
    const char *problem = decode_lines(decoder, table->lines);
    if (problem)
        return problem;

    for (size_t row = 0; row < table->count; row++) {
        size_t index = profile->locations.count;
        uint64_t module = CELL(table, module, row);
        uint64_t line_count = CELL(table, line_count, row);
        if (module >= profile->modules.count || line_count > decoder->some_lines.count - taken)
            return "a location refers to a missing module or line";
        if (line_count > INPUT_MOST_LINES)
            return TOO_LARGE;

        uint64_t address = CELL(table, address, row);
        uint64_t offset = CELL(table, function_offset, row);
        if (offset > address || offset > UINT32_MAX)
            return "a location's function is out of range";

        const struct profile_line *lines = line_count ? &decoder->some_lines.items[taken] : NULL;
        if (add_location(profile, module, address, lines, line_count) != index)
            return "a location is repeated";
        profile->locations.items[index].function_offset = (uint32_t)offset;
        taken += line_count;
    }
    return NULL;
}

static const char *decode_nodes(struct recording_decoder *decoder, const Recording__Nodes *table)
{
    struct profile *profile = decoder->profile;
    size_t index = profile->nodes.count;

    if (table->count > MOST_ROWS || index + table->count > INPUT_MOST_NODES)
        return TOO_LARGE;
    array_extend(&decoder->depths, index + table->count - decoder->depths.count);

    for (size_t row = 0; row < table->count; row++, index++) {
        uint64_t distance = CELL(table, parent_distance, row);
        uint64_t location = CELL(table, location, row);
        if (distance == 0 || distance > index || location >= profile->locations.count)
            return "a stack refers to a missing caller or location";

        uint32_t lines = profile->locations.items[location].line_count;
        uint32_t *depths = decoder->depths.items;
        depths[index] = depths[index - distance] + (lines ? lines : 1);
        if (depths[index] > INPUT_MOST_FRAMES)
            return "a stack is deeper than the format's limit";
        if (profile_node(profile, index - distance, location) != index)
            return "a stack is repeated";
    }
    return NULL;
}

static const char *decode_process(struct profile *profile, const Recording__Process *message)
{
    if (message->index >= INPUT_MOST_OWNERS)
        return TOO_LARGE;
    if (message->index > profile->processes.count || !is_string(profile, message->name) ||
        !is_string(profile, message->command) || (unsigned)message->ending > PROCESS_REPLACED)
        return "a process is out of range";

    if (message->index == profile->processes.count)
        array_push(&profile->processes);
    profile->processes.items[message->index] = (struct profile_process){
        .pid = message->pid,
        .parent_pid = message->parent_pid,
        .name = message->name,
        .command = message->command,
        .start_time = message->start_time,
        .end_time = message->end_time,
        .ending = (enum process_ending)message->ending,
        .ending_code = message->ending_code,
        .joined_late = message->joined_late,
        .peak_rss = message->peak_rss,
        .peak_own_rss = message->peak_own_rss,
        .peak_anonymous = message->peak_anonymous,
        .family = message->family,
        .first_anonymous = message->first_anonymous,
    };
    return NULL;
}

static const char *decode_heap(struct profile *profile, const Recording__Heap *message)
{
    if (message->index >= INPUT_MOST_OWNERS)
        return TOO_LARGE;
    if (message->index > profile->heaps.count || message->process >= profile->processes.count ||
        !is_string(profile, message->name) ||
        !(message->peak_correction >= 0 && message->peak_correction <= RECORDING_MOST_AMOUNT) ||
        !(message->peak_spread >= 0 && message->peak_spread <= RECORDING_MOST_AMOUNT))
        return "a heap is out of range";

    if (message->index == profile->heaps.count)
        array_push(&profile->heaps);
    profile->heaps.items[message->index] = (struct profile_heap){
        .process = message->process,
        .name = message->name,
        .interval = message->interval,
        .widest_interval = message->widest_interval,
        .peak_time = message->peak_time,
        .peak_number = message->peak_number,
        .lost_samples = message->lost_samples,
        .lost_bytes = message->lost_bytes,
        .lost_frees = message->lost_frees,
        .capacity = message->capacity,
        .peak_capacity = message->peak_capacity,
        .first_capacity = message->first_capacity,
        .peak_correction = message->peak_correction,
        .peak_spread = message->peak_spread,
        .lacks_frees = message->lacks_frees,
    };
    return NULL;
}

static const char *decode_sites(struct profile *profile, const Recording__Sites *table)
{
    size_t index = profile->sites.count;

    if (table->count > MOST_ROWS || index + table->count > INPUT_MOST_ENTRIES)
        return TOO_LARGE;

    for (size_t row = 0; row < table->count; row++, index++) {
        uint64_t heap = CELL(table, heap, row);
        uint64_t node = CELL(table, node, row);
        uint64_t thread = CELL(table, thread, row);
        uint64_t tag = CELL(table, tag, row);
        if (heap >= profile->heaps.count || node >= profile->nodes.count ||
            !is_string(profile, thread) || !is_string(profile, tag))
            return "a site refers to a missing heap, stack or string";

        // A cut stack has an outermost frame that says why, so the empty stack is never cut.
        struct profile_site key = {heap, node, thread, tag, node && CELL(table, is_cut, row)};
        key.is_inherited = CELL(table, is_inherited, row);
        key.is_shared = key.is_inherited && CELL(table, is_shared, row);
        key.is_bequeathed = key.is_inherited && CELL(table, is_bequeathed, row);
        if (profile_site(profile, &key) != index)
            return "a site is repeated";
    }
    return NULL;
}

static const char *decode_note(struct profile *profile, const Recording__Note *message)
{
    if (profile->notes.count >= INPUT_MOST_OWNERS)
        return TOO_LARGE;
    if (message->process_plus_one > profile->processes.count ||
        !is_string(profile, message->text) || !is_string(profile, message->program) ||
        !is_string(profile, message->heap))
        return "a note refers to a missing process or string";

    *array_push(&profile->notes) =
        (struct profile_note){message->process_plus_one - 1, message->text, message->is_loss,
                              message->program, message->heap};
    return NULL;
}

static const char *decode_finding(struct profile *profile, const Recording__Finding *message)
{
    if (profile->findings.count >= INPUT_MOST_OWNERS)
        return TOO_LARGE;
    if (message->heap >= profile->heaps.count || !is_string(profile, message->text) ||
        message->node >= profile->nodes.count || message->other_node >= profile->nodes.count)
        return "a finding refers to a missing heap, string or stack";

    *array_push(&profile->findings) = (struct profile_finding){
        message->heap, message->text, message->node, message->other_node, message->time};
    return NULL;
}

// NaN fails the comparison, and the sign bit rules out -0 with the rest.
static bool decode_amount(uint64_t code, double most, double *amount)
{
    *amount = amount_decode(code);
    return !__builtin_signbit(*amount) && *amount <= most;
}

static const char *decode_group(struct profile *profile, const Recording__Group *message)
{
    struct tally peak = {.samples = message->samples};

    if (message->index >= INPUT_MOST_ENTRIES)
        return TOO_LARGE;
    if (message->index > profile->groups.count || message->heap >= profile->heaps.count ||
        !is_string(profile, message->name) ||
        !decode_amount(message->bytes, RECORDING_MOST_AMOUNT, &peak.bytes) ||
        !decode_amount(message->excess, RECORDING_MOST_AMOUNT, &peak.excess) ||
        !decode_amount(message->variance, RECORDING_MOST_VARIANCE, &peak.bytes_variance))
        return "the peak of a tag or a thread is out of range";

    if (message->index == profile->groups.count)
        array_push(&profile->groups);
    profile->groups.items[message->index] =
        (struct profile_group){message->heap, message->is_tag, message->name, peak};
    return NULL;
}

static bool decode_account_row(const struct profile *profile, const Recording__AccountRows *table,
                               size_t index, struct account_row *row)
{
    uint64_t part = CELL(table, part, index);
    uint64_t node = CELL(table, node, index);
    const uint64_t strings[] = {CELL(table, label, index), CELL(table, heap, index),
                                CELL(table, thread, index), CELL(table, tag, index)};

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (!is_string(profile, strings[i]))
            return false;
    *row = (struct account_row){part < PART_COUNT ? part : PART_UNOWNED,
                                strings[0],
                                strings[1],
                                strings[2],
                                strings[3],
                                node,
                                .samples = CELL(table, samples, index)};
    return node < profile->nodes.count &&
           decode_amount(CELL(table, bytes, index), RECORDING_MOST_AMOUNT, &row->bytes) &&
           decode_amount(CELL(table, variance, index), RECORDING_MOST_VARIANCE, &row->variance);
}

static bool decode_account_figures(const Recording__Account *message,
                                   struct account_figures *figures)
{
    // Far above any real figure, and low enough that no sum of them overflows.
    const uint64_t most = UINT64_C(1) << 48;

    *figures = (struct account_figures){
        .swapped = message->swapped,
        .interval = message->interval,
        .allocator = message->allocator <= ALLOCATOR_JEMALLOC
                         ? (enum account_allocator)message->allocator
                         : ALLOCATOR_UNKNOWN,
        .releasable = message->releasable,
        .freed_in_other_arenas = message->freed_in_other_arenas,
        .arenas = message->arenas,
    };
    for (size_t i = 0; i < message->n_parts; i++) {
        size_t part = i < PART_COUNT ? i : PART_UNOWNED;
        if (message->parts[i] > most || CELL(message, shared, i) > message->parts[i])
            return false;
        figures->parts[part] += message->parts[i];
        figures->shared[part] += CELL(message, shared, i);
    }
    return message->n_parts <= UINT8_MAX && message->interval <= most;
}

static const char *decode_account(struct profile *profile, const Recording__Account *message)
{
    struct profile_account account = {message->process, .time = message->time,
                                      .name = message->name, .caveat = message->caveat,
                                      .of_others = message->of_others};
    size_t count = message->rows ? message->rows->count : 0;
    bool is_sound = message->process < profile->processes.count &&
                    is_string(profile, message->name) && is_string(profile, message->caveat) &&
                    decode_account_figures(message, &account.figures);

    if (count > MOST_ACCOUNT_ROWS)
        return TOO_LARGE;
    for (size_t i = 0; is_sound && i < count; i++)
        is_sound = decode_account_row(profile, message->rows, i, array_push(&account.rows));
    if (!is_sound) {
        array_free(&account.rows);
        return "an account of resident memory is out of range";
    }
    profile_add_account(profile, &account);
    return NULL;
}

static bool decode_tally(const Recording__Tallies *table, size_t row, struct tally *tally)
{
    if (!table)
        return true;

    tally->samples = CELL(table, samples, row);
    return decode_amount(CELL(table, bytes, row), RECORDING_MOST_AMOUNT, &tally->bytes) &&
           decode_amount(CELL(table, blocks, row), RECORDING_MOST_AMOUNT, &tally->blocks) &&
           decode_amount(CELL(table, bytes_variance, row), RECORDING_MOST_VARIANCE,
                         &tally->bytes_variance) &&
           decode_amount(CELL(table, blocks_variance, row), RECORDING_MOST_VARIANCE,
                         &tally->blocks_variance);
}

static bool decode_scan_row(const struct profile *profile, const Recording__Scan *table,
                            size_t index, struct scan_row *row)
{
    uint64_t site = CELL(table, site, index), node = CELL(table, root_node, index);
    uint64_t reachability = CELL(table, reachability, index), kind = CELL(table, root_kind, index);
    uint64_t name = CELL(table, root_name, index);

    *row =
        (struct scan_row){site, reachability < REACHABILITY_COUNT ? reachability : BLOCK_UNDECIDED,
                          kind < ROOT_KIND_COUNT ? kind : ROOT_UNKNOWN, name, node};
    return site < profile->sites.count &&
           profile->heaps.items[profile->sites.items[site].heap].process == table->process &&
           node < profile->nodes.count && is_string(profile, name) &&
           decode_tally(table->tallies, index, &row->tally) && row->tally.samples;
}

static const char *decode_scan(struct profile *profile, const Recording__Scan *message)
{
    static const char *const problem = "a search for leaks is out of range";
    struct profile_scan *scan = profile_find_scan(profile, message->process);

    if (message->count > INPUT_MOST_LINES)
        return TOO_LARGE;
    if (message->process >= profile->processes.count || !is_string(profile, message->doubt) ||
        (message->continues && !scan))
        return problem;
    if (!message->continues)
        scan = profile_add_scan(profile,
                                &(struct profile_scan){message->process, .time = message->time,
                                                       message->pause, message->is_at_exit,
                                                       message->is_lower_bound, message->doubt});
    for (size_t i = 0; i < message->count; i++) {
        struct scan_row row;
        if (!decode_scan_row(profile, message, i, &row))
            return problem;
        *array_push(&scan->rows) = row;
    }
    return NULL;
}

static bool decode_histogram(const Recording__Histograms *table, size_t row, size_t *taken,
                             float *buckets, unsigned count)
{
    if (!table)
        return true;

    uint64_t used = CELL(table, used_buckets, row);
    if (used >> count)
        return false;

    for (; used; used &= used - 1) {
        double blocks;
        if (*taken == table->n_blocks ||
            !decode_amount(table->blocks[(*taken)++], RECORDING_MOST_AMOUNT, &blocks))
            return false;
        buckets[__builtin_ctzll(used)] = (float)blocks;
    }
    return true;
}

static const char *decode_totals(struct profile *profile, const Recording__Totals *table)
{
    size_t site = 0;
    size_t sizes = 0;
    size_t lifetimes = 0;

    if (table->count > MOST_ROWS)
        return TOO_LARGE;

    for (size_t row = 0; row < table->count; row++, site++) {
        uint64_t skipped = CELL(table, skipped_sites, row);
        if (skipped >= profile->sites.count - site)
            return "totals refer to a missing site";
        site += skipped;

        struct site_totals totals = {.peak_number = CELL(table, peak_number, row)};
        if (!decode_tally(table->allocated, row, &totals.allocated) ||
            !decode_tally(table->live, row, &totals.live) ||
            !decode_tally(table->peak, row, &totals.peak) ||
            !decode_histogram(table->sizes, row, &sizes, totals.sizes, SIZE_BUCKETS) ||
            !decode_histogram(table->lifetimes, row, &lifetimes, totals.lifetimes,
                              LIFETIME_BUCKETS))
            return "an amount is negative, too large or not a number";
        profile_set_totals(profile, site, &totals);
    }
    return NULL;
}

static const char *decode_rss(struct recording_decoder *decoder,
                              const Recording__ResidentSizes *table)
{
    if (table->count > MOST_ROWS)
        return TOO_LARGE;

    for (size_t row = 0; row < table->count; row++) {
        uint64_t process = CELL(table, process, row);
        size_t processes = decoder->profile->processes.count;
        if (process >= processes || decoder->rss.count >= processes)
            return "a resident size refers to a missing process";
        *array_push(&decoder->rss) = (struct snapshot_rss){
            process, CELL(table, bytes, row), CELL(table, own_bytes, row),
            CELL(table, anonymous_bytes, row), CELL(table, proportional_bytes, row)};
    }
    return NULL;
}

// An appended file keeps every snapshot that its session ever took.
static void bound_history(struct recording_decoder *decoder)
{
    struct profile *profile = decoder->profile;

    if (profile->snapshots.count <= (size_t)HISTORY_SLACK * (HISTORY_TIMED + HISTORY_NAMED) &&
        decoder->change_count <= HISTORY_SLACK * (HISTORY_CHANGES + profile->sites.count))
        return;

    history_thin(profile);
    decoder->change_count = 0;
    array_for_each (snapshot, &profile->snapshots)
        decoder->change_count += snapshot->changes.count;
}

static const char *decode_snapshot(struct recording_decoder *decoder,
                                   const Recording__Snapshot *message)
{
    struct profile *profile = decoder->profile;
    size_t count = profile->snapshots.count;
    uint64_t earliest = count ? profile->snapshots.items[count - 1].time : 0;

    if (!is_string(profile, message->name))
        return "a snapshot refers to a missing string";

    struct profile_snapshot *snapshot =
        history_take(profile, message->time > earliest ? message->time : earliest, message->name);
    array_for_each (rss, &decoder->rss)
        *array_push(&snapshot->rss) = *rss;
    decoder->rss.count = 0;

    decoder->change_count += snapshot->changes.count;
    bound_history(decoder);
    return NULL;
}

static const char *decode_session(struct recording_decoder *decoder,
                                  const Recording__Session *message)
{
    struct profile *profile = decoder->profile;

    if (!is_string(profile, message->host))
        return "the session refers to a missing string";

    profile->start_time = message->start_time;
    profile->duration = message->duration;
    profile->host = message->host;
    profile->is_launch = message->is_launch;
    profile->is_finished = message->is_finished;
    profile->lacks = message->lacks & LACKS_EVERYTHING;
    decoder->has_session = true;
    decoder->is_interim = message->is_interim;
    decoder->is_open = message->is_open;
    return NULL;
}

static const char *decode_code(struct recording_decoder *decoder, const Recording__Chunk *chunk)
{
    const char *problem = NULL;

    for (size_t i = 0; !problem && i < chunk->n_strings; i++)
        problem = decode_string(decoder, chunk->strings[i]);
    for (size_t i = 0; !problem && i < chunk->n_modules; i++)
        problem = decode_module(decoder->profile, chunk->modules[i]);
    if (!problem && chunk->locations)
        problem = decode_locations(decoder, chunk->locations);
    if (!problem && chunk->nodes)
        problem = decode_nodes(decoder, chunk->nodes);
    return problem;
}

static const char *decode_owners(struct profile *profile, const Recording__Chunk *chunk)
{
    const char *problem = NULL;

    for (size_t i = 0; !problem && i < chunk->n_processes; i++)
        problem = decode_process(profile, chunk->processes[i]);
    for (size_t i = 0; !problem && i < chunk->n_heaps; i++)
        problem = decode_heap(profile, chunk->heaps[i]);
    if (!problem && chunk->sites)
        problem = decode_sites(profile, chunk->sites);
    for (size_t i = 0; !problem && i < chunk->n_notes; i++)
        problem = decode_note(profile, chunk->notes[i]);
    for (size_t i = 0; !problem && i < chunk->n_findings; i++)
        problem = decode_finding(profile, chunk->findings[i]);
    for (size_t i = 0; !problem && i < chunk->n_groups; i++)
        problem = decode_group(profile, chunk->groups[i]);
    if (!problem && chunk->account)
        problem = decode_account(profile, chunk->account);
    if (!problem && chunk->scan)
        problem = decode_scan(profile, chunk->scan);
    return problem;
}

const char *recording_decode(struct recording_decoder *decoder, const Recording__Chunk *chunk)
{
    const char *problem = decode_code(decoder, chunk);

    if (!problem)
        problem = decode_owners(decoder->profile, chunk);
    if (!problem && chunk->totals)
        problem = decode_totals(decoder->profile, chunk->totals);
    if (!problem && chunk->resident_sizes)
        problem = decode_rss(decoder, chunk->resident_sizes);
    if (!problem && chunk->snapshot)
        problem = decode_snapshot(decoder, chunk->snapshot);
    if (!problem && chunk->session)
        problem = decode_session(decoder, chunk->session);
    return problem;
}

void recording_decoder_free(struct recording_decoder *decoder)
{
    array_free(&decoder->depths);
    array_free(&decoder->rss);
    array_free(&decoder->some_lines);
}
