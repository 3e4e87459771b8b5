#include "daemon/fleet/http/resident_totals.h"

#include <string.h>

#include "daemon/analysis/select/accounts.h"
#include "daemon/base/units.h"

// After a reading it rests for so many times as long, within a bound for one that stalled.
enum { REST_FACTOR = 100 };
static const uint64_t LONGEST_REST = 60 * SECOND;

static int compare_rows(const void *left, const void *right)
{
    return ((const struct resident_total *)left)->pid - ((const struct resident_total *)right)->pid;
}

static void add_row(resident_total_list *rows, pid_t pid, const struct account_figures *figures)
{
    struct resident_total *row = array_push(rows);

    *row = (struct resident_total){pid, .shared = account_shared(figures), figures->swapped};
    memcpy(row->parts, figures->parts, sizeof row->parts);
}

// On the aggregator's thread.
static void read_rows(void *context, const struct collection *round, struct profile *profile)
{
    static const struct query latest;
    resident_total_list *rows = &((struct resident_totals *)context)->coming;
    struct account_choice choice;

    (void)round;
    accounts_choose(&choice, profile, &latest);
    array_for_each (chosen, &choice.accounts) {
        const struct profile_process *process = &profile->processes.items[chosen->account->process];
        if (process->ending == PROCESS_RUNNING)
            add_row(rows, (pid_t)process->pid, &chosen->account->figures);
    }
    account_choice_free(&choice);
    if (rows->count)
        qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
}

static void on_read(void *context, const struct collection *round)
{
    struct resident_totals *totals = context;
    uint64_t now = units_now();
    uint64_t rest = REST_FACTOR * (now - round->time);

    array_free(&totals->rows);
    totals->rows = totals->coming;
    totals->coming = (resident_total_list){0};
    totals->is_reading = false;
    totals->next_reading = now + (rest < LONGEST_REST ? rest : LONGEST_REST);
}

void resident_totals_refresh(struct resident_totals *totals, struct aggregator *aggregator)
{
    if (totals->is_reading || units_now() < totals->next_reading)
        return;
    totals->is_reading = true;
    totals->aggregation = (struct aggregation){COLLECT_TOTALS, read_rows, on_read, totals};
    aggregator_submit(aggregator, &totals->aggregation);
}

void resident_totals_free(struct resident_totals *totals)
{
    array_free(&totals->rows);
}

const struct resident_total *resident_totals_find(const struct resident_totals *totals, pid_t pid)
{
    if (totals->rows.count == 0)
        return NULL;
    return bsearch(&(struct resident_total){pid}, totals->rows.items, totals->rows.count,
                   sizeof *totals->rows.items, compare_rows);
}
