// Turns a profile into chunks of bounded size, each holding entries of one kind.

#include "daemon/base/memory.h"
#include "daemon/profile/recording_format.h"

enum { ROWS = INPUT_MOST_LINES, MESSAGES = 256, TEXT_SIZE = 256 << 10 };

struct tally_columns {
    uint64_t bytes[ROWS], blocks[ROWS], bytes_variance[ROWS], blocks_variance[ROWS], samples[ROWS];
};

struct histogram_columns {
    uint64_t used_buckets[ROWS];
    uint64_t blocks[ROWS * SIZE_BUCKETS];
    size_t block_count;
};
_Static_assert((int)SIZE_BUCKETS >= (int)LIFETIME_BUCKETS, "either histogram must fit");

struct totals_columns {
    uint32_t count, next_site;
    uint64_t skipped_sites[ROWS], peak_number[ROWS];
    struct tally_columns allocated, live, peak;
    struct histogram_columns sizes, lifetimes;
};

struct recording_encoder {
    chunk_sink *sink;
    void *context;
    bool is_open;

    // What has been given out.
    size_t strings, modules, locations, nodes, sites, notes, findings;
    uint64_t last_account, last_scan;
    ARRAY(struct profile_process) processes;
    ARRAY(struct profile_heap) heaps;
    ARRAY(struct profile_group) groups;

    uint64_t columns[9][ROWS];
    struct totals_columns totals;
};

// A message with these fields set. An empty proto3 message is all zeros but for its descriptor.
#define MESSAGE(type, ...)                                                     \
    {                                                                          \
        PROTOBUF_C_MESSAGE_INIT(&recording__##type##__descriptor), __VA_ARGS__ \
    }
#define COLUMN(field, values, rows) .n_##field = trimmed(values, rows), .field = (values)
#define EMIT(encoder, ...) \
    (encoder)->sink((encoder)->context, &(Recording__Chunk)MESSAGE(chunk, __VA_ARGS__), false)

static size_t trimmed(const uint64_t *values, size_t rows)
{
    while (rows && values[rows - 1] == 0)
        rows--;
    return rows;
}

static void encode_strings(struct recording_encoder *encoder, const struct profile *profile)
{
    ProtobufCBinaryData strings[MESSAGES];
    size_t count = 0;

    for (size_t size = 0;
         count < MESSAGES && size < TEXT_SIZE && encoder->strings < profile->strings.count;) {
        char *text = profile->strings.items[encoder->strings++];
        strings[count] = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
        size += strings[count++].len;
    }
    EMIT(encoder, .n_strings = count, .strings = strings);
}

static void encode_modules(struct recording_encoder *encoder, const struct profile *profile)
{
    Recording__Module messages[MESSAGES];
    Recording__Module *list[MESSAGES];
    size_t count = 0;

    for (; count < MESSAGES && encoder->modules < profile->modules.count; count++) {
        const struct profile_module *module = &profile->modules.items[encoder->modules++];
        messages[count] = (Recording__Module)MESSAGE(
            module, .path = module->path, .build_id = module->build_id, .stamp = module->stamp,
            .start = module->start, .end = module->end, .bias = module->bias,
            .is_executable = module->is_executable, .distribution = module->distribution);
        list[count] = &messages[count];
    }
    EMIT(encoder, .n_modules = count, .modules = list);
}

static void encode_locations(struct recording_encoder *encoder, const struct profile *profile)
{
    uint64_t(*columns)[ROWS] = encoder->columns;
    uint32_t count = 0;
    uint32_t lines = 0;

    for (; count < ROWS && encoder->locations < profile->locations.count; count++) {
        const struct profile_location *location = &profile->locations.items[encoder->locations];
        uint32_t line_count = location->line_count < ROWS ? location->line_count : ROWS;
        if (lines + line_count > ROWS)
            break;

        columns[0][count] = location->module;
        columns[1][count] = location->address;
        columns[2][count] = line_count;
        columns[7][count] = line_count ? 0 : location->function_offset;
        for (uint32_t i = 0; i < line_count; i++, lines++) {
            const struct profile_line *line = &profile->lines.items[location->first_line + i];
            columns[3][lines] = line->function;
            columns[4][lines] = line->system_name;
            columns[5][lines] = line->file;
            columns[6][lines] = line->line;
        }
        encoder->locations++;
    }

    Recording__Lines line_table =
        MESSAGE(lines, .count = lines, COLUMN(function, columns[3], lines),
                COLUMN(system_name, columns[4], lines), COLUMN(file, columns[5], lines),
                COLUMN(line, columns[6], lines));
    Recording__Locations table =
        MESSAGE(locations, .count = count, COLUMN(module, columns[0], count),
                COLUMN(address, columns[1], count), COLUMN(line_count, columns[2], count),
                COLUMN(function_offset, columns[7], count), .lines = &line_table);
    EMIT(encoder, .locations = &table);
}

static void encode_nodes(struct recording_encoder *encoder, const struct profile *profile)
{
    uint64_t(*columns)[ROWS] = encoder->columns;
    uint32_t count = 0;

    for (; count < ROWS && encoder->nodes < profile->nodes.count; count++, encoder->nodes++) {
        const struct profile_node *node = &profile->nodes.items[encoder->nodes];
        columns[0][count] = encoder->nodes - node->parent;
        columns[1][count] = node->location;
    }

    Recording__Nodes table =
        MESSAGE(nodes, .count = count, COLUMN(parent_distance, columns[0], count),
                COLUMN(location, columns[1], count));
    EMIT(encoder, .nodes = &table);
}

// Brings `copy` up to date, and says whether it was behind. Padding can only cause a needless yes.
static bool refresh(void *copy, const void *current, size_t size, bool is_new)
{
    bool differs = is_new || memcmp(copy, current, size) != 0;
    memcpy(copy, current, size);
    return differs;
}

static void encode_processes(struct recording_encoder *encoder, const struct profile *profile)
{
    Recording__Process messages[MESSAGES];
    Recording__Process *list[MESSAGES];
    size_t known = encoder->processes.count;
    size_t count = 0;

    array_extend(&encoder->processes, profile->processes.count - known);
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        if (refresh(&encoder->processes.items[i], process, sizeof *process, i >= known)) {
            list[count] = &messages[count];
            messages[count++] = (Recording__Process)MESSAGE(
                process, .index = i, .pid = process->pid, .parent_pid = process->parent_pid,
                .name = process->name, .command = process->command,
                .start_time = process->start_time, .end_time = process->end_time,
                .ending = (Recording__Ending)process->ending, .ending_code = process->ending_code,
                .joined_late = process->joined_late, .peak_rss = process->peak_rss,
                .peak_own_rss = process->peak_own_rss, .peak_anonymous = process->peak_anonymous,
                .family = process->family, .first_anonymous = process->first_anonymous);
        }
        if (count == MESSAGES || (count && i + 1 == profile->processes.count)) {
            EMIT(encoder, .n_processes = count, .processes = list);
            count = 0;
        }
    }
}

