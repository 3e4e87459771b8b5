// Under `heaptap record`, points some of glibc's own functions at the shim's. A process that is not
// being recorded is left as it is.
#pragma once

// Call it once, after the core has started.
void glibc_redirect(void);
