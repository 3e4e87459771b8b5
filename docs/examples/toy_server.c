// A pretend web shop with two allocators of its own, and a leak in one of them.
//
//   toy_server            serves 20,000 made-up requests and exits
//   toy_server --forever  serves about 1,000 a second until it is stopped
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arena.h"
#include "pool.h"

enum {
    REQUESTS = 20000,
    USERS = 1000,
    CACHED_PAGES = 200,
    CART_ITEMS = 4,
    RECORD_SIZE = 512,
};

struct request {
    unsigned number;
    unsigned user;
    char *body;
};

static struct arena scratch; // what one request needs
static struct pool records;  // what outlives a request
static void *sessions[USERS];
static char *page_cache[CACHED_PAGES];
static unsigned declined_payments;

// ---- Parsing and rendering: short-lived blocks from the arena ----

static char *new_text(size_t length)
{
    return memset(arena_alloc(&scratch, length), ' ', length);
}

static void parse_headers(const struct request *request)
{
    for (unsigned i = 0; i < 4 + request->user % 4; i++)
        new_text(40 + 20 * i);
}

static struct request *parse_request(unsigned number)
{
    struct request *request = arena_alloc(&scratch, sizeof *request);

    *request = (struct request){.number = number, .user = number / 10 * 7 % USERS};
    parse_headers(request);
    request->body = new_text(600);
    return request;
}

static void render_row(void)
{
    new_text(240);
}

static void render_table(unsigned rows)
{
    new_text(300);
    for (unsigned i = 0; i < rows; i++)
        render_row();
}

static void render_page(unsigned rows)
{
    new_text(1200);
    render_table(rows);
}

static void query_catalog(unsigned matches)
{
    arena_alloc(&scratch, matches * sizeof(double[16]));
}

// ---- State: sessions and carts from the pool, cached pages from malloc ----

static void open_session(unsigned user)
{
    if (!sessions[user])
        sessions[user] = pool_take(&records);
}

static void cache_page(unsigned product)
{
    char **entry = &page_cache[product % CACHED_PAGES];

    free(*entry);
    *entry = calloc(1, 4000 + product % 7 * 1000);
}

static void reserve_items(void *items[CART_ITEMS])
{
    for (int i = 0; i < CART_ITEMS; i++)
        items[i] = pool_take(&records);
}

static void release_items(void *items[CART_ITEMS])
{
    for (int i = 0; i < CART_ITEMS; i++)
        pool_give_back(&records, items[i]);
}

static bool charge_card(const struct request *request)
{
    new_text(800);
    return request->user % 4 != 0;
}

// ---- Handlers ----

static void handle_login(const struct request *request)
{
    open_session(request->user);
    render_page(1);
}

static void handle_search(const struct request *request)
{
    unsigned matches = 5 + request->user % 20;

    query_catalog(matches);
    render_page(matches);
}

static void handle_product(const struct request *request)
{
    query_catalog(1);
    render_page(6);
    cache_page(request->number / 3);
}

static void handle_checkout(const struct request *request)
{
    void *items[CART_ITEMS];

    reserve_items(items);
    if (!charge_card(request)) {
        declined_payments++;
        return; // The leak: a declined payment never releases its items.
    }
    render_page(CART_ITEMS);
    release_items(items);
}

// Each visit is ten requests: a login, three searches, five products and a checkout.
static void route_request(const struct request *request)
{
    unsigned step = request->number % 10;

    if (step == 0)
        handle_login(request);
    else if (step <= 3)
        handle_search(request);
    else if (step <= 8)
        handle_product(request);
    else
        handle_checkout(request);
}

static void serve(bool forever)
{
    for (unsigned number = 0; forever || number < REQUESTS; number++) {
        route_request(parse_request(number));
        arena_reset(&scratch);
        if (forever)
            usleep(1000);
    }
}

static void shut_down(void)
{
    for (int user = 0; user < USERS; user++)
        if (sessions[user])
            pool_give_back(&records, sessions[user]);
    for (int page = 0; page < CACHED_PAGES; page++)
        free(page_cache[page]);
}

int main(int argc, char **argv)
{
    bool forever = argc == 2 && strcmp(argv[1], "--forever") == 0;
    if (argc > 1 && !forever) {
        fprintf(stderr, "usage: %s [--forever]\n", argv[0]);
        return EXIT_FAILURE;
    }

    arena_init(&scratch, "shop.arena");
    pool_init(&records, "shop.pool", RECORD_SIZE);
    serve(forever);
    shut_down();

    printf("served %d requests; %u payments were declined\n", REQUESTS, declined_payments);
    return EXIT_SUCCESS;
}
