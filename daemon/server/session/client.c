#include "daemon/server/session/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/archive/translator.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/usage.h"
#include "daemon/server/session/client_notes.h"
#include "daemon/server/session/exec_watch.h"
#include "daemon/server/socket/wire.h"

#define JOIN_FAILURE "the process could not join: it had no descriptor or no memory to spare"

enum {
    READ_STEP = 64 << 10,
    SOCKET_READ_LIMIT = 1 << 20, // more than a socket holds
};

static void on_ready(evutil_socket_t fd, short events, void *argument)
{
    struct client *client = argument;

    (void)events;
    client->has_exited |= fd == client->watch;
    client->options.on_event(client->options.context, client);
}

static struct event *watch_descriptor(struct client *client, int fd)
{
    struct event *event =
        fd < 0 ? NULL : event_new(client->options.base, fd, EV_READ | EV_PERSIST, on_ready, client);

    if (event)
        event_add(event, NULL);
    return event;
}

static void stop_watching(int *fd, struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
    descriptor_close(descriptor_take(fd));
}

static void destroy(struct client *client)
{
    stop_watching(&client->socket, &client->socket_event);
    stop_watching(&client->watch, &client->watch_event);
    shared_pool_close(client->merge.pool);
    shared_ring_destroy(&client->ring);
    module_files_close(&client->files);
    intake_destroy(client->intake);
    free(client->buffer);
    free(client);
}

// A process that has no pidfd is polled.
static int watch_if_affordable(pid_t pid)
{
    int watch = process_watch(pid);

    if (watch >= 0 && !descriptor_may_keep(watch, DESCRIPTOR_OPTIONAL))
        close(descriptor_take(&watch));
    return watch;
}

static struct client *create(struct pending_client *pending, const struct client_options *options)
{
    struct client *client = memory_zeroed(1, sizeof *client);
    const struct process *process = &pending->process;

    *client = (struct client){
        .pid = process->pid,
        .start = process->start,
        .seed = options->config->seed,
        .figures.pid = (uint32_t)process->pid,
        .figures.parent_pid = (uint32_t)process->parent,
        .figures.start_time = options->time,
        .figures.family = options->config->seed,
        .figures.joined_late = !(pending->hello_flags & HELLO_FROM_START),
        .executable = process_executable(process->pid),
        .last_seen = options->time,
        .hello_time = units_now(),
        .ring.size = options->config->ring_size,
        .hello_flags = pending->hello_flags,
        .socket = descriptor_take(&pending->socket),
        .watch = watch_if_affordable(process->pid),
        .options = *options,
    };
    client->intake = intake_create(&(struct intake_options){options->time, options->snapshot_above,
                                                            &client->files, options->config->seed,
                                                            options->without_frees});
    module_files_open(&client->files, process, pending->rights, options->owner);
    intake_update(client->intake)->root = client_root_share(client->files.root);
    struct usage usage = usage_read(client->pid);
    client->figures.first_anonymous = usage.anonymous + usage.swapped;
    memcpy(client->name, process->name, sizeof client->name);
    intake_update(client->intake)->name = memory_copy_text(process->name);
    intake_update(client->intake)->command =
        memory_copy_text(options->keeps_arguments ? process->command : process->program);
    return client;
}

int client_accept(struct client **accepted, struct pending_client *pending,
                  const struct client_options *options)
{
    struct client *client = create(pending, options);
    int memory =
        shared_ring_create(&client->ring, &options->config->session_id, options->most_shards);

    // Only `heaptap record` has its clients wait, and it alone watches what they run.
    if (memory >= 0) {
        client->ring.status->wants_execs = options->config->may_wait != 0;
        client->ring.status->takes_heirs = 1;
        client->ring.status->wants_mappings = 1;
        client->ring.status->takes_differences = 1;
        client->ring.status->takes_ticks = ticks_are_steady();
        client->ring.status->scan_state = options->scans_at_exit ? EXIT_WATCHED : EXIT_UNWATCHED;
        client->ring.status->exit_state = options->holds_exit ? EXIT_WATCHED : EXIT_UNWATCHED;
    }

    // If the config is delivered the process is still alive, so its pid has not been reused.
    int result = memory < 0 ? memory
                            : wire_send(client->socket, options->config, sizeof *options->config,
                                        memory, shared_lifeline());
    descriptor_close(memory);
    if (result < 0) {
        destroy(client);
        return result;
    }

    if (client->ring.size)
        stop_watching(&client->socket, &client->socket_event);
    else
        client->buffer = memory_zeroed(READ_STEP, 1);
    client->socket_event = watch_descriptor(client, client->socket);
    client->watch_event = watch_descriptor(client, client->watch);
    client->translator = translator_create();

    client_note_hello(client);
    *accepted = client;
    return 0;
}

