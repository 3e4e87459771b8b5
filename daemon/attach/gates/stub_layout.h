// What stub.S and the C that installs it agree on. stub.c checks each number against its struct.
#pragma once

// struct stub_state
#define STATE_ARMED 8
#define STATE_BUSY 12
#define STATE_GRANTED 16
#define STATE_HAS_FORK_HANDLERS 20
#define DISARMED_BY_SANDBOX 2
#define BUSY_IN_STUB 1
#define BUSY_IN_FORK 2 // for each thread that is

// struct stub_config
#define CONFIG_DLOPEN 8
#define CONFIG_DLERROR 16
#define CONFIG_FIND_ERRNO 24
#define CONFIG_TRY_LOCK 32
#define CONFIG_UNLOCK 40
#define CONFIG_ERRNO_TO_DLERROR 48
#define CONFIG_LOCKS 56
#define CONFIG_LOCKS_END 64
#define CONFIG_ENTRY 72
#define CONFIG_CAUGHT_SIGNALS 80
#define CONFIG_IS_LOADED 88
#define CONFIG_HAS_XSAVE 89
#define CONFIG_ADD_FORK_HANDLERS 96
#define CONFIG_UNSAFE 104
#define UNSAFE_RANGES 5
#define CONFIG_SOCKET (CONFIG_UNSAFE + UNSAFE_RANGES * 16)

// pthread_mutex_t, whose count is followed by its owner's thread id
#define MUTEX_SIZE 40
#define MUTEX_COUNT 4

// struct attach_request, which starts with the shim's path
#define REQUEST_SIZE 8640
#define REQUEST_PATH_SIZE 32
#define REQUEST_FILES 8
