// The options that describe a session, shared by `record`, `start` and `top`.
#pragma once

#include "daemon/attach/custom_allocators.h"
#include "daemon/base/options.h"
#include "proto/control.pb-c.h"

struct settings {
    uint64_t interval;
    text_list heaps;
    text_list excluded_heaps;
    bool has_mappings;
    uint64_t depth;
    bool over_socket;
    text_list debug_folders;
    bool keeps_arguments;
    uint64_t max_size;

    ARRAY(uint32_t) pids;
    text_list names;
    bool all;
    bool ignores_children;
    bool is_forced;

    Control__Settings message; // some options go straight here; settings_finish() adds the rest
    int folder;                // of the recording, or -1
};

enum { FINE_DEFAULT_INTERVAL = 4096, DAEMON_DEFAULT_INTERVAL = 512 << 10 };

// Their target is a `struct settings`.
extern const struct option_spec SAMPLING_OPTIONS[]; // -i, --heap and the like
extern const struct option_spec SNAPSHOT_OPTIONS[]; // --every and --dump-above
extern const struct option_spec TARGET_OPTIONS[]; // -p, --force, --no-children, -n, and then others

struct settings settings_defaults(uint64_t interval);

static inline bool settings_have_targets(const struct settings *settings)
{
    return settings->pids.count > 0 || settings->names.count > 0 || settings->all;
}

// Whether a sampling option other than --mmap differs from its default.
bool settings_change_sampling(const struct settings *settings, uint64_t default_interval);

// For the message that a session has started: how it follows the pids' descendants, of which there
// are `count` so far, or "" if it does not. The caller frees it.
char *settings_describe_descendants(const struct settings *settings, uint32_t count);

// Tells the session of the heaps that have no frees. The allocators must outlive the message.
void settings_add_allocators(struct settings *settings, const struct custom_allocators *allocators);

// Completes `message`. Fails if the options make no sense together.
int settings_finish(struct settings *settings, struct error *error);

// A name for the recording of a session on running processes, which no file here has yet. The
// caller frees it.
char *settings_default_file(const struct settings *settings);

// Has the session keep its recording at `path` as it runs. Opens `folder`, which is the caller's.
int settings_set_file(struct settings *settings, const char *path, struct error *error);

void settings_free(struct settings *settings);
