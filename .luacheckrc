std = "lua54"
max_line_length = 120
files["tests/lua"] = { std = "+busted" }
-- Declarations only: nothing in them is used.
files["lua/annotations"] = { ignore = { "21", "24" } }
