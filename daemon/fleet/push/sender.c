#include "daemon/fleet/push/sender.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"
#include "daemon/base/units.h"
#include "daemon/fleet/shared/fold.h"

enum { QUEUE_LENGTH = 1024, QUEUE_BYTES = 32 << 20, ANSWER_SIZE = 400, ATTEMPT_SECONDS = 10 };
enum { TO_BE_RETRIED = OUTCOME_COUNT };
enum { HTTP_TOO_LARGE = 413, HTTP_TOO_MANY = 429 };

// A profile that is over the server's burst size gets 429 every time, and a smaller one soon
// passes.
enum { THROTTLINGS_OF_TOO_LARGE = 4, LEAST_SIZE_LIMIT = 64 << 10 };

static const uint64_t FIRST_PAUSE = 500 * MILLISECOND;
static const uint64_t LONGEST_PAUSE = 32 * SECOND;
static const uint64_t LONGEST_WAIT = 3600 * SECOND; // Pyroscope refuses what is older
static const uint64_t SIZE_LIMIT_LIFETIME = 3600 * SECOND;
static const uint64_t SHUTDOWN_TIMEOUT = 3 * SECOND;
static const uint64_t LOG_PERIOD = 60 * SECOND;

struct entry {
    struct push_batch batch;
    size_t bytes;         // that it counts for in the queue
    unsigned throttlings; // the times that it got 429
    STAILQ_ENTRY(entry) link;
};

STAILQ_HEAD(queue, entry);

struct sender {
    pthread_t thread;

    // The thread's.
    CURL *curl;
    struct curl_slist *headers;
    char answer[ANSWER_SIZE];
    char failure[CURL_ERROR_SIZE];
    uint64_t pause, next_retry;
    uint64_t next_retry_log;
    bool has_logged_retry; // and no recovery since

    // Shared, under the mutex.
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct queue untried, failed;
    struct sender_figures figures; // `queued` counts the batch in hand too
    size_t queued_bytes;           // and so does this
    size_t size_limit;
    uint64_t size_limit_expiry;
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

// These four need the mutex.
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

// Returns NULL if the queue is empty.
static struct entry *pop(struct queue *queue)
{
    struct entry *entry = STAILQ_FIRST(queue);

