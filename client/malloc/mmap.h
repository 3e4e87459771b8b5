// The shim exports the functions that map memory. An attached shim comes too late for that.
#pragma once

// Points the program's references to them at the shim's. The loader's locks must be held.
void mmap_redirect(void);

// The allocator's mappings between these two calls are reported by the second, if a session has
// begun by then.
void mmap_note_early_calls(void);
void mmap_report_early_calls(void);
