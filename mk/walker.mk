# The C files that the tests of the Python walker build for themselves.
$(BUILD)/tidy/tests/walker/%.ok: TIDY_OPTIONS += $(call python_includes,$(python_main))
