# The loader and queries under libFuzzer, ASan and UBSan. tests/test_fuzzing.py gives it a short, seeded run.

FUZZ_SOURCES := tests/fuzz/fuzz_profile.c core/export/json.c core/platform/linux/clocks.c \
    $(filter-out core/profile/symbols%,$(wildcard core/base/*.c core/format/*.c core/profile/*.c))
FUZZ_OPTIONS := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

$(BUILD)/fuzz/%.o: %.c
	@mkdir -p $(@D)
	clang $(C_OPTIONS) $(FUZZ_OPTIONS) -MMD -MP -c $< -o $@

TEST_PRODUCTS += $(BUILD)/bin/fuzz_profile
$(BUILD)/bin/fuzz_profile: $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/%.o)
	@mkdir -p $(@D)
	clang $(FUZZ_OPTIONS) -o $@ $^ -lzstd -lm
