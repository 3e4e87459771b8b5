#include "daemon/fleet/http/http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/fleet/http/connections.h"
#include "daemon/fleet/http/cursors.h"
#include "daemon/fleet/http/metrics.h"
#include "daemon/fleet/http/pages.h"
#include "daemon/fleet/http/scrape.h"

enum {
    MOST_HEADER_BYTES = 8192,
    MOST_SCRAPES = 32,
    MOST_DELTAS = 8, // each holds a delta base
    LONGEST_DELTA = 300,
    ANSWER_SECONDS = 60, // for the client to read one
};

enum { HTTP_UNAUTHORIZED = 401, HTTP_REFUSED = 403, HTTP_TOO_MANY = 429 };

#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_HTML "text/html; charset=utf-8"

struct http {
    struct server *server;
    struct aggregator *aggregator;
    struct sender *sender;
    const struct http_options *options;
    struct evhttp *evhttp;
    struct connections connections;
    ARRAY(struct scrape *) scrapes; // oldest first
    struct resident_totals resident;

    // The aggregator's thread has these.
    cursor_list cursors;
    tag_quota tags;
};

// A request that needs a copy of the profile, or two of them for a delta.
struct scrape {
    struct http *http;
    struct evhttp_request *request;
    uint64_t arrival;
    struct scope scope;
    enum pprof_type type;
    bool is_folded;
    bool has_cursor; // it is for delta_heap
    struct aggregation aggregation;

    unsigned seconds;
    struct event *timer; // between the two aggregations
    struct delta_base base;
    uint64_t base_time, base_stale_id;

    int status; // of the work
    struct memory_stream body;
};

static void free_body(const void *bytes, size_t size, void *argument)
{
    (void)size, (void)argument;
    free((void *)bytes);
}

// Takes the body's bytes.
static void reply(struct http *http, struct evhttp_request *request, int code, const char *type,
                  struct memory_stream *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    memory_stream_close(body);
    if (evbuffer_add_reference(evhttp_request_get_output_buffer(request), body->bytes, body->size,
                               free_body, NULL) < 0)
        free(body->bytes);
    body->bytes = NULL;

    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "Connection", "close");
    connections_set_timeout(&http->connections, request, &(struct timeval){ANSWER_SECONDS});
    evhttp_send_reply(request, code, code == HTTP_TOO_MANY ? "Too Many Requests" : NULL, NULL);
}

static void refuse(struct http *http, struct evhttp_request *request, int code, const char *reason)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct memory_stream body;

    memory_stream_open(&body);
    escape_write(body.stream, ESCAPE_TERMINAL, reason);
    fputc('\n', body.stream);

    evhttp_add_header(headers, "X-Go-Pprof", "1"); // or pprof would not show the reason
    if (code == HTTP_UNAUTHORIZED)
        evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"heaptapd\", Bearer");
    if (code == HTTP_BADMETHOD)
        evhttp_add_header(headers, "Allow", "GET");
    reply(http, request, code, TYPE_TEXT, &body);
}

static void destroy_scrape(struct scrape *scrape)
{
    if (scrape->timer)
        event_free(scrape->timer);
    memory_stream_close(&scrape->body);
    free(scrape->body.bytes);
    delta_base_free(&scrape->base);
    scope_free(&scrape->scope);
    free(scrape);
}

// For delta_heap, this moves the scope's cursor to `time`.
static struct scrape_form choose_form(struct scrape *scrape, const struct profile *profile,
                                      uint64_t time)
{
    struct http *http = scrape->http;
    struct scrape_form form = {scrape->type, time, scrape->is_folded ? &http->tags : NULL};

    if (scrape->has_cursor) {
        struct cursor *cursor = cursors_find(&http->cursors, &scrape->scope);
        form.base = &cursor->base;
        form.duration = cursor->time ? time - cursor->time : profile->duration;
        cursor->time = time;
    } else if (scrape->seconds) {
        form.base = &scrape->base;
        form.duration = time - scrape->base_time;
        form.subtracts_inuse = true;
    }
    return form;
}

// On the aggregator's thread.
static void run_scrape(void *context, const struct collection *round, struct profile *profile)
{
    struct scrape *scrape = context;

    if (scrape->has_cursor)
        cursors_prune(&scrape->http->cursors, profile);

    if (!scope_has_match(&scrape->scope, profile))
        scrape->status = -ENOENT;
    else if (scrape->seconds && !scrape->base_time)
        scrape_fill_base(profile, &scrape->scope, &scrape->base);
    else if (round->kind == COLLECT_HISTORY)
        scrape->status = scrape_html(&scrape->body, profile, &scrape->scope);
    else
        scrape->status = scrape_pprof(&scrape->body, profile, &scrape->scope,
                                      choose_form(scrape, profile, round->time));
}

static void on_wait_over(evutil_socket_t fd, short events, void *argument)
{
    struct scrape *scrape = argument;

    (void)fd, (void)events;
    aggregator_submit(scrape->http->aggregator, &scrape->aggregation);
}

