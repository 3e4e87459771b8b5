#include "daemon/fleet/push/sender.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"
#include "daemon/base/units.h"

enum { QUEUE_LENGTH = 1024, QUEUE_BYTES = 32 << 20, ANSWER_SIZE = 200, ATTEMPT_SECONDS = 10 };
enum { TO_BE_RETRIED = OUTCOME_COUNT };

static const uint64_t FIRST_PAUSE = 500 * MILLISECOND;
static const uint64_t LONGEST_PAUSE = 32 * SECOND;
static const uint64_t SHUTDOWN_TIMEOUT = 3 * SECOND;
static const uint64_t LOG_PERIOD = 60 * SECOND;

struct sender {
    const struct destination *destination;
    pthread_t thread;

    // The thread's.
    CURL *curl;
    struct curl_slist *headers;
    char answer[ANSWER_SIZE];
    char failure[CURL_ERROR_SIZE];

    // Shared, under the mutex.
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct push_batch queue[QUEUE_LENGTH];
    size_t first, count, bytes;
    bool has_overflowed;           // since the batch in hand was taken
    struct sender_figures figures; // `queued` counts the batch in hand too
    uint64_t next_log[OUTCOME_COUNT];
    uint64_t deadline; // 0 until it is to stop
};

int option_url(void *field, const char *value, struct error *error)
{
    CURLU *url = curl_url();
    bool is_web = strncasecmp(value, "http://", 7) == 0 || strncasecmp(value, "https://", 8) == 0;
    char *user = NULL;
    int result = 0;

    if (!is_web || curl_url_set(url, CURLUPART_URL, value, 0) != CURLUE_OK || strpbrk(value, "?#"))
        result = error_set(error, EINVAL,
                           "give a URL with no query, such as https://pyroscope.example:4040");
    else if (curl_url_get(url, CURLUPART_USER, &user, 0) == CURLUE_OK)
        result = error_set(error, EINVAL,
                           "others could read a password in the URL; use --push-credentials-file");
    curl_free(user);
    curl_url_cleanup(url);
    *(const char **)field = value;
    return result;
}

// These three need the mutex.
static void count_outcome(struct sender *sender, enum push_outcome outcome, const char *reason)
{
    static const char *const words[OUTCOME_COUNT] = {[OUTCOME_REFUSED] = "was refused",
                                                     [OUTCOME_UNCONFIRMED] = "may not have arrived",
                                                     [OUTCOME_DROPPED] = "was dropped"};

    sender->figures.outcomes[outcome]++;
    if (outcome == OUTCOME_SENT || units_now() < sender->next_log[outcome])
        return;
    sender->next_log[outcome] = units_now() + LOG_PERIOD;
    error_print("push: a profile %s (%" PRIu64 " so far): %s", words[outcome],
                sender->figures.outcomes[outcome], reason);
}

static struct push_batch pop(struct sender *sender)
{
    struct push_batch batch = sender->queue[sender->first];

    sender->first = (sender->first + 1) % QUEUE_LENGTH;
    sender->count--;
    sender->bytes -= batch.size;
    return batch;
}

static void finish_batch(struct sender *sender, struct push_batch batch, enum push_outcome outcome,
                         const char *reason)
{
    count_outcome(sender, outcome, reason);
    sender->figures.queued--;
    free(batch.series);
    free(batch.body);
}

static size_t on_answer(char *bytes, size_t size, size_t count, void *argument)
{
    struct sender *sender = argument;
    size_t used = strlen(sender->answer);

    snprintf(sender->answer + used, ANSWER_SIZE - used, "%.*s", (int)(size * count), bytes);
    return size * count;
}

static int on_progress(void *argument, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    struct sender *sender = argument;

    (void)to_get, (void)got, (void)to_send, (void)sent;
    pthread_mutex_lock(&sender->mutex);
    bool is_late = sender->deadline && units_now() > sender->deadline;
    pthread_mutex_unlock(&sender->mutex);
    return is_late;
}

