// The Perfetto trace: a sequence of heap dumps for each process's heap, one for each snapshot.
//
// Perfetto wants whole numbers for each stack that never fall. A site's figures can, when its
// blocks are retagged, so sites are summed by stack. The last dump is rounded first, in a way that
// keeps the totals, and the earlier ones are held below it.
#include <math.h>
#include <string.h>

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/select/replay.h"
#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/report/export/export.h"
#include "daemon/report/export/perfetto_packets.h"

enum { CLOCK_COARSE = 4, CLOCK_BOOT = 6, SAMPLES_IN_PACKET = 4096 };
enum { FIRST_SPARE_PID = 5000000 }; // above any that Linux gives out
enum unit { BYTES, BLOCKS, UNITS };

struct figures {
    double allocated[UNITS], freed[UNITS];
};

struct stack {
    uint32_t node;
    bool is_pending;
    struct figures last;    // at the selection's moment
    struct figures now;     // at the snapshot that is being replayed
    struct figures written; // in the dumps so far
};

struct writer {
    struct perfetto_packets packets;
    const struct selection *selection;
    const struct profile *profile;
    struct replay replay;
    bool is_peak;
    uint64_t latest_time;
    uint32_t *pids;      // of each process, in the trace
    uint32_t *stack_ids; // of each node, in this sequence; 0 for none

    // The heap that is being written.
    Perfetto__ProcessHeapSamples dump;
    uint64_t packet_count;
    ARRAY(struct stack) stacks;
    ARRAY(uint32_t) pending; // the ids of the stacks for the next dump
};

static void put_clocks(struct writer *writer)
{
    Perfetto__Clock coarse = PERFETTO(clock, CLOCK_COARSE, perfetto_time(0));
    Perfetto__Clock boot = PERFETTO(clock, CLOCK_BOOT, perfetto_time(0));
    Perfetto__ClockSnapshot clocks =
        PERFETTO(clock_snapshot, .n_clocks = 2, .clocks = (Perfetto__Clock *[]){&coarse, &boot});

    perfetto_put(&writer->packets, 0,
                 (Perfetto__TracePacket)PERFETTO(trace_packet, .clock_snapshot = &clocks));
}

static void put_process(struct writer *writer, const struct profile_process *process, uint32_t pid)
{
    char *name = escape_copy(ESCAPE_TERMINAL, profile_text(writer->profile, process->name));
    char *label = pid == process->pid || !process->pid
                      ? memory_copy_text(name)
                      : memory_format("%s (pid %u)", name, process->pid);
    Perfetto__Process entry =
        PERFETTO(process, .pid = (int32_t)pid, .ppid = (int32_t)process->parent_pid, .n_cmdline = 1,
                 .cmdline = &label);
    Perfetto__ProcessTree tree =
        PERFETTO(process_tree, .n_processes = 1, .processes = (Perfetto__Process *[]){&entry});

    perfetto_put(&writer->packets, 0,
                 (Perfetto__TracePacket)PERFETTO(trace_packet, .process_tree = &tree));
    free(label);
    free(name);
}

// Perfetto knows a process by its pid alone, and after an exec or a merge two may share one. The
// last keeps it.
static void put_processes(struct writer *writer)
{
    struct numbering taken = {0};

    for (size_t i = writer->selection->processes.count; i-- > 0;) {
        const struct profile_process *process = writer->selection->processes.items[i];
        size_t count = taken.keys.count;
        bool is_free = process->pid > 0 && process->pid < FIRST_SPARE_PID &&
                       numbering_of(&taken, process->pid) == count;

        uint32_t pid = is_free ? process->pid : FIRST_SPARE_PID + (uint32_t)i;
        writer->pids[process - writer->profile->processes.items] = pid;
        put_process(writer, process, pid);
    }
    numbering_free(&taken);
}

static void add_tallies(struct figures *sum, double sign, const struct tally *allocated,
                        const struct tally *live)
{
    sum->allocated[BYTES] += sign * allocated->bytes;
    sum->allocated[BLOCKS] += sign * allocated->blocks;
    sum->freed[BYTES] += sign * (allocated->bytes - live->bytes);
    sum->freed[BLOCKS] += sign * (allocated->blocks - live->blocks);
}