static void encode_heaps(struct recording_encoder *encoder, const struct profile *profile)
{
    Recording__Heap messages[MESSAGES];
    Recording__Heap *list[MESSAGES];
    size_t known = encoder->heaps.count;
    size_t count = 0;

    array_extend(&encoder->heaps, profile->heaps.count - known);
    for (uint32_t i = 0; i < profile->heaps.count; i++) {
        const struct profile_heap *heap = &profile->heaps.items[i];
        if (refresh(&encoder->heaps.items[i], heap, sizeof *heap, i >= known)) {
            list[count] = &messages[count];
            messages[count++] = (Recording__Heap)MESSAGE(
                heap, .index = i, .process = heap->process, .name = heap->name,
                .interval = heap->interval, .widest_interval = heap->widest_interval,
                .peak_time = heap->peak_time, .peak_number = heap->peak_number,
                .lost_samples = heap->lost_samples, .lost_bytes = heap->lost_bytes,
                .lost_frees = heap->lost_frees, .capacity = heap->capacity,
                .peak_capacity = heap->peak_capacity, .peak_correction = heap->peak_correction,
                .peak_spread = heap->peak_spread, .first_capacity = heap->first_capacity,
                .lacks_frees = heap->lacks_frees);
        }
        if (count == MESSAGES || (count && i + 1 == profile->heaps.count)) {
            EMIT(encoder, .n_heaps = count, .heaps = list);
            count = 0;
        }
    }
}

// Rounding can leave a huge sum a little below zero once most of it is taken away again, and that
// must not cost the user a file that the reader would refuse.
static uint64_t encode_within(double amount, double most)
{
    return amount > 0 ? amount_encode(amount < most ? amount : most) : 0;
}

