// A location's frame and name have its index plus 1 as their iid, and likewise a module's mapping,
// path and build id. Perfetto drops a frame that has no mapping, so module 0 gets one too.
#include "daemon/report/export/perfetto_packets.h"

#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"

enum { STATE_CLEARED = 1, NEEDS_STATE = 2, LONGEST_BUILD_ID = 64 };

#define INTERN(packets, ...)                                                           \
    perfetto_put(packets, 0,                                                           \
                 (Perfetto__TracePacket)PERFETTO(                                      \
                     trace_packet, .interned_data = &(Perfetto__InternedData)PERFETTO( \
                                       interned_data, __VA_ARGS__)))

// How Perfetto tells one module from another.
struct identity {
    char *path; // with a leading slash
    uint8_t build_id[LONGEST_BUILD_ID];
    size_t build_id_size;
};

void perfetto_packets_init(struct perfetto_packets *packets, FILE *stream,
                           const struct profile *profile)
{
    *packets = (struct perfetto_packets){.stream = stream, .profile = profile};
    packets->module_sequences = memory_zeroed(profile->modules.count, sizeof(uint32_t));
    packets->location_sequences = memory_zeroed(profile->locations.count + 1, sizeof(uint32_t));
    frames_init(&packets->frames, profile, NULL);
}

void perfetto_packets_free(struct perfetto_packets *packets)
{
    frames_free(&packets->frames);
    free(packets->module_sequences);
    free(packets->location_sequences);
    array_free(&packets->packed);
    array_free(&packets->stack);
}

void perfetto_begin_sequence(struct perfetto_packets *packets)
{
    packets->sequence++;
    packets->is_sequence_new = true;
}

// Traces laid end to end are one trace, so each packet goes out as a trace of its own.
void perfetto_put(struct perfetto_packets *packets, uint64_t time, Perfetto__TracePacket packet)
{
    Perfetto__Trace trace =
        PERFETTO(trace, .n_packet = 1, .packet = (Perfetto__TracePacket *[]){&packet});

    packet.timestamp = perfetto_time(time);
    packet.trusted_packet_sequence_id = packets->sequence;
    packet.sequence_flags = packets->is_sequence_new ? STATE_CLEARED : NEEDS_STATE;
    packets->is_sequence_new = false;

    size_t size = perfetto__trace__get_packed_size(&trace);
    packets->packed.count = 0;
    perfetto__trace__pack(&trace, array_extend(&packets->packed, size));
    fwrite(packets->packed.items, 1, size, packets->stream);
}

static struct identity identity_of(const struct profile *profile, uint32_t index)
{
    const struct profile_module *module = &profile->modules.items[index];
    const char *hex = profile_text(profile, module->build_id);
    char *path = escape_copy(ESCAPE_TERMINAL, profile_text(profile, module->path));
    struct identity identity = {memory_format("/%s", *path ? path + strspn(path, "/") : "unknown")};

    for (; hex[0] && hex[1] && identity.build_id_size < LONGEST_BUILD_ID; hex += 2)
        identity.build_id[identity.build_id_size++] =
            (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);

    // Files that had one path and no build id must not get each other's symbols.
    if (identity.build_id_size == 0) {
        identity.build_id_size = sizeof module->stamp;
        memcpy(identity.build_id, &module->stamp, sizeof module->stamp);
    }
    free(path);
    return identity;
}

static Perfetto__InternedString interned(uint32_t index, const void *bytes, size_t size)
{
    return (Perfetto__InternedString)PERFETTO(interned_string, .iid = index + 1,
                                              .str = {size, (uint8_t *)bytes});
}

static void put_mapping(struct perfetto_packets *packets, uint32_t index)
{
    const struct profile_module *module = &packets->profile->modules.items[index];
    struct identity identity = identity_of(packets->profile, index);
    Perfetto__InternedString path = interned(index, identity.path + 1, strlen(identity.path + 1));
    Perfetto__InternedString build_id = interned(index, identity.build_id, identity.build_id_size);
    Perfetto__Mapping mapping =
        PERFETTO(mapping, .iid = path.iid, .build_id = build_id.iid, .start = module->start,
                 .end = module->end > module->start ? module->end : module->start,
                 .n_path_string_ids = 1, .path_string_ids = &path.iid);

    INTERN(packets, .n_mapping_paths = 1, .mapping_paths = (Perfetto__InternedString *[]){&path},
           .n_build_ids = 1, .build_ids = (Perfetto__InternedString *[]){&build_id},
           .n_mappings = 1, .mappings = (Perfetto__Mapping *[]){&mapping});
    free(identity.path);
}

