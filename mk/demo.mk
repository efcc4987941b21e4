# Profiles an example program, after installing whatever that needs.

.PHONY: demo
demo:
	@TOOLS="$(TOOLS)" tools/setup demo
	@echo "Building cprof in $(BUILD)/" && $(MAKE) -s -j$(JOBS) $(BUILD)/venvs/main
	$(COMMAND) run $(BUILD)/venvs/main/bin/python examples/demo.py
