# Every parser under libFuzzer, ASan and UBSan: tests/fuzz/fuzz_*.c, with seeds from tests/test_fuzzing.py.
# `make test` gives each a short, seeded run, and `make fuzz` gives each FUZZ_SECONDS.

FUZZ_SECONDS ?= 300
FUZZ_OPTIONS := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/bin/%,$(wildcard tests/fuzz/fuzz_*.c))
TEST_PRODUCTS += $(FUZZERS)

$(BUILD)/fuzz/%.o: %.c | $(LIBRARY)
	@mkdir -p $(@D)
	clang $(C_OPTIONS) $(CPPFLAGS) $(FUZZ_OPTIONS) -MMD -MP -c $< -o $@

# An archive, so that a target gets only the parts that it calls, and can stand in for one of them.
$(BUILD)/fuzz/core.a: $(patsubst %.c,$(BUILD)/fuzz/%.o,$(filter-out core/sampler/% core/session/%,$(CORE_SOURCES)))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/bin/fuzz_%: $(BUILD)/fuzz/tests/fuzz/fuzz_%.o $(BUILD)/fuzz/core.a
	clang $(FUZZ_OPTIONS) -o $@ $^ $(CORE_LIBS)

.PHONY: fuzz
fuzz: tools
	$(MAKE) -j$(JOBS) $(FUZZERS)
	CPROF_BUILD="$(abspath $(BUILD))" CPROF_FUZZ_SECONDS=$(FUZZ_SECONDS) \
	    $(VENV)/bin/python -m pytest --timeout=0 tests/test_fuzzing.py
