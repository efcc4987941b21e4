-- `cprof run` passes this text as LUA_INIT_5_4. It attaches the state, and leaves no global and no loaded module.
local own = os.getenv("CPROF_LUA_INIT")
pcall(function() package.loadlib(package.searchpath("cprof", package.cpath), "cprof_preload")() end)
if not own then return end
local chunk, problem
if own:sub(1, 1) == "@" then
  chunk, problem = loadfile(own:sub(2))
else
  chunk, problem = load(own, own == os.getenv("LUA_INIT") and "=LUA_INIT" or "=LUA_INIT_5_4")
end
if not chunk then error(problem, 0) end
return chunk()
