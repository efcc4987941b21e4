# `make dist` puts the packages in dist/. `make fresh` runs `make demo`, or GOAL, on a new, minimal Debian.

.PHONY: dist dist-python fresh
dist: dist-python

dist-python: tools
	$(VENV)/bin/python tools/make_packages.py dist $(foreach version,$(PYTHON_VERSIONS),$(python_$(version)))

fresh:
	tools/fresh-machine $(or $(GOAL),demo)