static void set_clock(struct client *client)
{
    if (!client->ring.status->counts_ticks || !ticks_are_steady())
        return;

    struct tick_scale clock = ticks_read();
    clock.time -= client->hello_time;
    intake_set_clock(client->intake, clock);
}

// Each of these returns 0 when it has read all there is, 1 when the intake is paused, or a negative
// errno.
static int read_ring(struct client *client, struct error *error)
{
    struct ring *ring = &client->ring;

    if (!merge_has_records(&client->merge, ring))
        return 0;
    set_clock(client);

    int result = merge_read(&client->merge, ring, client->intake, &client->bytes_read, error);
    if (result != MERGE_NEEDS_POOL)
        return result;
    if (!client->options.most_shards)
        return error_set(error, EPROTO, "it overwrote its ring");
    if (!(client->merge.pool = shared_pool_open(ring)))
        return error_set(error, ENOMEM, "heaptap could not map memory for it");
    return merge_read(&client->merge, ring, client->intake, &client->bytes_read, error);
}

static int read_socket(struct client *client, struct error *error)
{
    while (client->bytes_read < SOCKET_READ_LIMIT) {
        size_t used;
        if (client->buffered)
            set_clock(client);
        int result = intake_read(client->intake, client->buffer, client->buffered, client->buffered,
                                 &used, error);
        client->buffered -= used;
        client->bytes_read += used;
        memmove(client->buffer, client->buffer + used, client->buffered);
        if (result < 0 || intake_is_paused(client->intake))
            return result < 0 ? result : 1;
        if (client->socket < 0 || client->bytes_read >= SOCKET_READ_LIMIT)
            break;

        // The end of the stream is not the end of the process, which may have called exec.
        ssize_t received = recv(client->socket, client->buffer + client->buffered,
                                READ_STEP - client->buffered, MSG_DONTWAIT);
        if (received == 0 || (received < 0 && errno != EAGAIN && errno != EINTR))
            stop_watching(&client->socket, &client->socket_event);
        if (received <= 0)
            break;
        client->buffered += (size_t)received;
    }
    return 0;
}

void client_read(struct client *client)
{
    struct ring_status *status = client->ring.status;
    uint32_t departure = atomic_load_explicit(&status->departure, memory_order_acquire);
    struct error error;

    client->bytes_read = 0;
    if (client->is_finished)
        return;
    atomic_fetch_add_explicit(&status->heartbeat, 1, memory_order_relaxed);

    int result = client->ring.size ? read_ring(client, &error) : read_socket(client, &error);
    if (result < 0)
        update_add_note(intake_update(client->intake), true,
                        "profiling stopped early, and the process was dropped: %s", error.text);
    else if (result == 0 && departure != DEPARTURE_NONE)
        client_note_departure(client, departure);
    client->is_finished = result < 0 || (result == 0 && (departure || client->has_exited));
    if (client->bytes_read || client->is_finished || result)
        client->sleep = (struct sleep){0};

    if (client->has_exited && client->figures.ending == PROCESS_RUNNING)
        client_set_exit_status(client,
                               process_exit_status(client->pid, client->start, client->watch));
}

static bool has_joined(const struct client *client)
{
    return atomic_load_explicit(&client->ring.status->has_joined, memory_order_relaxed) ||
           intake_figures(client->intake).samples > 0;
}

void client_notice_exec(struct client *client)
{
    uint64_t executable = client->has_exited ? 0 : process_executable(client->pid);

    client->has_called_exec |= executable && client->executable && executable != client->executable;
}

// A thread that is running may not have been charged for its last tick, but then it will have been
// by the next check.
static void notice_sleep(struct client *client)
{
    uint64_t cpu_time = usage_cpu_time(client->pid);

    if (cpu_time && cpu_time == client->cpu_time && client->ring.size && !client->has_exited &&
        !client->has_called_exec && has_joined(client) && !intake_is_paused(client->intake))
        client->sleep.is_asleep = true;
    else
        client->sleep = (struct sleep){0};
    client->cpu_time = cpu_time;
}

