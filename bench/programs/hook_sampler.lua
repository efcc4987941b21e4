-- The baseline: runs a script under a debug.sethook sampler that takes about 1,000 stacks a second.
local counts, due = {}, 0

local function sample()
  local now = os.clock()
  if now < due then return end
  due = now + 0.001
  local stack = {}
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then break end
    stack[#stack + 1] = frame.short_src .. ":" .. frame.currentline
  end
  local key = table.concat(stack, ";")
  counts[key] = (counts[key] or 0) + 1
end

local wrap = coroutine.wrap
coroutine.wrap = function(body) -- luacheck: ignore 122
  return wrap(function(...) debug.sethook(sample, "", 10000); return body(...) end)
end
debug.sethook(sample, "", 10000)
dofile(arg[1])
