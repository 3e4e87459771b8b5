#include "daemon/report/shared/resident_wording.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/wording.h"

char *wording_resident_moment(const struct selection *selection)
{
    const struct derived *derived = selection->derived;
    const struct profile *source = derived->source;
    char *text = memory_copy_text("");

    if (derived->choice.is_highest)
        phrase_add(&text, "", "at %s highest", derived->choice.rivals > 1 ? "the" : "its");
    if (source->duration)
        phrase_add(&text, ", ", "at %s", units_time(derived->time).text);
    if (derived->asked->moment != MOMENT_SNAPSHOT)
        return text;

    const struct profile_snapshot *snapshot = &source->snapshots.items[derived->asked->snapshot];
    if (snapshot->time != derived->time)
        phrase_add(&text, ", ", "the last account before %s", units_time(snapshot->time).text);
    if (snapshot->name)
        phrase_add(&text, " ", "(%s)", profile_text(source, snapshot->name));
    return text;
}

const char *wording_resident_measure(const struct selection *selection)
{
    return selection->derived->choice.is_proportional ? "PSS" : "RSS";
}

char *wording_account(const struct selection *selection)
{
    const struct account_choice *choice = &selection->derived->choice;
    const struct profile_process *first =
        &selection->profile->processes.items[choice->accounts.items[0].account->process];
    char *text = memory_copy_text(wording_resident_measure(selection));
    char *moment = wording_resident_moment(selection);

    if (choice->accounts.count > 1)
        phrase_add(&text, " ", "of %zu processes", choice->accounts.count);
    else if (selection->processes.count > 1)
        phrase_add(&text, " ", "of %s (pid %u)", profile_text(selection->profile, first->name),
                   first->pid);
    if (*moment)
        phrase_add(&text, " ", "%s", moment);
    free(moment);
    return text;
}

char *wording_resident(const struct selection *selection)
{
    uint64_t swapped = selection->derived->choice.swapped;
    char *text = wording_account(selection);

    if (swapped)
        phrase_add(&text, " · ", "%s more in swap", units_bytes((double)swapped).text);
    return text;
}

const char *wording_owner_role(const struct resident_summary *summary, enum resident_part part,
                               const struct resident_owner *owner)
{
    if (!resident_is_pin(part, owner))
        return "";
    return summary->ranks_pins ? "likely pinned by " : "pinned by ";
}

char *wording_owner_label(const struct resident_owner *owner)
{
    if (*owner->heap)
        return memory_format("heap %s", owner->heap);
    return memory_copy_text(display_label(owner->label));
}

static char *name_site(const struct call_tree *tree, uint32_t node)
{
    char *place = wording_place(&tree->frames, tree->nodes.items[node].frame, true);
    char *text = memory_copy_text(call_tree_function(tree, node)->short_name);

    if (*place)
        phrase_add(&text, " ", "(%s)", place);
    free(place);
    return text;
}

char *wording_owner(const struct resident_summary *summary, enum resident_part part,
                    const struct resident_owner *owner, size_t callers)
{
    const struct call_tree *tree = &summary->tree;
    char *text = wording_owner_label(owner);
    uint32_t node = owner->node;

    if (!node)
        return text;

    char *site = wording_site(tree, node, callers);
    phrase_add(&text, ": ", "%s%s", wording_owner_role(summary, part, owner), site);
    free(site);
    return text;
}

struct units_text wording_owner_uncertainty(const struct resident_summary *summary,
                                            enum resident_part part,
                                            const struct resident_owner *owner)
{
    if (summary->ranks_pins && resident_is_pin(part, owner))
        return (struct units_text){"ranked"};
    return wording_uncertainty(summary->selection, summary->heap, &owner->tally, false);
}

static char *advise_move(const struct resident_summary *summary, const struct advice *advice)
{
    char *site = name_site(&summary->tree, advice->site.node);
    char *text = summary->ranks_pins
                     ? memory_format("%s likely pins the most", site)
                     : memory_format("%s pins %s", site, units_bytes(advice->bytes).text);

    phrase_add(&text, "; ", "pool its blocks, or allocate them apart from short-lived ones");
    free(site);
    return text;
}

char *wording_advice(const struct resident_summary *summary, const struct advice *advice)
{
    struct units_text bytes = units_bytes(advice->bytes);

    if (advice->kind == ADVICE_MOVE_SITE)
        return advise_move(summary, advice);
    if (advice->kind == ADVICE_TRIM)
        return memory_format("a call of malloc_trim(0) would give back about %s", bytes.text);
    if (advice->kind == ADVICE_ARENAS)
        return memory_format(
            "%s is free in threads' own arenas, of %u in all; try MALLOC_ARENA_MAX=2", bytes.text,
            advice->arenas);
    return memory_format("jemalloc would give back %s with "
                         "MALLOC_CONF=background_thread:true,dirty_decay_ms:1000",
                         bytes.text);
}
