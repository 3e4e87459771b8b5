#include "daemon/analysis/totals/resident_timeline.h"

#include "daemon/analysis/select/accounts.h"
#include "daemon/analysis/select/filter.h"
#include "daemon/base/memory.h"

struct event {
    uint64_t time;
    uint32_t process;
    const struct profile_account *account; // NULL at the process's end
};

typedef ARRAY(struct event) event_list;

struct holding_now {
    const struct profile_account *account;
    uint64_t shares[PART_COUNT];
};

// Sums over the running processes. The first counts only while there is one.
struct sweep {
    struct resident_point whole, shared_out;
    struct holding_now *of_process;
};

static int compare_events(const void *left, const void *right)
{
    const struct event *first = left;
    const struct event *second = right;

    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    if (!first->account || !second->account)
        return !first->account - !second->account;
    return (first->account > second->account) - (first->account < second->account);
}

static event_list list_events(const struct profile *profile, const struct query *query)
{
    uint64_t *last_times = memory_zeroed(profile->processes.count + 1, sizeof *last_times);
    event_list events = {0};

    array_for_each (account, &profile->accounts) {
        if (!filter_wants_process(query, profile, &profile->processes.items[account->process]))
            continue;
        *array_push(&events) = (struct event){account->time, account->process, account};
        if (account->time >= last_times[account->process])
            last_times[account->process] = account->time + 1;
    }
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        if (last_times[i] && process->ending != PROCESS_RUNNING)
            *array_push(&events) = (struct event){
                process->end_time > last_times[i] ? process->end_time : last_times[i], i};
    }
    free(last_times);

    if (events.count)
        qsort(events.items, events.count, sizeof *events.items, compare_events);
    return events;
}

// The sign is 1 or -1.
static void add_parts(struct resident_point *sum, const struct profile_account *account,
                      const uint64_t *parts, int sign)
{
    for (int part = 0; part < PART_COUNT; part++) {
        sum->parts[part] += (uint64_t)sign * parts[part];
        sum->total += (uint64_t)sign * parts[part];
    }
    sum->swapped += (uint64_t)sign * account->figures.swapped;
    sum->processes += (uint32_t)sign;
}

static void add_holding(struct sweep *sweep, const struct holding_now *held, int sign)
{
    if (!held->account)
        return;
    add_parts(&sweep->whole, held->account, held->account->figures.parts, sign);
    add_parts(&sweep->shared_out, held->account, held->shares, sign);
}

static void apply(struct sweep *sweep, const struct profile *profile, const struct event *event)
{
    struct holding_now *held = &sweep->of_process[event->process];

    add_holding(sweep, held, -1);
    held->account = event->account;
    if (held->account)
        account_proportional_parts(held->account,
                                   accounts_of_others_at(profile, held->account, event->time),
                                   held->shares);
    add_holding(sweep, held, 1);
}

// A process's share changes as others come and go, though it may get no new account.
static void share_out_again(struct sweep *sweep, const struct profile_snapshot *snapshot)
{
    array_for_each (rss, &snapshot->rss) {
        struct holding_now *held = &sweep->of_process[rss->process];
        if (!held->account || !account_of_others(rss))
            continue;
        add_holding(sweep, held, -1);
        account_proportional_parts(held->account, account_of_others(rss), held->shares);
        add_holding(sweep, held, 1);
    }
}

static void thin(resident_timeline *timeline)
{
    if (timeline->count <= RESIDENT_MOST_POINTS)
        return;

    struct resident_point *points = timeline->items;
    struct resident_point last = points[timeline->count - 1];
    uint64_t step = last.time / (RESIDENT_MOST_POINTS - 1) + 1;
    size_t kept = 0;

    for (size_t i = 0; i + 1 < timeline->count; i++) {
        if (kept == 0 || points[i].time / step != points[kept - 1].time / step)
            points[kept++] = points[i];
        else if (points[i].total > points[kept - 1].total)
            points[kept - 1] = points[i];
    }
    points[kept] = last;
    timeline->count = kept + 1;
}

resident_timeline resident_timeline_of(const struct profile *profile, const struct query *query)
{
    struct sweep sweep = {
        .of_process = memory_zeroed(profile->processes.count + 1, sizeof *sweep.of_process)};
    uint64_t until = accounts_until(profile, query);
    event_list events = list_events(profile, query);
    resident_timeline timeline = {0};
    size_t snapshot = 0;

    for (size_t i = 0; i < events.count && events.items[i].time <= until; i++) {
        for (; snapshot < profile->snapshots.count &&
               profile->snapshots.items[snapshot].time <= events.items[i].time;
             snapshot++)
            share_out_again(&sweep, &profile->snapshots.items[snapshot]);
        apply(&sweep, profile, &events.items[i]);
        if (i + 1 < events.count && events.items[i + 1].time == events.items[i].time)
            continue;

        struct resident_point *point = array_push(&timeline);
        *point = sweep.whole.processes > 1 ? sweep.shared_out : sweep.whole;
        point->time = events.items[i].time;
    }
    while (timeline.count && timeline.items[timeline.count - 1].processes == 0)
        timeline.count--;

    thin(&timeline);
    array_free(&events);
    free(sweep.of_process);
    return timeline;
}
