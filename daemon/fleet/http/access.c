#include "daemon/fleet/http/access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/fleet/http/peer.h"

static bool is_port(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

// Returns the part before the port, which the caller frees. `port` is NULL if there is none.
static char *split_port(const char *text, const char **port)
{
    const char *colon = strrchr(text, ':');

    *port = colon && !strchr(colon, ']') ? colon + 1 : NULL;
    return memory_format("%.*s", (int)(*port ? (size_t)(colon - text) : strlen(text)), text);
}

static bool parse_host(struct http_address *address, const char *host, uint16_t port)
{
    size_t length = strlen(host);

    *address = (struct http_address){0};
    if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
        char *inner = memory_format("%.*s", (int)length - 2, host + 1);
        address->v6 = (struct sockaddr_in6){AF_INET6, htons(port)};
        if (inet_pton(AF_INET6, inner, &address->v6.sin6_addr) == 1)
            address->size = sizeof address->v6;
        free(inner);
    } else {
        address->v4 = (struct sockaddr_in){AF_INET, htons(port)};
        if (inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1",
                      &address->v4.sin_addr) == 1)
            address->size = sizeof address->v4;
    }
    return address->size;
}

int option_address(void *field, const char *value, struct error *error)
{
    const char *port = value;
    char *host = is_port(value) ? memory_copy_text("localhost") : split_port(value, &port);
    bool is_valid =
        port && is_port(port) && parse_host(field, host, (uint16_t)strtoul(port, NULL, 10));

    free(host);
    if (!is_valid)
        return error_set(error, EINVAL,
                         "'%s' is neither a port, for loopback, nor a numeric address with one, "
                         "such as 0.0.0.0:6060 or [::]:6060",
                         value);
    return 0;
}

char *access_describe(const struct http_address *address)
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET6)
        return memory_format("[%s]:%u",
                             inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                             ntohs(address->v6.sin6_port));
    return memory_format("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                         ntohs(address->v4.sin_port));
}

static bool is_loopback(const struct http_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

int access_check_options(const struct http_options *options, struct error *error)
{
    if (!options->address.size && (options->token.text[0] || options->hosts.count))
        return error_set(error, EINVAL, "--http-token-file and --http-host need --http");
    if (!options->address.size || options->token.text[0])
        return 0;
    if (!is_loopback(&options->address))
        return error_set(error, EINVAL, "--http beyond loopback needs --http-token-file");
    if (geteuid() == 0)
        return error_set(
            error, EINVAL,
            "--http needs --http-token-file in root's daemon, which holds every user's profiles");
    return 0;
}

bool access_knows_host(const struct http_options *options, const char *header)
{
    char own[HOST_NAME_MAX + 1] = "";
    struct http_address literal;
    const char *port;
    char *host = split_port(header, &port);

    gethostname(own, HOST_NAME_MAX);
    bool is_known = parse_host(&literal, host, 0) || strcasecmp(host, own) == 0;
    array_for_each (name, &options->hosts)
        is_known |= strcasecmp(host, *name) == 0;
    free(host);
    return is_known && (!port || is_port(port));
}

int access_check_peer(const struct http_options *options, int connection, struct error *error)
{
    static const char way_out[] = "to let others in, give heaptapd --http-token-file";
    uid_t user;

    if (options->token.text[0])
        return 0;

    int result = peer_find_user(connection, &user);
    if (result < 0)
        return error_set(error, -result,
                         "with no token this daemon answers only user %u and root, and it cannot "
                         "tell who you are (sock_diag: %m); %s",
                         geteuid(), way_out);
    if (user != geteuid() && user != 0)
        return error_set(error, EACCES,
                         "with no token this daemon answers only user %u and root, and you are "
                         "user %u; %s",
                         geteuid(), user, way_out);
    return 0;
}

// It stops at the first character that is not a digit of base 64. The caller frees the result.
static char *decode_base64(const char *text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *decoded = memory_zeroed(strlen(text) + 1, 1);
    char *next = decoded;
    unsigned bits = 0;
    unsigned count = 0;

    for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
        bits = bits << 6 | (unsigned)(digit - digits);
        count += 6;
        if (count >= CHAR_BIT) {
            count -= CHAR_BIT;
            *next++ = (char)(bits >> count);
        }
    }
    return decoded;
}

// What follows the scheme, or NULL if the header has another.
static const char *after_scheme(const char *header, const char *scheme)
{
    return header && strncasecmp(header, scheme, strlen(scheme)) == 0 ? header + strlen(scheme)
                                                                      : NULL;
}

bool access_is_authorized(const struct http_options *options, const char *header)
{
    const char *bearer = after_scheme(header, "Bearer ");
    const char *basic = after_scheme(header, "Basic ");

    if (!options->token.text[0])
        return true;
    if (!basic)
        return bearer && secret_matches(&options->token, bearer);

    char *pair = decode_base64(basic);
    const char *colon = strchr(pair, ':');
    bool is_right = colon && secret_matches(&options->token, colon + 1);
    free(pair);
    return is_right;
}