    if (entry)
        STAILQ_REMOVE_HEAD(queue, link);
    return entry;
}

static void finish_entry(struct sender *sender, struct entry *entry, enum push_outcome outcome,
                         const char *reason)
{
    count_outcome(sender, outcome, reason);
    sender->figures.queued--;
    sender->queued_bytes -= entry->bytes;
    push_batch_free(&entry->batch);
    free(entry);
}

// Those that have failed go first. Returns false if none is waiting.
static bool drop_one(struct sender *sender, const char *reason)
{
    struct entry *entry = pop(STAILQ_EMPTY(&sender->failed) ? &sender->untried : &sender->failed);

    if (entry)
        finish_entry(sender, entry, OUTCOME_DROPPED, reason);
    return entry;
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

static int outcome_of_answer(long status, const char *answer)
{
    if (status / 100 == 2)
        return OUTCOME_SENT;
    // A gateway or a distributor gave up on a server that may have gone on.
    if (status == 504 || status == 499)
        return OUTCOME_UNCONFIRMED;
    // Unlike the rate limit, this one may have let in some of the profile's tags.
    if (status == HTTP_TOO_MANY && strstr(answer, "series limit"))
        return OUTCOME_REFUSED;
    return status == 408 || status == HTTP_TOO_MANY || status >= 500 ? TO_BE_RETRIED
                                                                     : OUTCOME_REFUSED;
}

// Returns an outcome, or TO_BE_RETRIED. The status is 0 if there was no answer.
static int attempt(struct sender *sender, struct push_batch *batch, long *status,
                   struct error *error)
{
    struct memory_stream body;
    curl_off_t sent = 0;

    request_pack(&body, batch);
    curl_easy_setopt(sender->curl, CURLOPT_POSTFIELDSIZE, (long)body.size);
    curl_easy_setopt(sender->curl, CURLOPT_POSTFIELDS, body.bytes);
    sender->answer[0] = '\0';
    CURLcode code = curl_easy_perform(sender->curl);
    curl_easy_getinfo(sender->curl, CURLINFO_RESPONSE_CODE, status);
    curl_easy_getinfo(sender->curl, CURLINFO_SIZE_UPLOAD_T, &sent);
    free(body.bytes);

    if (*status >= 200) {
        error_set(error, 0, "the server answered %ld: %.*s", *status,
                  (int)strcspn(sender->answer, "\r\n"), sender->answer);
        return outcome_of_answer(*status, sender->answer);
    }
    error_set(error, 0, "%s", sender->failure[0] ? sender->failure : curl_easy_strerror(code));
    return (size_t)sent < body.size ? TO_BE_RETRIED : OUTCOME_UNCONFIRMED;
}

// The functions from here to work() need the mutex.
static size_t most_bytes(const struct sender *sender)
{
    return units_now() < sender->size_limit_expiry ? sender->size_limit : FOLD_MOST_BYTES;
}

static void lower_size_limit(struct sender *sender, size_t too_large)
{
    size_t limit = too_large / 2;

    if (limit < LEAST_SIZE_LIMIT || limit >= most_bytes(sender))
        return;
    sender->size_limit = limit;
    sender->size_limit_expiry = units_now() + SIZE_LIMIT_LIFETIME;
    error_print("push: the server does not take a profile of %s, so for an hour they are folded "
                "to %s; to keep every stack, raise its limits",
                units_bytes((double)too_large).text, units_bytes((double)limit).text);
}

// From half of `pause` to all of it, so that a fleet does not come back at once.
static void back_off(struct sender *sender, uint64_t pause)
{
    sender->pause = pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE;
    sender->next_retry =
        units_now() + sender->pause / 2 + hash_pair(units_now(), 0) % (sender->pause / 2);
}

// A new profile that gets through shows that the server is back, and ends a long pause.
static void set_pace(struct sender *sender, bool was_retry, int outcome)
{
    if (was_retry && outcome == TO_BE_RETRIED) {
        back_off(sender, 2 * sender->pause);
    } else if (was_retry) {
        sender->pause = FIRST_PAUSE;
    } else if (STAILQ_EMPTY(&sender->failed) ||
               (outcome == OUTCOME_SENT && sender->pause > FIRST_PAUSE)) {
        back_off(sender, FIRST_PAUSE);
    }
}

static void keep_for_retry(struct sender *sender, struct entry *entry, const char *reason)
{
    if (units_now() >= sender->next_retry_log) {
        sender->next_retry_log = units_now() + LOG_PERIOD;
        sender->has_logged_retry = true;
        error_print("push: will try again: %s", reason);
    }
    sender->figures.retries++;
    STAILQ_INSERT_TAIL(&sender->failed, entry, link);
}

// Sends the first in the queue, and releases the mutex meanwhile.
static void deliver(struct sender *sender, struct queue *queue)
{
    struct entry *entry = pop(queue);
    bool was_retry = queue == &sender->failed;
    bool is_last = sender->deadline || units_now() - entry->batch.time > LONGEST_WAIT;
    struct error error;
    long status = 0;

    pthread_mutex_unlock(&sender->mutex);
    int outcome = attempt(sender, &entry->batch, &status, &error);
    pthread_mutex_lock(&sender->mutex);

    if (status == HTTP_TOO_LARGE ||
        (status == HTTP_TOO_MANY && ++entry->throttlings == THROTTLINGS_OF_TOO_LARGE))
        lower_size_limit(sender, entry->batch.unpacked_size);
    if (outcome == OUTCOME_SENT && was_retry && STAILQ_EMPTY(queue) && sender->has_logged_retry) {
        sender->has_logged_retry = false;
        error_print("push: the server takes profiles again");
    }
    set_pace(sender, was_retry, outcome);

    if (outcome == TO_BE_RETRIED && !is_last)
        keep_for_retry(sender, entry, error.text);
    else
        finish_entry(sender, entry, outcome == TO_BE_RETRIED ? OUTCOME_DROPPED : outcome,
                     error.text);
}

static void *work(void *argument)
{
    struct sender *sender = argument;

    pthread_mutex_lock(&sender->mutex);
    while (!sender->deadline || sender->figures.queued > 0) {
        struct timespec due = {(time_t)(sender->next_retry / SECOND),
                               (long)(sender->next_retry % SECOND)};

        if (sender->figures.queued == 0)
            pthread_cond_wait(&sender->has_work, &sender->mutex);
        else if (sender->deadline && units_now() > sender->deadline)
            drop_one(sender, "the daemon is stopping");
        else if (!STAILQ_EMPTY(&sender->untried))
            deliver(sender, &sender->untried);
        else if (sender->deadline || units_now() >= sender->next_retry)
            deliver(sender, &sender->failed);
        else
            pthread_cond_clockwait(&sender->has_work, &sender->mutex, CLOCK_MONOTONIC, &due);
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

    char *url = request_url(destination->url);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    free(url);

    add_header(sender, "Content-Type: ", REQUEST_TYPE);
    add_header(sender, "Connect-Protocol-Version: ", "1");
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

    STAILQ_INIT(&sender->untried);
    STAILQ_INIT(&sender->failed);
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
    struct entry *entry = memory_zeroed(1, sizeof *entry);

    *entry = (struct entry){batch, batch.size};
    pthread_mutex_lock(&sender->mutex);
    while (sender->figures.queued >= QUEUE_LENGTH ||
           sender->queued_bytes + batch.size > QUEUE_BYTES)
        if (!drop_one(sender, "the queue is full"))
            break;
    STAILQ_INSERT_TAIL(&sender->untried, entry, link);
    sender->queued_bytes += batch.size;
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

size_t sender_most_bytes(struct sender *sender)
{
    pthread_mutex_lock(&sender->mutex);
    size_t most = most_bytes(sender);
    pthread_mutex_unlock(&sender->mutex);
    return most;
}
