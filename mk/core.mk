# The library, its plug-ins and the command.

LIBRARY := $(BUILD)/lib/libcprof.so.0
COMMAND := $(BUILD)/bin/cprof

# A file named NAME_plugin.c becomes lib/cprof/NAME.so, which is opened on first use and locally. That keeps
# libunwind's _Unwind_* symbols, and the libraries that libdw needs, out of the program's global scope.
CPU := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
PLUGIN_SOURCES := $(wildcard core/*/*_plugin.c)
CORE_SOURCES := $(filter-out $(PLUGIN_SOURCES),\
    $(wildcard core/*/*.c core/platform/linux/*.c core/*/$(CPU)/*.c))
CLI_SOURCES := $(wildcard cli/*.c)

# Linked in and hidden, so that they never stand in for the program's own versions of them.
CORE_LIBS := -l:libzstd.a -l:libz.a -pthread -ldl -lrt -lm
unwind_LIBS := -lunwind-generic
symbols_LIBS := -ldw -lelf -liberty

PRODUCTS += $(LIBRARY) $(COMMAND) $(BUILD)/lib/libcprof.so $(BUILD)/include/cprof.h $(BUILD)/lib/pkgconfig/cprof.pc \
    $(patsubst %_plugin.c,$(BUILD)/lib/cprof/%.so,$(notdir $(PLUGIN_SOURCES)))

$(LIBRARY): $(call objects,$(CORE_SOURCES)) core/exports.map
	@mkdir -p $(@D)
	$(LINK_SHARED) -Wl,-soname,$(@F),--version-script=core/exports.map,-Bsymbolic-functions -o $@ \
	    $(filter %.o,$^) $(CORE_LIBS)

$(call objects,core/export/html.c): $(wildcard viewer/*)

# A linker script, where a link would be usual, because wheels cannot hold links.
$(BUILD)/lib/libcprof.so: $(LIBRARY)
	echo 'INPUT($(<F))' > $@

define plugin
$(BUILD)/lib/cprof/$(1).so: $(2)
	@mkdir -p $$(@D)
	$$(LINK_SHARED) -Wl,--exclude-libs,ALL -o $$@ $$^ $$($(1)_LIBS)
endef
$(foreach source,$(PLUGIN_SOURCES),$(eval $(call plugin,$(notdir $(source:_plugin.c=)),$(call objects,$(source)))))
$(BUILD)/lib/cprof/preload.so: $(call objects,core/agent/stub/wrappers.c)

# Packages that put the command elsewhere add to its search path.
COMMAND_RPATH ?= $$ORIGIN/../lib
$(COMMAND): $(call objects,$(CLI_SOURCES)) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-rpath,'$(COMMAND_RPATH)' -o $@ $^ -pthread -lm

$(BUILD)/include/cprof.h: core/include/cprof.h
	install -D -m 644 $< $@

$(BUILD)/lib/pkgconfig/cprof.pc: core/cprof.pc.in
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@