static void encode_groups(struct recording_encoder *encoder, const struct profile *profile)
{
    Recording__Group messages[MESSAGES];
    Recording__Group *list[MESSAGES];
    size_t known = encoder->groups.count;
    size_t count = 0;

    array_extend(&encoder->groups, profile->groups.count - known);
    for (uint32_t i = 0; i < profile->groups.count; i++) {
        const struct profile_group *group = &profile->groups.items[i];
        if (refresh(&encoder->groups.items[i], group, sizeof *group, i >= known)) {
            list[count] = &messages[count];
            messages[count++] = (Recording__Group)MESSAGE(
                group, .index = i, .heap = group->heap, .is_tag = group->is_tag,
                .name = group->name,
                .bytes = encode_within(group->peak.bytes, RECORDING_MOST_AMOUNT),
                .excess = encode_within(group->peak.excess, RECORDING_MOST_AMOUNT),
                .variance = encode_within(group->peak.bytes_variance, RECORDING_MOST_VARIANCE),
                .samples = group->peak.samples);
        }
        if (count == MESSAGES || (count && i + 1 == profile->groups.count)) {
            EMIT(encoder, .n_groups = count, .groups = list);
            count = 0;
        }
    }
}

static void encode_sites(struct recording_encoder *encoder, const struct profile *profile)
{
    uint64_t(*columns)[ROWS] = encoder->columns;
    uint32_t count = 0;

    for (; count < ROWS && encoder->sites < profile->sites.count; count++) {
        const struct profile_site *site = &profile->sites.items[encoder->sites++];
        columns[0][count] = site->heap;
        columns[1][count] = site->node;
        columns[2][count] = site->thread;
        columns[3][count] = site->tag;
        columns[4][count] = site->is_cut;
        columns[5][count] = site->is_inherited;
        columns[6][count] = site->is_shared;
        columns[7][count] = site->is_bequeathed;
    }

    Recording__Sites table = MESSAGE(
        sites, .count = count, COLUMN(heap, columns[0], count), COLUMN(node, columns[1], count),
        COLUMN(thread, columns[2], count), COLUMN(tag, columns[3], count),
        COLUMN(is_cut, columns[4], count), COLUMN(is_inherited, columns[5], count),
        COLUMN(is_shared, columns[6], count), COLUMN(is_bequeathed, columns[7], count));
    EMIT(encoder, .sites = &table);
}

static void encode_notes(struct recording_encoder *encoder, const struct profile *profile)
{
    Recording__Note messages[MESSAGES];
    Recording__Note *list[MESSAGES];
    size_t count = 0;

    for (; count < MESSAGES && encoder->notes < profile->notes.count; count++) {
        const struct profile_note *note = &profile->notes.items[encoder->notes++];
        messages[count] = (Recording__Note)MESSAGE(note, .process_plus_one = note->process + 1,
                                                   .text = note->text, .is_loss = note->is_loss,
                                                   .program = note->program, .heap = note->heap);
        list[count] = &messages[count];
    }
    EMIT(encoder, .n_notes = count, .notes = list);
}

static void encode_finding(struct recording_encoder *encoder, const struct profile_finding *finding)
{
    Recording__Finding message =
        MESSAGE(finding, .heap = finding->heap, .text = finding->text, .node = finding->node,
                .other_node = finding->other_node, .time = finding->time);
    Recording__Finding *list[] = {&message};

    EMIT(encoder, .n_findings = 1, .findings = list);
}

static void encode_account(struct recording_encoder *encoder, const struct profile_account *account)
{
    uint64_t(*columns)[ROWS] = encoder->columns;
    struct account_figures figures = account->figures;
    uint32_t count = 0;

    _Static_assert((int)MOST_ACCOUNT_ROWS <= (int)ROWS, "an account is one chunk");
    array_for_each (row, &account->rows) {
        columns[0][count] = row->part;
        columns[1][count] = row->label;
        columns[2][count] = row->heap;
        columns[3][count] = row->thread;
        columns[4][count] = row->tag;
        columns[5][count] = row->node;
        columns[6][count] = encode_within(row->bytes, RECORDING_MOST_AMOUNT);
        columns[7][count] = encode_within(row->variance, RECORDING_MOST_VARIANCE);
        columns[8][count++] = row->samples;
    }

    Recording__AccountRows rows =
        MESSAGE(account_rows, .count = count, COLUMN(part, columns[0], count),
                COLUMN(label, columns[1], count), COLUMN(heap, columns[2], count),
                COLUMN(thread, columns[3], count), COLUMN(tag, columns[4], count),
                COLUMN(node, columns[5], count), COLUMN(bytes, columns[6], count),
                COLUMN(variance, columns[7], count), COLUMN(samples, columns[8], count));
    Recording__Account message = MESSAGE(
        account, .process = account->process, .time = account->time, .name = account->name,
        .caveat = account->caveat, COLUMN(parts, figures.parts, PART_COUNT),
        COLUMN(shared, figures.shared, PART_COUNT), .swapped = figures.swapped,
        .interval = figures.interval, .allocator = figures.allocator,
        .releasable = figures.releasable, .freed_in_other_arenas = figures.freed_in_other_arenas,
        .arenas = figures.arenas, .rows = &rows, .of_others = account->of_others);
    EMIT(encoder, .account = &message);
}