static void gather_stacks(struct writer *writer, const struct heap_part *part)
{
    const struct selection *selection = writer->selection;
    enum metric total = selection_has(selection, METRIC_ALLOCATED) ? METRIC_ALLOCATED : METRIC_LIVE;
    enum metric kept = selection_has(selection, METRIC_LIVE) && !part->heap->lacks_frees
                           ? METRIC_LIVE
                           : METRIC_ALLOCATED;

    if (writer->is_peak)
        total = kept = METRIC_PEAK;
    array_for_each (site, &part->sites) {
        uint32_t node = writer->profile->sites.items[*site].node;
        if (!writer->stack_ids[node]) {
            array_push(&writer->stacks)->node = node;
            writer->stack_ids[node] = (uint32_t)writer->stacks.count;
        }
        add_tallies(&writer->stacks.items[writer->stack_ids[node] - 1].last, 1,
                    selection_tally(selection, *site, total),
                    selection_tally(selection, *site, kept));
    }
}

static double clamp(double value, double least, double most)
{
    return fmax(least, fmin(value, most));
}

// What rounding takes from one fraction goes to the next.
static double round_within(double value, double most, double *carry)
{
    double whole = clamp(value == rint(value) ? value : rint(value + *carry), 0, most);

    *carry += value - whole;
    return whole;
}

static void round_last_dump(struct writer *writer)
{
    for (enum unit unit = 0; unit < UNITS; unit++) {
        double allocated_carry = 0;
        double live_carry = 0;
        array_for_each (stack, &writer->stacks) {
            double *allocated = &stack->last.allocated[unit];
            double live = *allocated - stack->last.freed[unit];
            *allocated = round_within(fmax(*allocated, live), 0x1p62, &allocated_carry);
            stack->last.freed[unit] = *allocated - round_within(live, *allocated, &live_carry);
        }
    }
}

static Perfetto__HeapSample take_sample(struct writer *writer, uint32_t id)
{
    struct stack *stack = &writer->stacks.items[id - 1];
    double *allocated = stack->written.allocated;
    double *freed = stack->written.freed;

    stack->is_pending = false;
    for (enum unit unit = 0; unit < UNITS; unit++) {
        allocated[unit] =
            clamp(rint(stack->now.allocated[unit]), allocated[unit], stack->last.allocated[unit]);
        freed[unit] = clamp(rint(stack->now.freed[unit]), freed[unit],
                            fmin(allocated[unit], stack->last.freed[unit]));
    }

    if (writer->is_peak)
        return (Perfetto__HeapSample)PERFETTO(heap_sample, id,
                                              .self_max = (uint64_t)allocated[BYTES],
                                              .self_max_count = (uint64_t)allocated[BLOCKS]);
    return (Perfetto__HeapSample)PERFETTO(
        heap_sample, id, .self_allocated = (uint64_t)allocated[BYTES],
        .self_freed = (uint64_t)freed[BYTES], .alloc_count = (uint64_t)allocated[BLOCKS],
        .free_count = (uint64_t)freed[BLOCKS]);
}

static void put_dump(struct writer *writer, uint64_t time)
{
    Perfetto__HeapSample *samples = memory_zeroed(SAMPLES_IN_PACKET, sizeof *samples);
    Perfetto__HeapSample *list[SAMPLES_IN_PACKET];
    Perfetto__ProcessHeapSamples dump = writer->dump;

    dump.timestamp = perfetto_time(time);
    dump.samples = list;
    for (size_t done = 0; done < writer->pending.count;) {
        for (dump.n_samples = 0; dump.n_samples < SAMPLES_IN_PACKET && done < writer->pending.count;
             dump.n_samples++) {
            samples[dump.n_samples] = take_sample(writer, writer->pending.items[done++]);
            list[dump.n_samples] = &samples[dump.n_samples];
        }
        Perfetto__ProfilePacket profile =
            PERFETTO(profile_packet, .n_process_dumps = 1,
                     .process_dumps = (Perfetto__ProcessHeapSamples *[]){&dump},
                     .continued = done < writer->pending.count, .index = writer->packet_count++);
        perfetto_put(&writer->packets, time,
                     (Perfetto__TracePacket)PERFETTO(trace_packet, .profile_packet = &profile));
    }
    writer->pending.count = 0;
    writer->latest_time = time > writer->latest_time ? time : writer->latest_time;
    free(samples);
}

static bool is_empty(const struct stack *stack)
{
    return stack->last.allocated[BYTES] == 0 && stack->last.allocated[BLOCKS] == 0;
}