// A program that follows exec may be slow to start, and still say hello.
void client_check_state(struct client *client, uint64_t time)
{
    const uint64_t joining_limit = 2 * SECOND;
    const uint64_t starting_limit = 30 * SECOND;

    errno = 0;
    if (client->watch < 0 && !process_is_alive(client->pid, client->start) && errno != EMFILE &&
        errno != ENFILE)
        client->has_exited = true;
    notice_sleep(client);
    if (client->sleep.is_asleep)
        atomic_fetch_add_explicit(&client->ring.status->heartbeat, 1, memory_order_relaxed);
    else
        client_notice_exec(client);
    if (has_joined(client) && !client->has_called_exec)
        client->last_seen = time;
    if (client->has_exited || client->is_finished ||
        time - client->last_seen < (has_joined(client) ? starting_limit : joining_limit))
        return;

    client_read(client);
    client->is_finished = true;
    if (!has_joined(client))
        update_add_note(intake_update(client->intake), true, JOIN_FAILURE);
}

void client_set_least_widening(struct client *client, uint32_t widening)
{
    atomic_store_explicit(&client->ring.status->least_widening, widening, memory_order_relaxed);
}

bool client_has_backpressure(const struct client *client)
{
    return atomic_load_explicit(&client->ring.status->is_strained, memory_order_relaxed);
}

void client_set_exit_status(struct client *client, int status)
{
    client->has_exited = true;
    exec_watch_read(client->exec_watch, client);
    if (status >= 0 && WIFEXITED(status) && !client->announced_exec)
        client_note_other_name(client);

    if (status < 0) {
        client->figures.ending = PROCESS_ENDED;
    } else if (WIFSIGNALED(status)) {
        client->figures.ending = PROCESS_KILLED;
        client->figures.ending_code = (uint32_t)WTERMSIG(status);
    } else {
        client->figures.ending = PROCESS_EXITED;
        client->figures.ending_code = (uint32_t)WEXITSTATUS(status);
    }
}

void client_list_own_memory(const struct client *client, range_list *ranges)
{
    const struct own_mappings *own = &client->ring.status->mappings;
    uint32_t count = own->count;

    for (uint32_t i = 0; i < count && i < MOST_OWN_MAPPINGS; i++) {
        uint64_t start = own->items[i].start;
        if (start)
            *array_push(ranges) = (struct range){start, start + own->items[i].size};
    }
}

static struct account_request *request_account(const struct client *client)
{
    struct account_request *request = memory_zeroed(1, sizeof *request);

    *request = (struct account_request){client->pid, .start = client->start,
                                        .executable = client->executable, .has_session = true,
                                        .joined_late = client->accounts.has_earlier_blocks};
    client_list_own_memory(client, &request->own);
    intake_list_samples(client->intake, request);
    request->is_hurried = client->accounts.is_hurried;
    return request;
}

void client_take_update(struct client *client, struct update *update)
{
    intake_read_status(client->intake, client->ring.status);
    intake_take_update(client->intake, update);

    client_note_losses(client, update);
    if (client->figures.ending == PROCESS_RUNNING)
        update->rss = resident_measure(&client->resident, &client->ring.status->mappings,
                                       client->options.owner, &client->figures);
    if (update->rss.bytes)
        client->accounts.seen_rss = update->rss.bytes;
    if (client->accounts.is_wanted && client->figures.ending == PROCESS_RUNNING &&
        !client->has_exited && !client->has_called_exec)
        update->account_request = request_account(client);
    client->accounts.is_wanted = false;
    update->process = client->figures;
    update->translator = client->translator;
}

void client_close(struct client *client, uint64_t time, struct update *update)
{
    atomic_store_explicit(&client->ring.status->is_over, 1, memory_order_relaxed);
    shared_ring_notify(&client->ring);
    client->figures.end_time = time;
    exec_watch_read(client->exec_watch, client);
    client->ring.status->wants_execs = 0;
    if (client->has_called_exec && !client->announced_exec &&
        client->figures.ending != PROCESS_REPLACED)
        client_note_exec(client);
    if (client->has_called_exec || client->announced_exec)
        client->figures.ending = PROCESS_REPLACED;
    if (!has_joined(client) && client->figures.ending != PROCESS_RUNNING)
        update_add_note(intake_update(client->intake), true, JOIN_FAILURE);
    client_take_update(client, update);
    update->is_last = true;

    client_note_end(client, update);
    destroy(client);
}
