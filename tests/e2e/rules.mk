# Each C file here is a program that the tests run. Add what else they need to E2E_NEEDS.
E2E_NEEDS += $(patsubst %.c,$(BUILD)/%,$(wildcard tests/e2e/*.c)) $(UNPACKED)/teeworlds-server $(UNPACKED)/libfaketime
PACKAGES_test-e2e += python3-pytest python3-pytest-xdist python3-yaml iproute2 clang g++ gcc-mingw-w64-x86-64-win32
E2E_NEEDS += $(UNPACKED)/freeciv-server $(UNPACKED)/minetest-server
PACKAGES_test-e2e += tmux
PACKAGES_test-e2e += python3-jsonschema
PACKAGES_test-e2e += curl openssl
E2E_NEEDS += $(UNPACKED)/prometheus
PACKAGES_test-e2e += chromium curl fonts-dejavu-core
E2E_NEEDS += $(UNPACKED)/redis-server
PACKAGES_test-e2e += python3-websocket python3-jwt python3-cryptography
E2E_NEEDS += $(UNPACKED)/agones-sdk
# Other builds of nodejs bring their own npm, and conflict with Debian's.
PACKAGES_test-e2e += nodejs $(if $(shell command -v npm),,npm)
PACKAGES_test += $(PACKAGES_test-e2e)

# E2E is pytest's arguments, as in `make test-e2e E2E='tests/e2e/test_reload.py -k count'`.
E2E ?= tests/e2e
# The tests mostly wait, so more workers than cores pays.
E2E_WORKERS ?= 4

$(BUILD)/tests/e2e/%: $(BUILD)/obj/tests/e2e/%.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

$(UNPACKED)/agones-sdk: tests/e2e/agones/package.json tests/e2e/agones/package-lock.json
	rm -rf $@ $@.new && mkdir -p $@.new && cp $^ $@.new
	cd $@.new && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
	mv $@.new $@

.PHONY: test-e2e
test: test-e2e
test-programs: $$(filter-out $(UNPACKED)/%,$$(E2E_NEEDS))
test-e2e: all $$(E2E_NEEDS)
	PADDOCK_BUILD="$(abspath $(BUILD))" PADDOCK_UNPACKED="$(abspath $(UNPACKED))" PYTHONDONTWRITEBYTECODE=1 \
	    $(PYTHON) -m pytest -n $(E2E_WORKERS) $(E2E)

# The chaos test at length. CHAOS_SEED in the environment repeats a run's choices.
CHAOS_KILLS ?= 1000
PACKAGES_chaos = python3-pytest python3-yaml
.PHONY: chaos
chaos: all $(BUILD)/tests/e2e/puppet
	PADDOCK_BUILD="$(abspath $(BUILD))" CHAOS_KILLS=$(CHAOS_KILLS) PYTHONDONTWRITEBYTECODE=1 \
	    $(PYTHON) -m pytest -s tests/e2e/test_chaos.py

# No sanitizer here: it stands in for malloc.
E2E_NEEDS += $(BUILD)/tests/e2e/preload/heap.so
$(BUILD)/tests/e2e/preload/%.so: tests/e2e/preload/%.c
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) -fno-builtin -fPIC -shared $< -o $@

# The soak test at length. SOAK_SEED in the environment repeats a run's choices.
SOAK_SECONDS ?= 600
PACKAGES_soak = $(PACKAGES_chaos)
.PHONY: soak
soak: all $(BUILD)/tests/e2e/puppet $(BUILD)/tests/e2e/preload/heap.so
	PADDOCK_BUILD="$(abspath $(BUILD))" SOAK_SECONDS=$(SOAK_SECONDS) PYTHONDONTWRITEBYTECODE=1 \
	    $(PYTHON) -m pytest -s tests/e2e/test_soak.py

PACKAGES_gate-costs = python3-yaml python3-websocket
.PHONY: gate-costs
gate-costs: all $(BUILD)/tests/e2e/puppet $(UNPACKED)/redis-server
	@PADDOCK_BUILD="$(abspath $(BUILD))" PADDOCK_UNPACKED="$(abspath $(UNPACKED))" $(PYTHON) -B tests/e2e/gate_costs.py