static void add_tally(struct tally_columns *columns, uint32_t row, const struct tally *tally)
{
    columns->bytes[row] = encode_within(tally->bytes, RECORDING_MOST_AMOUNT);
    columns->blocks[row] = encode_within(tally->blocks, RECORDING_MOST_AMOUNT);
    columns->bytes_variance[row] = encode_within(tally->bytes_variance, RECORDING_MOST_VARIANCE);
    columns->blocks_variance[row] = encode_within(tally->blocks_variance, RECORDING_MOST_VARIANCE);
    columns->samples[row] = tally->samples;
}

static Recording__Tallies tallies_of(struct tally_columns *columns, uint32_t count)
{
    return (Recording__Tallies)MESSAGE(tallies, COLUMN(bytes, columns->bytes, count),
                                       COLUMN(blocks, columns->blocks, count),
                                       COLUMN(bytes_variance, columns->bytes_variance, count),
                                       COLUMN(blocks_variance, columns->blocks_variance, count),
                                       COLUMN(samples, columns->samples, count));
}

static void encode_scan(struct recording_encoder *encoder, const struct profile_scan *scan)
{
    uint64_t(*columns)[ROWS] = encoder->columns;
    size_t done = 0;

    do {
        uint32_t count = 0;
        for (; count < ROWS && done + count < scan->rows.count; count++) {
            const struct scan_row *row = &scan->rows.items[done + count];
            columns[0][count] = row->site;
            columns[1][count] = row->reachability;
            columns[2][count] = row->root_kind;
            columns[3][count] = row->root_name;
            columns[4][count] = row->root_node;
            add_tally(&encoder->totals.live, count, &row->tally);
        }

        Recording__Tallies tallies = tallies_of(&encoder->totals.live, count);
        Recording__Scan message =
            MESSAGE(scan, .process = scan->process, .time = scan->time, .pause = scan->pause,
                    .is_at_exit = scan->is_at_exit, .is_lower_bound = scan->is_lower_bound,
                    .doubt = scan->doubt, .continues = done > 0, .count = count,
                    COLUMN(site, columns[0], count), COLUMN(reachability, columns[1], count),
                    COLUMN(root_kind, columns[2], count), COLUMN(root_name, columns[3], count),
                    COLUMN(root_node, columns[4], count), .tallies = &tallies);
        EMIT(encoder, .scan = &message);
        done += count;
    } while (done < scan->rows.count);
}

// The latest of each running process, with what its last snapshot says of its PSS. If none is
// running, the highest of all stands for the session.
static void encode_present_accounts(struct recording_encoder *encoder,
                                    const struct profile *profile)
{
    struct profile_account *latest = memory_zeroed(profile->processes.count + 1, sizeof *latest);
    const struct profile_account *highest = NULL;

    array_for_each (account, &profile->accounts) {
        latest[account->process] = *account;
        if (!highest || account_total(&account->figures) > account_total(&highest->figures))
            highest = account;
    }
    if (profile->snapshots.count)
        array_for_each (rss, &profile->snapshots.items[profile->snapshots.count - 1].rss)
            if (rss->proportional_bytes && rss->proportional_bytes < rss->bytes)
                latest[rss->process].of_others = rss->bytes - rss->proportional_bytes;

    for (size_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.items[i].ending != PROCESS_RUNNING)
            continue;
        highest = NULL;
        if (latest[i].number)
            encode_account(encoder, &latest[i]);
    }
    if (highest)
        encode_account(encoder, highest);
    free(latest);
}

