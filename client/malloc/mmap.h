// The shim exports the functions that map memory. An attached shim comes too late for that.
#pragma once

// Points the program's references to them at the shim's. The loader's locks must be held.
void mmap_redirect(void);
