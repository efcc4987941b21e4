# The Lua module. It is left out where Lua 5.4's headers are missing, and never links a Lua of its own.
#
#   make rock    for luarocks, which sets PREFIX and the ROCK_ variables

ifndef LUA_CFLAGS
LUA_CFLAGS := $(shell for name in lua5.4 lua-5.4 lua54 lua; do pkg-config --cflags $$name 2>/dev/null && break; done)
endif
LUA_OPTIONS := -Ibindings/lua $(patsubst -I%,-isystem %,$(LUA_CFLAGS))
LUA_HEADER_VERSION := $(shell echo LUA_VERSION_NUM | $(CC) $(LUA_OPTIONS) -include lua.h -E -P - 2>/dev/null | tail -1)

LUA_LIBRARY := $(BUILD)/lib/libcprof-lua.so.0
LUA_LOADER := $(BUILD)/obj/bindings/lua/loader.o
LUA_OBJECTS := $(filter-out $(LUA_LOADER),$(call objects,$(wildcard bindings/lua/*.c bindings/lua/walker/*.c)))

ifeq ($(LUA_HEADER_VERSION),504)
PRODUCTS += $(LUA_LIBRARY) $(addprefix $(BUILD)/,lib/libcprof-lua.so lib/lua/5.4/cprof.so lib/cprof/init.lua \
    lib/pkgconfig/cprof-lua.pc share/cprof/lua/cprof.lua)
endif

# A Lua built as C++ throws its errors through these functions.
$(BUILD)/obj/bindings/lua/%.o: C_OPTIONS += $(LUA_OPTIONS) -fexceptions
TIDY_OPTIONS += $(LUA_OPTIONS)

# The probe's unwinder is linked in and hidden, so that the process gains no _Unwind_* symbol.
$(LUA_LIBRARY): $(LUA_OBJECTS) bindings/lua/exports.map | $(LIBRARY)
	$(LINK_SHARED) -static-libgcc -Wl,-soname,$(@F),--version-script=bindings/lua/exports.map,-rpath,'$$ORIGIN' \
	    -o $@ $(LUA_OBJECTS) $(LIBRARY) -pthread -ldl

$(BUILD)/lib/libcprof-lua.so: $(LUA_LIBRARY)
	echo 'INPUT($(<F))' > $@

$(BUILD)/lib/lua/5.4/cprof.so: $(LUA_LOADER)
	@mkdir -p $(@D)
	$(LINK_SHARED) -Wl,-rpath,'$$ORIGIN/../..' -o $@ $< -ldl

$(BUILD)/lib/cprof/init.lua: lua/init.lua
	install -D -m 644 $< $@

$(BUILD)/share/cprof/lua/cprof.lua: lua/annotations/cprof.lua
	install -D -m 644 $< $@

$(BUILD)/lib/pkgconfig/cprof-lua.pc: bindings/lua/cprof-lua.pc.in
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@

# luarocks moves a rock's module and command into its tree, so those two are told where the rest stays.
# Without `set -e` the command would parse as Lua, and luarocks would run it as that.
.PHONY: rock lint-luacheck test-busted
rock: install $(LUA_LOADER)
	mkdir -p "$(ROCK_LIBDIR)" "$(ROCK_BINDIR)"
	$(LINK_SHARED) -Wl,-rpath,"$(PREFIX)/lib" -o "$(ROCK_LIBDIR)/cprof.so" $(LUA_LOADER) -ldl
	printf '#!/bin/sh\nset -e\nexec "%s" "$$@"\n' "$(PREFIX)/bin/cprof" > "$(ROCK_BINDIR)/cprof"
	chmod 755 "$(ROCK_BINDIR)/cprof"

LINTS += lint-luacheck
lint-luacheck:
	luacheck -q lua tests bench examples *.rockspec

SUITES += test-busted
test-busted: all
	LUA_CPATH_5_4="$(abspath $(BUILD))/lib/lua/5.4/?.so;;" lua5.4 "$$(command -v busted)" tests/lua
