-- For lua_host.c. A coroutine makes descriptions, and the main one keeps them.
local function describe(number)
  return string.rep("x", 1000) .. number
end

local next_description = coroutine.wrap(function()
  for number = 1000, 1999 do
    coroutine.yield(describe(number))
  end
end)

local function stock(shelf)
  for slot = 1, 1000 do
    shelf[slot] = next_description()
  end
end

Shelf = {}
stock(Shelf)
collectgarbage()
