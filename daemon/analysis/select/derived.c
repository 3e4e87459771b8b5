#include "daemon/analysis/select/derived.h"

#include <string.h>

#include "daemon/base/memory.h"

const char *derivation_name(enum derivation derivation)
{
    static const char *const names[DERIVED_COUNT] = {"", "resident", "leaked", "held"};
    return names[derivation];
}

uint32_t derived_string(struct derived *derived, uint32_t string_of_source)
{
    return profile_string(derived->profile, profile_text(derived->source, string_of_source));
}

static void copy_session(struct derived *derived)
{
    const struct profile *source = derived->source;
    struct profile *profile = derived->profile;

    profile->start_time = source->start_time;
    profile->duration = source->duration;
    profile->host = derived_string(derived, source->host);
    profile->is_launch = source->is_launch;
    profile->is_finished = source->is_finished;
    profile->is_read_in_part = source->is_read_in_part;
    profile->lacks = LACKS_ALLOCATED | LACKS_PEAK | LACKS_HISTOGRAMS;

    array_for_each (old, &source->processes) {
        struct profile_process *process = array_push(&profile->processes);
        *process = *old;
        process->name = derived_string(derived, old->name);
        process->command = derived_string(derived, old->command);
    }
    array_for_each (old, &source->notes)
        *array_push(&profile->notes) = (struct profile_note){
            old->process, derived_string(derived, old->text), old->is_loss,
            derived_string(derived, old->program), derived_string(derived, old->heap)};
}

struct derived *derived_create(const struct profile *source, const struct query *query)
{
    struct derived *derived = memory_zeroed(1, sizeof *derived);

    *derived = (struct derived){source, query, profile_create(), *query, source->duration};
    derived->query.has_metric = true;
    derived->query.metric = METRIC_LIVE;
    derived->query.moment = MOMENT_END;
    derived->query.is_compared = false;
    derived->query.heaps = (glob_list){0};
    derived->locations = memory_zeroed(source->locations.count, sizeof *derived->locations);
    copy_session(derived);
    return derived;
}

void derived_destroy(struct derived *derived)
{
    if (!derived)
        return;
    profile_destroy(derived->profile);
    free(derived->locations);
    array_free(&derived->path);
    array_free(&derived->known_groups);
    account_choice_free(&derived->choice);
    array_free(&derived->resident_sites);
    free(derived);
}

uint32_t derived_label(struct derived *derived, uint32_t parent, const char *text)
{
    struct profile *profile = derived->profile;
    struct profile_line line = {.function = profile_string(profile, text)};
    uint32_t location = profile_named_location(profile, &line, 1);

    profile->locations.items[location].is_label = true;
    return profile_node(profile, parent, location);
}

static uint32_t copy_module(struct derived *derived, uint32_t index)
{
    struct profile_module module = derived->source->modules.items[index];

    module.path = derived_string(derived, module.path);
    module.build_id = derived_string(derived, module.build_id);
    module.distribution = derived_string(derived, module.distribution);
    return profile_module(derived->profile, &module);
}

static uint32_t copy_location(struct derived *derived, const struct profile_location *old)
{
    struct profile *profile = derived->profile;
    bool has_address = old->module || old->address;
    size_t known = profile->locations.count;
    uint32_t location =
        has_address ? profile_location(profile, copy_module(derived, old->module), old->address)
                    : PROFILE_NONE;

    if (location < known)
        return location;

    struct profile_line *lines = memory_zeroed(old->line_count + 1, sizeof *lines);
    for (uint32_t i = 0; i < old->line_count; i++) {
        const struct profile_line *line = &derived->source->lines.items[old->first_line + i];
        lines[i].function = derived_string(derived, line->function);
        lines[i].system_name = derived_string(derived, line->system_name);
        lines[i].file = derived_string(derived, line->file);
        lines[i].line = line->line;
    }
    if (has_address)
        profile_set_lines(profile, location, lines, old->line_count);
    else
        location = profile_named_location(profile, lines, old->line_count);
    profile->locations.items[location].function_offset = old->function_offset;
    free(lines);
    return location;
}

uint32_t derived_stack(struct derived *derived, uint32_t parent, uint32_t node_of_source)
{
    const struct profile *source = derived->source;

    for (uint32_t node = node_of_source; node; node = source->nodes.items[node].parent)
        *array_push(&derived->path) = source->nodes.items[node].location;
    while (derived->path.count) {
        uint32_t old = derived->path.items[--derived->path.count];
        if (!derived->locations[old])
            derived->locations[old] = 1 + copy_location(derived, &source->locations.items[old]);
        parent = profile_node(derived->profile, parent, derived->locations[old] - 1);
    }
    return parent;
}

uint32_t derived_add_heap(struct derived *derived, uint32_t process, uint64_t interval)
{
    struct profile *profile = derived->profile;
    uint32_t name = profile_string(profile, derivation_name(derived->query.derivation));

    *array_push(&profile->heaps) = (struct profile_heap){process, name, interval, interval};
    return (uint32_t)profile->heaps.count - 1;
}

uint32_t derived_charge(struct derived *derived, const struct profile_site *key,
                        const struct tally *tally)
{
    uint32_t site = profile_site(derived->profile, key);
    struct site_totals totals = *derived->profile->sites.items[site].totals;

    tally_add(&totals.live, tally);
    profile_set_totals(derived->profile, site, &totals);
    return site;
}

bool derived_group_variance(const struct derived *derived, const char *label, double *variance)
{
    array_for_each (group, &derived->known_groups) {
        if (strcmp(profile_text(derived->profile, group->label), label) == 0) {
            *variance = group->variance;
            return true;
        }
    }
    return false;
}
