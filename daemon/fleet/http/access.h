// Where HTTP listens, and whom it answers.
#pragma once

#include <netinet/in.h>

#include "daemon/fleet/shared/secret.h"

struct http_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size; // 0 if HTTP is off
};

struct http_options {
    struct http_address address;
    struct secret token;
    text_list hosts; // names of this machine, besides its own and localhost
};

option_parser option_address; // struct http_address, from PORT, ADDR:PORT or [ADDR]:PORT

// "127.0.0.1:6060". The caller frees it.
char *access_describe(const struct http_address *address);

// Fails if the options would let in people who should be kept out.
int access_check_options(const struct http_options *options, struct error *error);

// Whether a Host header means this machine. A web page can point a name of its own at us, and its
// scripts could then read our answers.
bool access_knows_host(const struct http_options *options, const char *header);

// With no token, fails unless the peer of the TCP connection is our own user or root.
int access_check_peer(const struct http_options *options, int connection, struct error *error);

// Takes the token as a bearer's, or as the password of any user, which is all that pprof and
// browsers can send. `header` is Authorization, and may be NULL.
bool access_is_authorized(const struct http_options *options, const char *header);