static void on_scrape_done(void *context, const struct collection *round)
{
    struct scrape *scrape = context;
    struct http *http = scrape->http;

    if (round->status < 0) {
        refuse(http, scrape->request, HTTP_SERVUNAVAIL, round->error.text);
    } else if (scrape->status == -ENOENT) {
        refuse(http, scrape->request, HTTP_NOTFOUND,
               "no such process or heap is being profiled; / lists those that are");
    } else if (scrape->status < 0) {
        refuse(http, scrape->request, HTTP_INTERNAL, strerror(-scrape->status));
    } else if (scrape->base_time && scrape->base_stale_id != round->stale_id) {
        refuse(http, scrape->request, HTTP_SERVUNAVAIL,
               "a session was too slow for the change to be known; try again");
    } else if (scrape->seconds && !scrape->base_time) {
        scrape->base_time = round->time;
        scrape->base_stale_id = round->stale_id;
        scrape->timer = evtimer_new(server_base(http->server), on_wait_over, scrape);
        event_add(scrape->timer, &(struct timeval){scrape->seconds});
        return;
    } else {
        reply(http, scrape->request, HTTP_OK,
              round->kind == COLLECT_HISTORY ? TYPE_HTML : "application/octet-stream",
              &scrape->body);
    }

    size_t kept = 0;
    array_for_each (entry, &http->scrapes)
        if (*entry != scrape)
            http->scrapes.items[kept++] = *entry;
    http->scrapes.count = kept;
    destroy_scrape(scrape);
}

// The functions below return HTTP_OK, or the status of a refusal with its reason in `error`.
#define REFUSAL(error, code, ...) (error_set(error, 0, __VA_ARGS__), code)

static int parse_query(struct scrape *scrape, const char *query, struct error *error)
{
    struct evkeyvalq pairs;
    uint64_t seconds = 0;
    int code = HTTP_OK;

    if (evhttp_parse_query_str(query ? query : "", &pairs) < 0)
        return REFUSAL(error, HTTP_BADREQUEST, "the query is not of the form seconds=N&fold=1");

    const char *text = evhttp_find_header(&pairs, "seconds");
    const char *fold = evhttp_find_header(&pairs, "fold");
    if ((text || fold) && (scrape->aggregation.kind == COLLECT_HISTORY || scrape->has_cursor))
        code = REFUSAL(error, HTTP_BADREQUEST, "%s is for /debug/pprof/heap and allocs",
                       text ? "seconds" : "fold");
    else if (fold && strcmp(fold, "1") != 0)
        code = REFUSAL(error, HTTP_BADREQUEST, "give fold=1, or leave it out");
    else if (text && (option_count(&seconds, text, error) < 0 || seconds > LONGEST_DELTA))
        code = REFUSAL(error, HTTP_BADREQUEST,
                       "seconds must be a whole number from 1 to %d, and '%.40s' is not",
                       LONGEST_DELTA, text);
    scrape->seconds = (unsigned)seconds;
    scrape->is_folded |= fold != NULL;
    evhttp_clear_headers(&pairs);
    return code;
}

static int parse_scrape(struct scrape *scrape, const char *path, const char *query,
                        struct error *error)
{
    const char *page;

    if (scope_parse(&scrape->scope, path, &page, error) < 0)
        return HTTP_BADREQUEST;
    if (strcmp(page, "/report") == 0)
        scrape->aggregation.kind = COLLECT_HISTORY;
    else if (strcmp(page, "/debug/pprof/allocs") == 0)
        scrape->type = PPROF_ALLOC_SPACE;
    else if (strcmp(page, "/debug/pprof/delta_heap") == 0)
        scrape->has_cursor = scrape->is_folded = true;
    else if (strcmp(page, "/debug/pprof/heap") != 0)
        return REFUSAL(error, HTTP_NOTFOUND,
                       "there is no %.200s; try /, /metrics, /targets, or "
                       "[/pid/PID][/name/NAME][/heap/HEAP] and "
                       "then /report, /debug/pprof/heap, allocs or delta_heap",
                       path);
    return parse_query(scrape, query, error);
}

static int check_room(const struct http *http, const struct scrape *scrape, struct error *error)
{
    unsigned deltas = 0;

    array_for_each (other, &http->scrapes)
        deltas += (*other)->seconds > 0;
    if (http->scrapes.count >= MOST_SCRAPES)
        return REFUSAL(error, HTTP_TOO_MANY,
                       "%d requests for profiles are under way; try again later", MOST_SCRAPES);
    if (scrape->seconds && deltas >= MOST_DELTAS)
        return REFUSAL(error, HTTP_TOO_MANY,
                       "%d requests with seconds are under way; try again later", MOST_DELTAS);
    return HTTP_OK;
}