static void set_url(struct sender *sender, const struct push_batch *batch)
{
    const char *base = sender->destination->url;
    size_t length = strlen(base);
    char *series = curl_easy_escape(sender->curl, batch->series, 0);

    length -= base[length - 1] == '/';
    if (length > strlen("https://ingest") &&
        strncmp(base + length - strlen("/ingest"), "/ingest", strlen("/ingest")) == 0)
        length -= strlen("/ingest");
    char *url = memory_format("%.*s/ingest?name=%s&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof",
                              (int)length, base, series, batch->from, batch->until);
    curl_easy_setopt(sender->curl, CURLOPT_URL, url);
    curl_free(series);
    free(url);
}

static int outcome_of_status(long status)
{
    if (status / 100 == 2)
        return OUTCOME_SENT;
    if (status == 504) // a gateway gave up on a server that may have gone on
        return OUTCOME_UNCONFIRMED;
    return status == 408 || status == 429 || status >= 500 ? TO_BE_RETRIED : OUTCOME_REFUSED;
}

// Returns an outcome, or TO_BE_RETRIED.
static int attempt(struct sender *sender, const struct push_batch *batch, struct error *error)
{
    curl_off_t sent = 0;
    long status = 0;

    set_url(sender, batch);
    curl_easy_setopt(sender->curl, CURLOPT_POSTFIELDSIZE, (long)batch->size);
    curl_easy_setopt(sender->curl, CURLOPT_POSTFIELDS, batch->body);
    sender->answer[0] = '\0';
    CURLcode code = curl_easy_perform(sender->curl);
    curl_easy_getinfo(sender->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(sender->curl, CURLINFO_SIZE_UPLOAD_T, &sent);

    if (status >= 200) {
        error_set(error, 0, "the server answered %ld: %.*s", status,
                  (int)strcspn(sender->answer, "\r\n"), sender->answer);
        return outcome_of_status(status);
    }
    error_set(error, 0, "%s", sender->failure[0] ? sender->failure : curl_easy_strerror(code));
    return (size_t)sent < batch->size ? TO_BE_RETRIED : OUTCOME_UNCONFIRMED;
}

// From half of `pause` to all of it, so that a fleet does not come back at once.
static void back_off(struct sender *sender, uint64_t pause)
{
    uint64_t end = units_now() + pause / 2 + hash_pair(units_now(), 0) % (pause / 2);
    struct timespec time = {(time_t)(end / SECOND), (long)(end % SECOND)};

    while (!sender->deadline && units_now() < end)
        pthread_cond_clockwait(&sender->has_work, &sender->mutex, CLOCK_MONOTONIC, &time);
}

// Holds the mutex, except during an attempt or a pause.
static void deliver(struct sender *sender, struct push_batch batch)
{
    struct error error;

    sender->has_overflowed = false;
    for (uint64_t pause = FIRST_PAUSE;; pause = pause < LONGEST_PAUSE ? 2 * pause : pause) {
        bool is_last = sender->deadline;
        pthread_mutex_unlock(&sender->mutex);
        int outcome = attempt(sender, &batch, &error);
        pthread_mutex_lock(&sender->mutex);

        if (outcome == OUTCOME_SENT && pause > FIRST_PAUSE)
            error_print("push: the server takes profiles again");
        if (outcome != TO_BE_RETRIED || is_last) {
            finish_batch(sender, batch, outcome == TO_BE_RETRIED ? OUTCOME_DROPPED : outcome,
                         error.text);
            return;
        }
        if (pause == FIRST_PAUSE)
            error_print("push: will try again: %s", error.text);
        sender->figures.retries++;
        back_off(sender, pause);

        // The batch in hand is the oldest, and the server may never take it, so it goes first.
        if (sender->has_overflowed) {
            finish_batch(sender, batch, OUTCOME_DROPPED, "the queue is full");
            batch = pop(sender);
            sender->has_overflowed = false;
        }
    }
}

static void *work(void *argument)
{
    struct sender *sender = argument;

    pthread_mutex_lock(&sender->mutex);
    while (!sender->deadline || sender->count > 0) {
        if (sender->count == 0)
            pthread_cond_wait(&sender->has_work, &sender->mutex);
        else if (sender->deadline && units_now() > sender->deadline)
            finish_batch(sender, pop(sender), OUTCOME_DROPPED, "the daemon is stopping");
        else
            deliver(sender, pop(sender));
    }
    pthread_mutex_unlock(&sender->mutex);
    return NULL;
}

static void add_header(struct sender *sender, const char *name, const char *value)
{
    char *line = memory_format("%s%s", name, value);

    sender->headers = curl_slist_append(sender->headers, line);
    free(line);
}

static void configure(struct sender *sender, const struct destination *destination)
{
    const char *credentials = destination->credentials.text;
    CURL *curl = sender->curl;

    add_header(sender, "Content-Type: ", "application/octet-stream");
    add_header(sender, "Expect:", "");
    if (destination->tenant)
        add_header(sender, "X-Scope-OrgID: ", destination->tenant);
    if (strchr(credentials, ':'))
        curl_easy_setopt(curl, CURLOPT_USERPWD, credentials);
    else if (credentials[0])
        add_header(sender, "Authorization: Bearer ", credentials);
    if (destination->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, destination->ca_file);

    // When a connection that it reused dies, libcurl sends the request again by itself.
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, sender->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "heaptapd/" HEAPTAP_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)ATTEMPT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, sender->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sender);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, sender);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static void free_sender(struct sender *sender)
{
    curl_easy_cleanup(sender->curl);
    curl_slist_free_all(sender->headers);
    curl_global_cleanup();
    free(sender);
}

