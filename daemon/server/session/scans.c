// A session's part in a search for leaks: it lists a process's blocks, and takes the verdicts.
#include "daemon/intake/scans.h"
#include "daemon/server/session/internal.h"

void session_list_blocks(struct session *session, struct client *client, struct scan *scan)
{
    const struct ring_status *status = client->ring.status;
    const uint32_t unseen = HELLO_ALLOCATOR_UNSEEN;

    session_read_client(session, client, true);
    intake_read_status(client->intake, status);
    *scan = (struct scan){
        {client->pid, client->start, client->seed, .is_cleared = status->clears_blocks != 0}};
    if (status->scan_state == EXIT_WAITING) {
        scan->facts.exit_stack = status->exit_stack;
        scan->facts.exit_thread_pointer = status->exit_thread_pointer;
    }
    client_list_own_memory(client, &scan->own);
    intake_list_blocks(client->intake, scan);
    scan->facts.is_complete &= !client->accounts.has_earlier_blocks &&
                               !client->figures.joined_late && !status->has_suspended &&
                               !(client->hello_flags & unseen);
}

void session_take_scan(struct session *session, struct client *client, const struct scan *scan)
{
    session_read_client(session, client, true);
    intake_read_status(client->intake, client->ring.status);
    intake_take_scan(client->intake, scan);
    client->is_scanned = true;
    if (scan->facts.exit_stack)
        client->ring.status->scan_state = EXIT_UNWATCHED;
}

static const char *explain_no_scan(const struct client *client)
{
    if (client->figures.ending == PROCESS_KILLED)
        return "it was killed by a signal";
    if (client->figures.ending == PROCESS_RUNNING && !client->has_exited)
        return "it was still running when its profile ended";
    if (client->ring.status && client->ring.status->scan_state == EXIT_WAITING)
        return "it stopped waiting at its exit, since heaptap did not answer for 10 seconds";
    return "it ended without a call of exit() or _exit() that heaptap could see";
}

void session_note_unscanned(struct session *session, struct client *client)
{
    struct scan scan = {0};

    if (!session->scans_at_exit || client->is_scanned ||
        client->figures.ending == PROCESS_REPLACED || client->has_called_exec ||
        client->announced_exec)
        return;
    intake_list_blocks(client->intake, &scan);
    scan_doubt(&scan, "%s", explain_no_scan(client));
    intake_take_scan(client->intake, &scan);
    scan_free(&scan);
}