// Symbols are matched by address, so a frame that has no module gets one of its own.
static struct profile_location place_of(const struct profile *profile, uint32_t location)
{
    if (location < profile->locations.count && profile->locations.items[location].module)
        return profile->locations.items[location];
    return (struct profile_location){.address = location + 1};
}

static const char *name_of(struct perfetto_packets *packets, uint32_t location)
{
    uint32_t count;

    if (location == packets->profile->locations.count)
        return "[no stack]";
    uint32_t outermost = frames_of_location(&packets->frames, location, &count)[0];
    return frames_function(&packets->frames, outermost)->name;
}

static uint32_t frame_id(struct perfetto_packets *packets, uint32_t location)
{
    if (packets->location_sequences[location] == packets->sequence)
        return location + 1;
    packets->location_sequences[location] = packets->sequence;

    struct profile_location place = place_of(packets->profile, location);
    if (packets->module_sequences[place.module] != packets->sequence)
        put_mapping(packets, place.module);
    packets->module_sequences[place.module] = packets->sequence;

    char *text = escape_copy(ESCAPE_TERMINAL, name_of(packets, location));
    Perfetto__InternedString name = interned(location, text, strlen(text));
    Perfetto__Frame frame = PERFETTO(frame, .iid = name.iid, .function_name_id = name.iid,
                                     .mapping_id = place.module + 1, .rel_pc = place.address);
    INTERN(packets, .n_function_names = 1, .function_names = (Perfetto__InternedString *[]){&name},
           .n_frames = 1, .frames = (Perfetto__Frame *[]){&frame});
    free(text);
    return location + 1;
}

void perfetto_put_stack(struct perfetto_packets *packets, uint32_t id, uint32_t node)
{
    const struct profile_node *nodes = packets->profile->nodes.items;
    size_t depth = 0;

    for (uint32_t outer = node; outer; outer = nodes[outer].parent)
        depth++;
    packets->stack.count = 0;
    uint64_t *ids = array_extend(&packets->stack, depth ? depth : 1);

    // Perfetto drops an empty stack, and its bytes with it.
    if (depth == 0)
        ids[0] = frame_id(packets, (uint32_t)packets->profile->locations.count);
    for (; node; node = nodes[node].parent)
        ids[--depth] = frame_id(packets, nodes[node].location);

    Perfetto__Callstack stack =
        PERFETTO(callstack, .iid = id, .n_frame_ids = packets->stack.count, .frame_ids = ids);
    INTERN(packets, .n_callstacks = 1, .callstacks = (Perfetto__Callstack *[]){&stack});
}

static void put_lines(struct perfetto_packets *packets, uint64_t time, uint32_t location)
{
    const struct profile *profile = packets->profile;
    uint32_t count;
    const uint32_t *frames = frames_of_location(&packets->frames, location, &count);
    Perfetto__Line *lines = memory_zeroed(count, sizeof *lines);
    Perfetto__Line **list = memory_zeroed(count, sizeof *list);

    for (uint32_t i = 0; i < count; i++) {
        const struct frame *frame = &packets->frames.frames.items[frames[i]];
        const char *name = frames_function(&packets->frames, frames[i])->name;
        lines[i] = (Perfetto__Line)PERFETTO(line, .line_number = frame->line);
        lines[i].function_name = escape_copy(ESCAPE_TERMINAL, name);
        lines[i].source_file_name =
            escape_copy(ESCAPE_TERMINAL, profile_text(profile, frame->file));
        list[count - 1 - i] = &lines[i];
    }

    struct profile_location place = place_of(profile, location);
    struct identity identity = identity_of(profile, place.module);
    Perfetto__AddressSymbols address =
        PERFETTO(address_symbols, .address = place.address, .n_lines = count, .lines = list);
    Perfetto__ModuleSymbols symbols =
        PERFETTO(module_symbols, .path = identity.path,
                 .build_id = {identity.build_id_size, identity.build_id}, .n_address_symbols = 1,
                 .address_symbols = (Perfetto__AddressSymbols *[]){&address});
    perfetto_put(packets, time,
                 (Perfetto__TracePacket)PERFETTO(trace_packet, .module_symbols = &symbols));

    for (uint32_t i = 0; i < count; i++) {
        free(lines[i].function_name);
        free(lines[i].source_file_name);
    }
    free(identity.path);
    free((void *)list);
    free(lines);
}

void perfetto_put_symbols(struct perfetto_packets *packets, uint64_t time)
{
    perfetto_begin_sequence(packets);
    for (uint32_t i = 0; i < packets->profile->locations.count; i++)
        if (packets->location_sequences[i] && packets->profile->locations.items[i].line_count)
            put_lines(packets, time, i);
}