static int start_scrape(struct http *http, struct evhttp_request *request, const char *path,
                        struct error *error)
{
    struct scrape *scrape = memory_zeroed(1, sizeof *scrape);
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));

    *scrape = (struct scrape){http, request, units_now()};
    scrape->aggregation = (struct aggregation){COLLECT_TOTALS, run_scrape, on_scrape_done, scrape};
    int code = parse_scrape(scrape, path, query, error);
    if (code == HTTP_OK)
        code = check_room(http, scrape, error);
    if (code != HTTP_OK) {
        destroy_scrape(scrape);
        return code;
    }

    *array_push(&http->scrapes) = scrape;
    connections_set_timeout(&http->connections, request, NULL);
    aggregator_submit(http->aggregator, &scrape->aggregation);
    return HTTP_OK;
}

static int route(struct http *http, struct evhttp_request *request, const char *host,
                 struct error *error)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct memory_stream body;

    if (!path || strcmp(path, "/") == 0) {
        pages_write_index(memory_stream_open(&body), http->server);
        reply(http, request, HTTP_OK, TYPE_HTML, &body);
    } else if (strcmp(path, "/metrics") == 0) {
        metrics_write(memory_stream_open(&body), http->server, &http->resident, http->sender);
        reply(http, request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &body);
        resident_totals_refresh(&http->resident, http->aggregator);
    } else if (strcmp(path, "/targets") == 0) {
        pages_write_targets(memory_stream_open(&body), http->server, host);
        reply(http, request, HTTP_OK, "application/json", &body);
    } else {
        return start_scrape(http, request, path, error);
    }
    return HTTP_OK;
}

static int socket_of(struct evhttp_request *request)
{
    return bufferevent_getfd(
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
}

static int answer(struct http *http, struct evhttp_request *request, struct error *error)
{
    struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    const char *host = evhttp_find_header(headers, "Host");

    if (access_check_peer(http->options, socket_of(request), error) < 0)
        return HTTP_REFUSED;
    if (!host)
        return REFUSAL(error, HTTP_BADREQUEST, "the request has no Host header");
    if (!access_knows_host(http->options, host))
        return REFUSAL(
            error, HTTP_REFUSED,
            "the host '%.200s' is not known here; use an address, or give heaptapd --http-host",
            host);
    if (!access_is_authorized(http->options, evhttp_find_header(headers, "Authorization")))
        return REFUSAL(
            error, HTTP_UNAUTHORIZED,
            "send the token of --http-token-file as a bearer token, or as any user's password");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_GET)
        return REFUSAL(error, HTTP_BADMETHOD, "this server is read-only; use GET");
    return route(http, request, host, error);
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct error error;
    int code = answer(argument, request, &error);

    if (code != HTTP_OK)
        refuse(argument, request, code, error.text);
}

static struct evconnlistener *listen_on(struct event_base *base, struct http_address address,
                                        struct error *error)
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1,
        &address.any, (int)address.size);
    int code = errno;

    if (listener)
        getsockname(evconnlistener_get_fd(listener), &address.any, &address.size);
    char *text = access_describe(&address);
    if (listener)
        error_print("serving http://%s/", text);
    else
        error_set(error, code, "cannot listen on %s: %m; %s", text,
                  code == EAFNOSUPPORT ? "under systemd, allow it in RestrictAddressFamilies"
                                       : "give --http another address");
    free(text);
    return listener;
}

int http_create(struct http **created, struct server *server, struct aggregator *aggregator,
                struct sender *sender, const struct http_options *options, struct error *error)
{
    struct evconnlistener *listener = listen_on(server_base(server), options->address, error);
    if (!listener)
        return -EADDRNOTAVAIL;
    if (!options->token.text[0])
        error_print("with no --http-token-file, only this user and root are answered");

    struct http *http = memory_zeroed(1, sizeof *http);
    *http = (struct http){server, aggregator, sender, options, evhttp_new(server_base(server))};
    evhttp_set_max_headers_size(http->evhttp, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(http->evhttp, MOST_HEADER_BYTES);
    evhttp_set_allowed_methods(http->evhttp, UINT16_MAX); // or it would answer 501 for us
    evhttp_set_gencb(http->evhttp, on_request, http);
    connections_watch(&http->connections, http->evhttp, listener);
    evhttp_bind_listener(http->evhttp, listener);
    *created = http;
    return 0;
}

void http_destroy(struct http *http)
{
    array_for_each (scrape, &http->scrapes) {
        refuse(http, (*scrape)->request, HTTP_SERVUNAVAIL, "the daemon is stopping");
        destroy_scrape(*scrape);
    }
    connections_stop(&http->connections);
    evhttp_free(http->evhttp);
    array_free(&http->scrapes);
    resident_totals_free(&http->resident);
    cursors_free(&http->cursors);
    array_free(&http->tags);
    free(http);
}

uint64_t http_oldest_request_time(const struct http *http)
{
    return http->scrapes.count > 0 ? http->scrapes.items[0]->arrival : UINT64_MAX;
}
