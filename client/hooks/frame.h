// What calls.S and careful.c agree on. careful.c checks each number against its struct.
#pragma once

#define STACK_ARGUMENTS 32
#define CALL_REGISTERS (STACK_ARGUMENTS * 8) // in struct hooked_call
#define CALL_SIZE (CALL_REGISTERS + 18 * 8)
#define THREAD_FORWARDING 128 // in struct thread
