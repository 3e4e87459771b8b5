#include "daemon/cli/support/attaching.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "daemon/attach/namespace_socket.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/registry.h"
#include "daemon/server/session/descendants.h"
#include "daemon/server/socket/endpoint.h"

enum { MOST_NAMED = 5 };

// A process that is busy has loaded the shim by then.
static const uint64_t JOIN_WAIT = 200 * MILLISECOND;
static const uint64_t ATTACHER_WAIT = 10 * SECOND;

// What a process's presence file says, if it has one.
struct candidate {
    struct process process;
    bool is_named, is_listed;
    bool has_shim;
    bool is_left_to_daemon; // which will say why it cannot be profiled
};

typedef ARRAY(struct candidate) candidate_list;

void attaching_check_options(const struct command *command, const struct settings *settings,
                             const struct preloads *preloads)
{
    if (preloads->has_ucx)
        options_refuse(command, "--ucx is for a command; start a process with 'heaptap exec --ucx' "
                                "to profile it later");
    if (settings->pids.count == 0 && preloads->has_python)
        options_refuse(command, "--python is for a command or -p; start a process with 'heaptap "
                                "exec --python' to profile it by name");
    if (settings->pids.count == 0 && custom_allocators_are_given(&preloads->allocators))
        options_refuse(command, "--allocator is for a command or -p");
}

static bool has_heap(const struct presence *presence, const char *name)
{
    for (const char *next = presence->heap_names;
         next < presence->heap_names + sizeof presence->heap_names && *next;
         next += strlen(next) + 1)
        if (strcmp(next, name) == 0)
            return true;
    return false;
}

static void note_entry(void *candidates, const struct registry_entry *entry)
{
    array_for_each (candidate, (candidate_list *)candidates) {
        if (candidate->process.pid != entry->pid ||
            !registry_entry_is_credible(entry, candidate->process.user))
            continue;
        candidate->is_listed = true;
        candidate->has_shim |= has_heap(&entry->presence, "mmap");
        candidate->is_left_to_daemon |= entry->presence.version != STREAM_VERSION ||
                                        entry->presence.join_error >= JOIN_OBSTACLE ||
                                        registry_entry_session(entry);
    }
}

static void add_candidate(candidate_list *candidates, pid_t pid, bool is_named)
{
    struct candidate candidate = {.is_named = is_named};

    array_for_each (other, candidates)
        if (other->process.pid == pid)
            return;

    // Two plans for one address space would undo each other.
    if (pid != getpid() && process_read(pid, &candidate.process) &&
        (is_named || !process_borrows_memory(&candidate.process)))
        *array_push(candidates) = candidate;
}

static void list_candidates(const struct settings *settings, candidate_list *candidates)
{
    struct descendants descendants = {0};

    array_for_each (pid, &settings->pids)
        add_candidate(candidates, (pid_t)*pid, true);
    if (settings->ignores_children)
        return;

    array_for_each (candidate, candidates)
        descendants_add_root(&descendants, &candidate->process);
    descendants_scan(&descendants);
    array_for_each (known, &descendants.known)
        if (known->kinship == KIN_DESCENDANT)
            add_candidate(candidates, known->pid, false);
    descendants_free(&descendants);
}

// The stub and the shim connect in their own network namespace.
static int add_network(struct attaching *attaching, const struct attach_plan *plan,
                       struct error *error)
{
    struct attacher *attacher = &attaching->attacher;

    array_for_each (network, &attacher->networks)
        if (network->identity == plan->network)
            return 0;

    int own = namespace_socket_listen(plan->process.pid, attacher->own_socket, error);
    int session =
        own < 0 ? own : namespace_socket_listen(plan->process.pid, attacher->session_socket, error);
    if (session < 0) {
        descriptor_close(own);
        return session;
    }
    *array_push(&attacher->networks) = (struct network){plan->network, own, session};
    return 0;
}

static int explain_failure(const struct process *process, const char *cause, struct error *error)
{
    return error_set(error, EINVAL, "cannot attach to %d (%s): %s", process->pid, process->name,
                     cause);
}

static void add_loss(struct attaching *attaching, pid_t pid, const char *text)
{
    if (attaching->losses.count < MOST_NAMED)
        error_print("%s", text);
    *array_push(&attaching->losses) = (struct loss){pid, memory_copy_text(text)};
}

