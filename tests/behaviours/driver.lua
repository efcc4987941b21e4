-- Carries out the steps of test_behaviours.py in Lua, and prints a line for each.
local cprof = require "cprof"

local session, other
local spans, pages, callbacks = {}, {}, {}
local Query = cprof.marker_type("query", { sql = "string", rows = "integer", label = "{sql}" })
local flows = { new = cprof.flow(), global = cprof.flow(7), scoped = cprof.flow_scoped(7) }
flows.object = cprof.flow_of(flows)

local function value_of(key, text)
  if key:find "flow$" then return flows[text] end
  if text == "true" or text == "false" then return text == "true" end
  return tonumber(text) or text
end

local function on_stop(stopped) callbacks[#callbacks + 1] = pcall(stopped.flush, stopped) and "blocked" or "refused" end

local steps = {}
function steps.new(options) options.on_stop = on_stop; session, other = cprof.session(options), session end
function steps.config(_, path) session = cprof.from_config(io.open(path, "rb"):read "a", { on_stop = on_stop }) end
function steps.swap() session, other = other, session end
function steps.state() return session.state end
function steps.flush() return session:flush() end
function steps.wait_for_sample() return session:wait_for_sample() end
function steps.flush_async() return session:flush_async():result() end
function steps.start_async() session:start_async():result() end
function steps.stop_async() session:stop_async():result() end
function steps.save_async(_, path) session:save_async(path):result() end
function steps.profile(_, path) session:profile():save(path) end
function steps.profile_async(_, path) session:profile_async():result():save(path) end
function steps.trim() session:destroy_chunks(session:next_chunk_update(5).newest_done) end
function steps.mark(options, name) cprof.mark(name, options) end
function steps.flood() for number = 0, 19999 do cprof.mark("flood", { number = number }) end end
function steps.query(options) Query:mark(options) end
function steps.begin(options, name) spans[name] = cprof.span(name, options) end
steps["end"] = function(_, name) local _ <close> = spans[name] end
function steps.fail(_, name) pcall(function() local _ <close> = spans[name]; error "boom" end) end
function steps.page(_, name) table.insert(pages, cprof.page(name)) end
function steps.end_page() table.remove(pages):finish() end
function steps.clear_pages() cprof.clear_pages() end
function steps.counter(_, name, value) cprof.counter(name, tonumber(value)) end

function steps.read(_, path)
  local file <close> = io.open(path, "ab")
  for piece in session:read() do file:write(piece) end
end

function steps.callbacks(_, count)
  local deadline = os.time() + 5
  while #callbacks < tonumber(count) and os.time() < deadline do cprof.poll() end
  return table.concat(callbacks, " ")
end

function steps.spin()
  local start = cprof.thread_cpu_time_ns()
  repeat for _ = 1, 10000 do math.abs(1) end until cprof.thread_cpu_time_ns() - start >= 30e6
end

for line in io.lines() do
  local words, options = {}, {}
  for word in line:gmatch "%S+" do
    local key, text = word:match "(.*)=(.*)"
    if key then options[key] = value_of(key, text) else words[#words + 1] = word end
  end
  local step = steps[words[1]] or function() session[words[1]](session, options) end
  local done, result = pcall(step, options, table.unpack(words, 2))
  assert(done or result:find "cprof: ", result)
  print(not done and "error" or result == nil and "ok" or result)
end
