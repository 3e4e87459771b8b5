// Another process's address space: its mappings, which of its pages are resident, and their bytes.
//
// Nothing here faults a page in, unshares one, writes to the process or holds it up for more than a
// few milliseconds, unless the reader is preempted in a system call and must wait for a processor:
// do not lower its priority. The process runs on, so what is read may be torn, and none of it is
// trusted.
#pragma once

#include "daemon/base/error.h"
#include "daemon/process/maps.h"

struct range {
    uint64_t start, end;
};

typedef ARRAY(struct range) range_list;

// Reads the mappings and the residency, once. It fails if those cannot be had. With no right to the
// process's bytes it succeeds, and space_is_readable() is false.
struct space;
int space_open(struct space **space, pid_t pid, struct error *error);
void space_close(struct space *space);

// The same for a search for pointers in a process that is stopped, which does fault pages in. Those
// that count as resident are the ones that the process may have written, even if they are swapped
// out, and the headers of modules.
int space_open_written(struct space **space, pid_t pid, struct error *error);

// An address space that no process has, for tests and fuzzers. The bytes at an address are those at
// that offset of a sparse file, such as a memfd written with pwrite(), and the file's holes are not
// resident. It takes over the file and the mappings, which are in order and on page boundaries.
struct space *space_open_image(int file, mapping_list mappings);

const mapping_list *space_mappings(const struct space *space);
bool space_is_readable(const struct space *space);

// False once the process has ended or called exec, and what was read may then be incomplete.
bool space_is_current(const struct space *space);

// The bytes of a range that lie in pages which count in the RSS. The range need not be aligned, and
// the time does not grow with its size.
uint64_t space_resident(const struct space *space, uint64_t start, uint64_t end);

// Resident bytes that lie in no range. Before Linux 6.7, the search of reservations that are far
// larger than the RSS is cut short. Otherwise it is 0.
uint64_t space_missed(const struct space *space);

// Of a range's resident bytes, those in pages that another process maps too.
uint64_t space_shared(const struct space *space, uint64_t start, uint64_t end);

// The first resident byte at or after `start`, or `end` if none comes before that.
uint64_t space_next_resident(const struct space *space, uint64_t start, uint64_t end);

// Likewise the first that is not resident.
uint64_t space_next_absent(const struct space *space, uint64_t start, uint64_t end);

// Pages that are not resident, or cannot be read, give zeros. Returns whether there were none.
bool space_read(struct space *space, uint64_t address, void *bytes, size_t size);
