-- The Lua program that the manual's examples speak of.
local cprof = require "cprof"

local function encode()
  local stop = os.clock() + 0.05
  while os.clock() < stop do string.rep("x", 100) end
end

local function work()
  local _ <close> = cprof.span("frame")
  local _ <close> = cprof.span("parse", { user = "ann" })
  encode()
end

work()
return work
