# examples/browser, whose Playwright comes from npm and whose Chromium from Debian.

.PHONY: test-browser

$(BUILD)/playwright/installed: examples/browser/package.json
	@command -v npm >/dev/null || scripts/install-packages npm
	@mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund \
		--loglevel=error
	@touch $@

test-browser:
	@+$(call prepare,test browser,all $(BUILD)/playwright/installed)
	$(PYTHON) tests/run.py tests/e2e/guest/with_browser.py $(ARGS)
