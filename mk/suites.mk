# make suites: other projects' whole test suites under `cprof run`. It needs root. SUITE=numpy runs only that one.

.PHONY: suites
suites:
	TOOLS="$(TOOLS)" tools/setup suites
	$(MAKE) -j$(JOBS) $(VENV_NAMES:%=$(BUILD)/venvs/%)
	$(PYTEST) -s tests/suites/check_suites.py -k "$(SUITE)"
