// Where `heaptap top` gets its profiles: a daemon's session, or a command that it runs.
#pragma once

#include "daemon/cli/support/program.h"
#include "daemon/cli/support/remote.h"
#include "daemon/top/stop.h"
#include "daemon/top/view.h"

struct top_source {
    // Gives the view the newest profile, if there is one, and ends the view after the last.
    void (*refresh)(struct top_source *source, struct view *view);

    // Frees the source and returns top's exit status. The screen is closed by now.
    int (*close)(struct top_source *source, struct stop stop);

    int end_watch; // becomes readable when the target has ended; or -1
};

// These return 0 or an exit status.

// A session that goes on without us; or with no `id`, one of our own on the settings' targets.
int top_session_open(struct top_source **source, const struct remote *remote, const char *id,
                     struct settings *settings, const struct preloads *preloads,
                     struct error *error);

// With `needs_terminal`, the command is kept off the terminal, and its output held until the end.
int top_command_open(struct top_source **source, char **argv, struct settings *settings,
                     const struct preloads *preloads, bool needs_terminal, struct error *error);