static void put_snapshots(struct writer *writer, const struct heap_part *part)
{
    const replay_steps *steps = replay_of_part(&writer->replay, part);

    array_for_each (step, steps) {
        uint64_t time = writer->profile->snapshots.items[step->snapshot].time;
        if (time >= writer->selection->time)
            break;

        uint32_t id = writer->stack_ids[writer->profile->sites.items[step->after->site].node];
        struct stack *stack = &writer->stacks.items[id - 1];
        struct tally before = replay_live_before(step), after = replay_live(step);
        add_tallies(&stack->now, -1, &step->before->allocated, &before);
        add_tallies(&stack->now, 1, &step->after->allocated, &after);
        if (!stack->is_pending && !is_empty(stack))
            *array_push(&writer->pending) = id;
        stack->is_pending = true;
        if (replay_ends_snapshot(steps, step))
            put_dump(writer, time);
    }
}

static void put_part(struct writer *writer, const struct heap_part *part)
{
    perfetto_begin_sequence(&writer->packets);
    writer->packet_count = 0;
    writer->dump.pid = writer->pids[part->heap->process];
    // Perfetto reads the peak's count of blocks only if it is given an interval.
    writer->dump.orig_sampling_interval_bytes = part->heap->interval ? part->heap->interval : 1;
    writer->dump.sampling_interval_bytes = part->heap->widest_interval > part->heap->interval
                                               ? part->heap->widest_interval
                                               : writer->dump.orig_sampling_interval_bytes;

    gather_stacks(writer, part);
    round_last_dump(writer);
    array_for_each (stack, &writer->stacks)
        if (!is_empty(stack))
            perfetto_put_stack(&writer->packets, writer->stack_ids[stack->node], stack->node);
    if (!writer->is_peak)
        put_snapshots(writer, part);

    array_for_each (stack, &writer->stacks) {
        stack->now = stack->last;
        if (!is_empty(stack))
            *array_push(&writer->pending) = writer->stack_ids[stack->node];
        writer->stack_ids[stack->node] = 0;
    }
    put_dump(writer, writer->is_peak ? part->heap->peak_time : writer->selection->time);
    writer->stacks.count = 0;
}

// The format has no comments, so the name says what the figures lack.
static char *name_heap(const struct writer *writer, const struct selected_heap *heap)
{
    const struct selection *selection = writer->selection;
    bool has_loss = heap->has_losses;
    const char *lack = "";

    notice_list notices = notices_of_profile(selection);
    array_for_each (notice, &notices)
        has_loss |= notice->is_loss;
    notices_free(&notices);

    if (!writer->is_peak && !selection_heap_has(selection, heap, METRIC_LIVE))
        lack = " [frees unknown]";
    else if (!writer->is_peak && !selection->derived && !selection_has(selection, METRIC_ALLOCATED))
        lack = " [live only]";

    char *visible = escape_copy(ESCAPE_TERMINAL, heap->name);
    char *name = memory_format("%s%s%s", visible, lack, has_loss ? " [incomplete]" : "");
    free(visible);

    // Perfetto's viewer puts the name into identifiers and queries as it is.
    for (char *mark = name; (mark = strpbrk(mark, ":'\"`"));)
        *mark = '_';
    return name;
}

int perfetto_write(FILE *stream, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    struct writer writer = {.selection = selection, .profile = profile};

    // The peak takes the place of all other figures, so it is written only on request.
    writer.is_peak = selection->metric == METRIC_PEAK &&
                     (selection->query->has_metric || !selection_has(selection, METRIC_LIVE));
    writer.pids = memory_zeroed(profile->processes.count + 1, sizeof(uint32_t));
    writer.stack_ids = memory_zeroed(profile->nodes.count, sizeof(uint32_t));
    perfetto_packets_init(&writer.packets, stream, profile);
    replay_init(&writer.replay, selection);

    perfetto_begin_sequence(&writer.packets);
    put_clocks(&writer);
    put_processes(&writer);
    array_for_each (heap, &selection->heaps) {
        if (writer.is_peak && heap->lacks_frees)
            continue;
        writer.dump = (Perfetto__ProcessHeapSamples)PERFETTO(process_heap_samples,
                                                             .heap_name = name_heap(&writer, heap));
        array_for_each (part, &heap->parts)
            put_part(&writer, part);
        free(writer.dump.heap_name);
    }
    perfetto_put_symbols(&writer.packets, writer.latest_time + 1);

    replay_free(&writer.replay);
    perfetto_packets_free(&writer.packets);
    array_free(&writer.stacks);
    array_free(&writer.pending);
    free(writer.stack_ids);
    free(writer.pids);
    return 0;
}