static int plan_candidate(struct attaching *attaching, const struct candidate *candidate,
                          const struct attach_wishes *wishes, struct error *error)
{
    bool wants_more =
        wishes->python_folder || custom_allocators_are_given(wishes->hooks.allocators);
    const struct process *process = &candidate->process;
    struct attach_plan plan = {*process, candidate->is_named, candidate->is_listed};

    int result = plan_make(&plan, wishes, error);
    if (result > 0 && add_network(attaching, &plan, error) == 0) {
        *array_push(&attaching->attacher.plans) = plan;
        *array_push(&attaching->pids) = (uint32_t)process->pid;
        if (plan.missed) {
            error_set(
                error, 0,
                "blocks from %s are missing in %d (%s): it starts with code that cannot be moved",
                plan.missed, process->pid, process->name);
            add_loss(attaching, 0, error->text);
        }
        return 0;
    }
    plan_free(&plan);

    // A process with a presence file joins without our help, and the daemon notes what it lacks.
    if (result == 0 || (candidate->has_shim && !wants_more))
        return 0;
    explain_failure(process, error->text, error);
    if (candidate->is_named && (wants_more || !candidate->is_listed))
        return -EINVAL;
    if (candidate->is_listed && !wants_more)
        error_print("%s; only its own heaps are profiled", error->text);
    else if (process_is_alive(process->pid, process->start))
        add_loss(attaching, process->pid, error->text);
    return 0;
}

static int plan_all(struct attaching *attaching, const candidate_list *candidates,
                    const struct settings *settings, const struct preloads *preloads,
                    struct error *error)
{
    struct heap_rule rules[MAX_HEAP_RULES] = {0};
    struct attach_wishes wishes = {
        {&preloads->allocators, &settings->debug_folders, rules,
         (uint32_t)settings->message.n_heaps},
        attaching->shim,
        attaching->python_folder,
        .is_forced = settings->is_forced,
    };
    int result = 0;

    for (size_t i = 0; i < settings->message.n_heaps; i++) {
        snprintf(rules[i].glob, sizeof rules[i].glob, "%s", settings->message.heaps[i]->glob);
        rules[i].interval = settings->message.heaps[i]->interval;
    }
    bool wants_any = heap_rules_choose(rules, wishes.hooks.rule_count, "libc.malloc", false) ||
                     wishes.python_folder || custom_allocators_are_given(&preloads->allocators);

    array_for_each (candidate, candidates)
        if (result == 0 && !candidate->is_left_to_daemon && (wants_any || !candidate->is_listed))
            result = plan_candidate(attaching, candidate, &wishes, error);
    return result;
}

int attaching_plan(struct attaching *attaching, const struct remote *remote,
                   struct settings *settings, const struct preloads *preloads, struct error *error)
{
    struct attacher *attacher = &attaching->attacher;
    candidate_list candidates = {0};
    struct runtime_paths paths;
    unsigned long long names[2] = {0};

    *attaching = NOT_ATTACHING;
    attaching->remote = remote;
    if (settings->pids.count == 0)
        return 0;
    if (endpoint_find_paths(&paths, remote->socket, error) < 0)
        return -EINVAL;
    attacher->shim = attaching->shim = program_find_shim();
    attacher->follows_children = !settings->ignores_children;
    if (preloads->has_python && !(attaching->python_folder = program_find_python_folder()))
        return error_set(error, ENOENT,
                         "--python needs the Python adapter; build heaptap with -Dpython=enabled");
    if (getrandom(names, sizeof names, 0) < 0)
        return error_set(error, errno, "cannot name a socket: %m");
    snprintf(attacher->own_socket, sizeof attacher->own_socket, "@heaptap-attach-%016llx",
             names[0]);
    snprintf(attacher->session_socket, sizeof attacher->session_socket, "@heaptap-session-%016llx",
             names[1]);

    descriptor_raise_limit();
    list_candidates(settings, &candidates);
    registry_visit(&paths, note_entry, &candidates);
    int result = plan_all(attaching, &candidates, settings, preloads, error);
    array_free(&candidates);
    settings->message.pid_namespace = process_pid_namespace(getpid());
    settings->message.attached_pids = attaching->pids.items;
    settings->message.n_attached_pids = attaching->pids.count;
    return result;
}

static void send_loss(const struct attaching *attaching, pid_t pid, const char *text)
{
    Control__Request request = CONTROL__REQUEST__INIT;
    struct answer answer;

    request.action = CONTROL__REQUEST__ACTION__NOTE;
    request.session = (char *)attaching->session;
    request.lost_pid = (uint32_t)pid;
    request.loss = (char *)text;
    if (remote_call(attaching->remote, &request, -1, &answer, &(struct error){""}) == 0)
        answer_free(&answer);
}

static void note_failure(void *attaching, const struct process *process, const char *cause)
{
    struct error text;

    explain_failure(process, cause, &text);
    send_loss(attaching, process->pid, text.text);
}

// "4211 (nginx) and 4 more processes"
static struct error name_processes(const struct process *first, size_t count)
{
    struct error text;

    error_set(&text, 0, "%d (%s)", first->pid, first->name);
    if (count > 1)
        error_set(&text, 0, "%s and %zu more process%s", text.text, count - 1,
                  count > 2 ? "es" : "");
    return text;
}