static void encode_entries(struct recording_encoder *encoder, const struct profile *profile)
{
    while (encoder->strings < profile->strings.count)
        encode_strings(encoder, profile);
    while (encoder->modules < profile->modules.count)
        encode_modules(encoder, profile);
    while (encoder->locations < profile->locations.count)
        encode_locations(encoder, profile);
    while (encoder->nodes < profile->nodes.count)
        encode_nodes(encoder, profile);
    encode_processes(encoder, profile);
    encode_heaps(encoder, profile);
    encode_groups(encoder, profile);
    while (encoder->sites < profile->sites.count)
        encode_sites(encoder, profile);
    while (encoder->notes < profile->notes.count)
        encode_notes(encoder, profile);
    while (encoder->findings < profile->findings.count)
        encode_finding(encoder, &profile->findings.items[encoder->findings++]);
    array_for_each (account, &profile->accounts)
        if (account->number > encoder->last_account)
            encode_account(encoder, account);
    encoder->last_account = profile->accounts_given;
    array_for_each (scan, &profile->scans)
        if (scan->number > encoder->last_scan)
            encode_scan(encoder, scan);
    encoder->last_scan = profile->scans_given;
}

static void add_histogram(struct histogram_columns *columns, uint32_t row, const float *buckets,
                          unsigned count)
{
    columns->used_buckets[row] = 0;
    for (unsigned i = 0; i < count; i++) {
        if (buckets[i] > 0) {
            columns->used_buckets[row] |= 1U << i;
            columns->blocks[columns->block_count++] =
                encode_within(buckets[i], RECORDING_MOST_AMOUNT);
        }
    }
}

static Recording__Histograms histograms_of(struct histogram_columns *columns, uint32_t count)
{
    return (Recording__Histograms)MESSAGE(histograms,
                                          COLUMN(used_buckets, columns->used_buckets, count),
                                          COLUMN(blocks, columns->blocks, columns->block_count));
}

static void flush_totals(struct recording_encoder *encoder)
{
    struct totals_columns *columns = &encoder->totals;
    uint32_t count = columns->count;
    if (count == 0)
        return;

    Recording__Tallies allocated = tallies_of(&columns->allocated, count);
    Recording__Tallies live = tallies_of(&columns->live, count);
    Recording__Tallies peak = tallies_of(&columns->peak, count);
    Recording__Histograms sizes = histograms_of(&columns->sizes, count);
    Recording__Histograms lifetimes = histograms_of(&columns->lifetimes, count);
    Recording__Totals table =
        MESSAGE(totals, .count = count, COLUMN(skipped_sites, columns->skipped_sites, count),
                COLUMN(peak_number, columns->peak_number, count), .allocated = &allocated,
                .live = &live, .peak = &peak, .sizes = &sizes, .lifetimes = &lifetimes);
    EMIT(encoder, .totals = &table);

    columns->count = columns->next_site = 0;
    columns->sizes.block_count = columns->lifetimes.block_count = 0;
}

static void add_totals(struct recording_encoder *encoder, uint32_t site,
                       const struct site_totals *totals)
{
    struct totals_columns *columns = &encoder->totals;
    if (columns->count == ROWS || site < columns->next_site)
        flush_totals(encoder);

    uint32_t row = columns->count++;
    columns->skipped_sites[row] = site - columns->next_site;
    columns->next_site = site + 1;
    columns->peak_number[row] = totals->peak_number;
    add_tally(&columns->allocated, row, &totals->allocated);
    add_tally(&columns->live, row, &totals->live);
    add_tally(&columns->peak, row, &totals->peak);
    add_histogram(&columns->sizes, row, totals->sizes, SIZE_BUCKETS);
    add_histogram(&columns->lifetimes, row, totals->lifetimes, LIFETIME_BUCKETS);
}

static void encode_rss(struct recording_encoder *encoder, const struct profile_snapshot *snapshot)
{
    uint64_t(*columns)[ROWS] = encoder->columns;

    for (size_t done = 0; done < snapshot->rss.count;) {
        uint32_t count = 0;
        for (; count < ROWS && done < snapshot->rss.count; count++, done++) {
            columns[0][count] = snapshot->rss.items[done].process;
            columns[1][count] = snapshot->rss.items[done].bytes;
            columns[2][count] = snapshot->rss.items[done].own_bytes;
            columns[3][count] = snapshot->rss.items[done].anonymous_bytes;
            columns[4][count] = snapshot->rss.items[done].proportional_bytes;
        }

        Recording__ResidentSizes table =
            MESSAGE(resident_sizes, .count = count, COLUMN(process, columns[0], count),
                    COLUMN(bytes, columns[1], count), COLUMN(own_bytes, columns[2], count),
                    COLUMN(anonymous_bytes, columns[3], count),
                    COLUMN(proportional_bytes, columns[4], count));
        EMIT(encoder, .resident_sizes = &table);
    }
}

