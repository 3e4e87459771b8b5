// Runs a Lua 5.4 script, with Lua's memory as the heap "lua" and Lua's functions as its stacks.
//
// The allocator must never call Lua: it may be moving the very stack that it would read, and it is
// not told which coroutine is running. So a hook, which may call Lua and is told, keeps a copy.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <heaptap/heaptap.h>
#include <lauxlib.h>
#include <lualib.h>

enum { MOST_FRAMES = 200 };

// One for each state that lua_newstate() makes. Its coroutines share it.
struct profile {
    uint32_t heap;
    const lua_State *running;          // only ever compared, since it may have been collected
    int depth;                         // of that coroutine
    heaptap_frame frames[MOST_FRAMES]; // the outermost is last
};

static void *allocate(void *data, void *old, size_t old_size, size_t size)
{
    const struct profile *profile = data;
    uint32_t count = (uint32_t)profile->depth;

    // Outside any Lua function, a block gets the native stack.
    while (count > 0 && !profile->frames[MOST_FRAMES - count])
        count--;
    const struct heaptap_details details = {
        .frames = profile->frames + MOST_FRAMES - count,
        .frame_count = count,
        .frames_only = count > 0,
        .caller = __builtin_return_address(0),
    };
    struct heaptap_realloc call;
    void *block = NULL;

    (void)old_size;
    heaptap_begin_realloc(&call, profile->heap, (uintptr_t)old);
    if (size > 0)
        block = realloc(old, size);
    else
        free(old);
    heaptap_end_realloc(&call, (uintptr_t)block, size, &details);
    return block;
}

// A C function has no frame, so what string.rep allocates goes to the line that called it.
static heaptap_frame name_frame(lua_State *lua, int level)
{
    lua_Debug call;

    if (!lua_getstack(lua, level, &call) || !lua_getinfo(lua, "Sl", &call) || *call.what == 'C')
        return 0;
    lua_getinfo(lua, "n", &call);
    const char *nameless = *call.what == 'm' ? "main chunk" : "anonymous";
    const char *file = *call.source == '@' ? call.source + 1 : call.short_src;
    return heaptap_frame_named(call.name ? call.name : nameless, file,
                               call.currentline > 0 ? (uint32_t)call.currentline : 0);
}

// An error leaves functions with no event, so the depth is measured and not counted.
static int measure_depth(lua_State *lua, int guess)
{
    lua_Debug call;

    while (guess > 0 && !lua_getstack(lua, guess - 1, &call))
        guess--;
    while (guess <= MOST_FRAMES && lua_getstack(lua, guess, &call))
        guess++;
    return guess;
}

static void follow(lua_State *lua, lua_Debug *event)
{
    void *data;
    lua_getallocf(lua, &data);
    struct profile *profile = data;

    int depth = measure_depth(lua, profile->running ? profile->depth : MOST_FRAMES);
    int known = lua == profile->running ? profile->depth : 0;
    profile->running = lua;

    // Of a deeper stack, it keeps the two innermost calls.
    if (depth > MOST_FRAMES) {
        profile->running = NULL;
        depth = 2;
        known = 0;
    }

    // Callers stay at their lines, so only the innermost frame has changed.
    for (int i = known < depth ? known : depth - 1; i < depth; i++)
        profile->frames[MOST_FRAMES - 1 - i] = name_frame(lua, depth - 1 - i);
    profile->depth = event->event == LUA_HOOKRET ? depth - 1 : depth;
}

static int run_script(lua_State *lua)
{
    const char *path = lua_touserdata(lua, 1);

    luaL_openlibs(lua);
    if (luaL_loadfile(lua, path) != LUA_OK)
        return lua_error(lua);
    lua_call(lua, 0, 0);
    return 0;
}

int main(int argc, char **argv)
{
    struct profile profile = {.heap = AHeapProfile_registerHeap(AHeapInfo_create("lua"))};
    lua_State *lua = argc == 2 ? lua_newstate(allocate, &profile) : NULL;

    if (!lua) {
        fputs(argc == 2 ? "no memory\n" : "usage: lua_host SCRIPT\n", stderr);
        return 2;
    }

    // The hook slows Lua down, so it is set only in a session. New coroutines inherit it.
    if (heaptap_stack_depth() > 0)
        lua_sethook(lua, follow, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE, 0);

    lua_pushcfunction(lua, run_script);
    lua_pushlightuserdata(lua, argv[1]);
    int status = lua_pcall(lua, 1, 0, 0);
    profile.depth = 0; // after an error, no function has returned
    if (status != LUA_OK)
        fprintf(stderr, "%s\n", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "error");

    heaptap_snapshot("done");
    printf("Lua counts %" PRId64 " bytes\n",
           (int64_t)lua_gc(lua, LUA_GCCOUNT) * 1024 + lua_gc(lua, LUA_GCCOUNTB));
    lua_close(lua);
    return status != LUA_OK;
}
