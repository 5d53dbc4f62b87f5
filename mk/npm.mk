# Packages from npm, for the linter and for tests against real clients.

# $(call npm_install,PACKAGES) is the recipe of a stamp file, and installs them in its folder.
# Debian's npm conflicts with other builds of Node, which bring their own.
define npm_install
@command -v npm >/dev/null || scripts/install-packages npm
@mkdir -p $(@D)
npm install --prefix $(@D) --no-package-lock --no-save --ignore-scripts --no-audit --no-fund \
	--loglevel=error $(1)
@touch $@
endef

$(BUILD)/eslint/installed: mk/npm.mk
	$(call npm_install,eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0)

lint: $(BUILD)/eslint/installed
