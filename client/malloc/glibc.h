// Points glibc's own entries for the malloc family at the shim's. Under `heaptap record` it does
// the same for the functions that start programs.
#pragma once

// Call it once, after the core has started.
void glibc_redirect(void);
