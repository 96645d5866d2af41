/* The smallest useful Lua interpreter: lua SCRIPT [ARGS...] */
#include <stdio.h>

#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s SCRIPT [ARGS...]\n", argv[0]);
        return 2;
    }
    lua_State *lua = luaL_newstate();
    if (!lua) {
        fprintf(stderr, "%s: out of memory\n", argv[0]);
        return 1;
    }
    luaL_openlibs(lua);

    int status = luaL_loadfile(lua, argv[1]);
    if (status == LUA_OK) {
        luaL_checkstack(lua, argc, "too many arguments");
        for (int i = 2; i < argc; i++)
            lua_pushstring(lua, argv[i]);
        status = lua_pcall(lua, argc - 2, 0, 0);
    }
    if (status != LUA_OK)
        fprintf(stderr, "%s: %s\n", argv[0], luaL_tolstring(lua, -1, NULL));
    lua_close(lua);
    return status != LUA_OK;
}
