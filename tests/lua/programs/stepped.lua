-- Each function has a line to itself, and is called from few places, so that a wrong stack is easy to tell.
require "cprof"
local helper, stepper = require "helper", require "stepper"
local function leaf(x) return x + 1 end
local function other() return leaf end
local function varargs(...) return select("#", ...), ... end
local function tail(...) return varargs(1, ...) end
local function calls() leaf(1); other(); local a = { tail(other, 2) }; leaf(#a); math.abs(-1); varargs(leaf) end
local function deep(n) if n > 0 then return deep(n - 1) + 1 end return 0 end
local function grows() deep(40) end
local function finalizer() leaf(2) end
local function collects() setmetatable({}, { __gc = finalizer }); collectgarbage() end
local function fails() error({}) end
local function handler(problem) return problem end
local function closer() leaf(3) end
local function closes() local _ <close> = setmetatable({}, { __close = closer }); fails() end
local function errors() pcall(closes); xpcall(fails, handler) end
local function compare(a, b) return a < b end
local function index() return 1 end
local function callbacks() table.sort({ 2, 1 }, compare); return setmetatable({}, { __index = index }).x end
local function yields() coroutine.yield(1) end
local function inner() pcall(yields); deep(25); fails() end
local function outer() local co = coroutine.create(inner); coroutine.resume(co); yields(); coroutine.resume(co) end
local function scheduled() yields() end
local function switches() local resume = coroutine.wrap(outer); resume(); resume(); helper.resume(scheduled) end
local function all() calls(); grows(); collects(); errors(); callbacks(); switches() end
-- A small heap, since every instruction of a collection is a step.
local unused = { "io", "os", "debug", "utf8", "string", "package", "cprof" }
local loaded = package.loaded
for _, name in ipairs(unused) do loaded[name], _G[name] = nil, nil end
collectgarbage(...)
collectgarbage()
stepper(all)