static Recording__Session session_of(const struct profile *profile)
{
    return (Recording__Session)MESSAGE(
        session, .start_time = profile->start_time, .duration = profile->duration,
        .host = profile->host, .is_launch = profile->is_launch, .is_finished = profile->is_finished,
        .lacks = profile->lacks);
}

// What a reader is to believe if the file is cut before the peaks and histograms, which come last.
static Recording__Session interim_session(const struct profile *profile, uint64_t time)
{
    Recording__Session session = session_of(profile);

    session.duration = time;
    session.is_finished = false;
    session.is_interim = true;
    session.lacks |= LACKS_PEAK | LACKS_HISTOGRAMS;
    return session;
}

static void end_update(struct recording_encoder *encoder, Recording__Session session,
                       const struct profile_snapshot *snapshot)
{
    Recording__Chunk chunk = MESSAGE(chunk, .session = &session);
    Recording__Snapshot mark = RECORDING__SNAPSHOT__INIT;

    session.is_open = encoder->is_open;
    flush_totals(encoder);
    if (snapshot) {
        encode_rss(encoder, snapshot);
        mark.time = snapshot->time;
        mark.name = snapshot->name;
        chunk.snapshot = &mark;
    }
    encoder->sink(encoder->context, &chunk, true);
}

static void encode_past(struct recording_encoder *encoder, const struct profile *profile,
                        const struct profile_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->changes.count; i++) {
        const struct snapshot_change *change = &snapshot->changes.items[i];
        add_totals(encoder, change->site,
                   &(struct site_totals){.allocated = change->allocated, .live = change->live});
    }
    end_update(encoder, interim_session(profile, snapshot->time), snapshot);
}

void recording_encode_all(struct recording_encoder *encoder, const struct profile *profile,
                          enum recording_extent extent)
{
    size_t past = extent == RECORDING_LATEST ? 0 : profile->snapshots.count;
    const struct profile_snapshot *present = NULL;

    // If nothing has changed since the newest snapshot, the totals need not be written twice.
    if (past && profile->changed_sites.count == 0)
        present = &profile->snapshots.items[--past];

    encoder->is_open = extent == RECORDING_OPEN;
    if (extent == RECORDING_LATEST)
        encoder->last_account = profile->accounts_given;
    encode_entries(encoder, profile);
    if (extent == RECORDING_LATEST)
        encode_present_accounts(encoder, profile);
    Recording__Session opening =
        interim_session(profile, past ? profile->snapshots.items[0].time : profile->duration);
    EMIT(encoder, .session = &opening);

    for (size_t i = 0; i < past; i++)
        encode_past(encoder, profile, &profile->snapshots.items[i]);
    for (uint32_t i = 0; i < profile->sites.count; i++)
        add_totals(encoder, i, profile->sites.items[i].totals);
    end_update(encoder, session_of(profile), present);
}

void recording_encode_update(struct recording_encoder *encoder, const struct profile *profile)
{
    const struct profile_snapshot *newest = NULL;

    encode_entries(encoder, profile);
    if (profile->snapshots.count) {
        newest = &profile->snapshots.items[profile->snapshots.count - 1];
        for (size_t i = 0; i < newest->changes.count; i++) {
            uint32_t site = newest->changes.items[i].site;
            add_totals(encoder, site, profile->sites.items[site].totals);
        }
    }
    end_update(encoder, session_of(profile), newest);
}

void recording_encode_end(struct recording_encoder *encoder, const struct profile *profile)
{
    encoder->is_open = false;
    end_update(encoder, session_of(profile), NULL);
}

struct recording_encoder *recording_encoder_create(chunk_sink *sink, void *context)
{
    struct recording_encoder *encoder = memory_zeroed(1, sizeof *encoder);

    encoder->sink = sink;
    encoder->context = context;
    encoder->strings = encoder->modules = encoder->nodes = 1; // entry 0 of these is implied
    return encoder;
}

void recording_encoder_destroy(struct recording_encoder *encoder)
{
    array_free(&encoder->processes);
    array_free(&encoder->heaps);
    array_free(&encoder->groups);
    free(encoder);
}
