// How the daemon finds processes that it could profile, with no thread or signal in them.
//
// Each client makes a file in the runtime folder, locks it with flock(), maps it and closes it. The
// lock lasts as long as the mapping, so it tells who is alive. The file holds a `struct presence`.
//
//     HEAPTAP_SOCKET   socket                          runtime folder
//     PATH             PATH                            PATH.d
//     unset, a user    /dev/shm/heaptap-UID/socket     /dev/shm/heaptap-UID
//     unset, root      /run/heaptap/socket             /dev/shm/heaptap-0
//
// /dev/shm is used because services with a private /tmp still share it. Anyone can take a name
// there first, and the user's folder is then a spare one, heaptap-UID.RANDOM. A daemon that wants
// to hear from every new process says so with an empty file, SOCKET.standing.
#pragma once

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/record.h"

#define SOCKET_VARIABLE "HEAPTAP_SOCKET"
#define RECORD_VARIABLE "HEAPTAP_RECORD" // the private socket of `heaptap record`
#define SYSTEM_FOLDER "/run/heaptap"
#define SYSTEM_SOCKET SYSTEM_FOLDER "/socket"
#define SHARED_MEMORY_FOLDER "/dev/shm"
#define USER_FOLDER_PREFIX SHARED_MEMORY_FOLDER "/heaptap-"
#define STANDING_SUFFIX ".standing"
#define PRESENCE_PREFIX "process-"

enum { PRESENCE_MAGIC = 0x52505448 /* "HTPR" */, SOCKET_PATH_SIZE = 108 };

// Which daemon a client is asked to connect to.
enum inviter { INVITER_OWN, INVITER_SYSTEM };

struct presence {
    uint32_t magic;
    uint32_t version; // STREAM_VERSION

    // Every report call compares `epoch` with its thread's copy, and looks around if they differ.
    // The daemon raises `daemon_changes`, which is also a futex, after it changes anything else.
    union {
        _Atomic uint64_t epoch;
        struct {
            _Atomic uint32_t daemon_changes;
            _Atomic uint32_t client_changes; // never 0
        };
    };

    // Written by the daemon.
    struct presence_invitation {
        _Atomic uint32_t number; // differs for each invitation; 0 withdraws it
        uint32_t inviter;
    } invitation;
    struct session_id session_id; // a client that came uninvited copies it from its config

    // Written by the client.
    uint64_t pid_namespace; // the inode of /proc/self/ns/pid, or 0; the file's name has the pid
    uint32_t join_error;    // an errno from its last try to reach a daemon, or 0, or as below
    uint32_t heap_count;
    char heap_names[4024]; // each with its NUL, as many as fit
};

// Plus an `enum obstacle`, the `join_error` of a process that can never join.
enum { JOIN_OBSTACLE = 1 << 16 };

static_assert(sizeof(struct presence) == 4096, "wire size");

struct runtime_paths {
    char socket[SOCKET_PATH_SIZE];
    char folder[SOCKET_PATH_SIZE + 4];
    bool is_default;
};

// `socket` is NULL or empty for the defaults. False if it is too long. Allocates nothing.
bool runtime_paths_find(struct runtime_paths *paths, const char *socket, uid_t user);

// Makes the runtime folder if need be, and returns a descriptor of it or a negative errno. A
// default folder must belong to `user`, and `paths` changes if another process has just made a
// spare one. It keeps errno, and is no cancellation point.
int runtime_folder_open(struct runtime_paths *paths, uid_t user);

// Removes the presence file `name` if its process is gone, and says whether it was. Likewise.
bool presence_sweep_file(int folder, const char *name);