static void announce(const struct attaching *attaching)
{
    const plan_list *plans = &attaching->attacher.plans;

    error_print("attaching to %s: hooks go on the allocator's code until the session ends, and the "
                "malloc shim stays loaded (about 1 MiB)",
                name_processes(&plans->items->process, plans->count).text);
}

// False at the deadline, or when the attacher has ended.
static bool receive_report(const struct attaching *attaching, uint64_t deadline,
                           struct attach_report *report)
{
    struct pollfd wanted = {attaching->reports, POLLIN};
    uint64_t now = units_now();

    return poll(&wanted, 1, now < deadline ? (int)((deadline - now) / MILLISECOND) + 1 : 0) > 0 &&
           recv(attaching->reports, report, sizeof *report, 0) == sizeof *report;
}

static int follow_reports(struct attaching *attaching, struct error *error)
{
    plan_list *plans = &attaching->attacher.plans;
    size_t unarmed = plans->count;
    size_t waiting = plans->count;
    uint64_t deadline = units_now() + ATTACHER_WAIT;

    for (struct attach_report report;
         waiting > 0 && receive_report(attaching, deadline, &report);) {
        array_for_each (plan, plans) {
            if (plan->process.pid != report.pid || plan->progress > ATTACH_ARMED)
                continue;
            unarmed -= plan->progress == ATTACH_PLANNED;
            waiting -= report.event != ATTACH_ARMED;
            plan->progress = report.event;
            if (report.event != ATTACH_FAILED)
                continue;
            explain_failure(&plan->process, report.error.text, error);
            if (plan->is_named && !plan->is_listed)
                return -EINVAL;
            error_print("%s", error->text);
        }
        deadline = units_now() + (unarmed ? ATTACHER_WAIT : JOIN_WAIT);
    }

    array_for_each (plan, plans) {
        if (plan->progress <= ATTACH_ARMED) {
            error_print("%s %s not allocated yet, and will load the shim %s",
                        name_processes(&plan->process, waiting).text, waiting > 1 ? "have" : "has",
                        waiting > 1 ? "when they do" : "when it does");
            break;
        }
    }
    return 0;
}

static void close_descriptors(struct attaching *attaching)
{
    array_for_each (plan, &attaching->attacher.plans)
        descriptor_close(descriptor_take(&plan->memory));
    array_for_each (network, &attaching->attacher.networks) {
        descriptor_close(descriptor_take(&network->own_listener));
        descriptor_close(descriptor_take(&network->session_listener));
    }
    descriptor_close(descriptor_take(&attaching->attacher.daemon));
}

int attaching_begin(struct attaching *attaching, const char *session, struct error *error)
{
    struct attacher *attacher = &attaching->attacher;

    attaching->session = session;
    array_for_each (loss, &attaching->losses)
        send_loss(attaching, loss->pid, loss->text);
    if (attacher->plans.count == 0)
        return 0;

    attacher->daemon = remote_forward(attaching->remote, session, &attacher->session, error);
    if (attacher->daemon == -ESRCH) {
        // A short session can end first, and still has the heaps that needed no attaching.
        error_print("did not attach to %s: %s",
                    name_processes(&attacher->plans.items->process, attacher->plans.count).text,
                    error->text);
        return 0;
    }
    if (attacher->daemon < 0)
        return attacher->daemon;

    announce(attaching);
    attacher->on_failure = note_failure;
    attacher->context = attaching;
    attaching->reports = attacher_start(attacher);
    close_descriptors(attaching);
    if (attaching->reports < 0)
        return error_set(error, -attaching->reports, "cannot start a process to attach: %m");
    return follow_reports(attaching, error);
}

int attaching_start_tied(struct attaching *attaching, const struct remote *remote,
                         struct settings *settings, const struct preloads *preloads,
                         struct tied_session *session, struct error *error)
{
    struct answer answer;

    int result = attaching_plan(attaching, remote, settings, preloads, error);
    if (result == 0)
        result = remote_start_tied(remote, settings, session, error);
    if (result < 0)
        return result;

    result = attaching_begin(attaching, session->id, error);
    if (result < 0 && remote_finish_tied(session, &answer, &(struct error){""}) == 0)
        answer_free(&answer);
    return result;
}

void attaching_end(struct attaching *attaching, bool has_ended)
{
    struct attach_report report;
    uint64_t deadline = units_now() + ATTACHER_WAIT;

    while (has_ended && attaching->reports >= 0 && receive_report(attaching, deadline, &report))
        continue;
    close_descriptors(attaching);
    descriptor_close(attaching->reports);
    array_for_each (plan, &attaching->attacher.plans)
        plan_free(plan);
    array_for_each (loss, &attaching->losses)
        free(loss->text);
    array_free(&attaching->attacher.plans);
    array_free(&attaching->attacher.networks);
    array_free(&attaching->pids);
    array_free(&attaching->losses);
    free(attaching->shim);
    free(attaching->python_folder);
}
