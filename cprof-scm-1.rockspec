rockspec_format = "3.0"
package = "cprof"
version = "scm-1"
-- For `luarocks make`, in a checkout.
source = { url = "file://." }
description = {
  summary = "A sampling profiler and marker tracer that shows Lua and native frames in one stack",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
build = {
  type = "make",
  install_target = "rock",
  variables = { BUILD = "build/rock", LUA_CFLAGS = "-I$(LUA_INCDIR)" },
  install_variables = { ROCK_PREFIX = "$(PREFIX)", ROCK_LIBDIR = "$(LIBDIR)", ROCK_BINDIR = "$(BINDIR)" },
}