int sender_create(struct sender **created, const struct destination *destination,
                  struct error *error)
{
    struct sender *sender = memory_zeroed(1, sizeof *sender);

    sender->destination = destination;
    pthread_mutex_init(&sender->mutex, NULL);
    pthread_cond_init(&sender->has_work, NULL);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && (sender->curl = curl_easy_init()))
        configure(sender, destination);
    if (!sender->curl || pthread_create(&sender->thread, NULL, work, sender) != 0) {
        free_sender(sender);
        return error_set(error, EAGAIN, "cannot start libcurl, or a thread for it");
    }
    *created = sender;
    return 0;
}

void sender_destroy(struct sender *sender)
{
    const uint64_t *outcomes = sender->figures.outcomes;

    pthread_mutex_lock(&sender->mutex);
    sender->deadline = units_now() + SHUTDOWN_TIMEOUT;
    pthread_cond_signal(&sender->has_work);
    pthread_mutex_unlock(&sender->mutex);
    pthread_join(sender->thread, NULL);

    error_print("push: %" PRIu64 " sent, %" PRIu64 " refused, %" PRIu64 " unconfirmed, %" PRIu64
                " dropped",
                outcomes[OUTCOME_SENT], outcomes[OUTCOME_REFUSED], outcomes[OUTCOME_UNCONFIRMED],
                outcomes[OUTCOME_DROPPED]);
    free_sender(sender);
}

void sender_enqueue(struct sender *sender, struct push_batch batch)
{
    pthread_mutex_lock(&sender->mutex);
    while (sender->count == QUEUE_LENGTH ||
           (sender->count && sender->bytes + batch.size > QUEUE_BYTES)) {
        finish_batch(sender, pop(sender), OUTCOME_DROPPED, "the queue is full");
        sender->has_overflowed = true;
    }
    sender->queue[(sender->first + sender->count++) % QUEUE_LENGTH] = batch;
    sender->bytes += batch.size;
    sender->figures.queued++;
    pthread_cond_signal(&sender->has_work);
    pthread_mutex_unlock(&sender->mutex);
}

void sender_count_loss(struct sender *sender, const char *reason)
{
    pthread_mutex_lock(&sender->mutex);
    count_outcome(sender, OUTCOME_DROPPED, reason);
    pthread_mutex_unlock(&sender->mutex);
}

struct sender_figures sender_figures(struct sender *sender)
{
    pthread_mutex_lock(&sender->mutex);
    struct sender_figures figures = sender->figures;
    pthread_mutex_unlock(&sender->mutex);
    return figures;
}
