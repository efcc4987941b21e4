# Each script in bench/ prints one table. `make bench BENCH="overhead peers"` runs only those.

BENCH ?= $(filter-out measure,$(basename $(notdir $(wildcard bench/*.py))))

.PHONY: bench bench-products bench-run
bench:
	TOOLS="$(TOOLS)" tools/setup bench
	$(MAKE) -j$(JOBS) bench-products
	$(MAKE) bench-run

bench-products: all $(BUILD)/bench/floors.so $(addprefix $(BUILD)/venvs/,main 3.14t 3.15)

bench-run:
	@set -e; for name in $(BENCH); do printf '\n== %s\n' $$name; \
	    CPROF_BUILD="$(abspath $(BUILD))" CPROF_TOOLS="$(TOOLS)" $(BUILD)/venvs/main/bin/python bench/$$name.py; done

$(BUILD)/bench/floors.so: $(BUILD)/obj/bench/floors.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK_SHARED) -Wl,-rpath,'$$ORIGIN/../lib' -o $@ $^
