VERSION := 1.0.0
BUILD ?= build
UNPACKED ?= $(BUILD)/unpacked
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -DPADDOCK_RELEASE='"$(VERSION)"' -Isupervisor -I. -Isdk
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
LIBRARIES := -levent_openssl -lssl -lcrypto -levent_extra -levent_core -ljansson -lyaml -lsystemd -lwslay -lnettle
LIBRARIES += -lsqlite3 -lhiredis

# Each part is one archive. USES_part names all that it may include, which `make lint-layers` checks. A part uses only
# sdk and parts that follow it in PARTS, which is therefore the order of linking.
PARTS := cli bridge gate daemon api view config http os core yaml shm base
USES_cli := daemon view config http os base sdk
USES_bridge := http base sdk
USES_gate := http os yaml base
USES_daemon := api view config http os core shm base
USES_api := view http core base sdk
USES_view := http sdk
USES_config := http core yaml base
USES_http := base
USES_os := base
USES_core := base
USES_yaml := base
USES_shm := base sdk

folder = $(if $(filter shm,$1),shm,supervisor/$1)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1/*.c))
reached = $1 $(foreach part,$(USES_$1),$(call reached,$(part)))
archives = $(patsubst %,$(BUILD)/lib/%.a,$(filter $(call reached,$1),$(PARTS)))

PROGRAMS := $(BUILD)/paddock $(BUILD)/paddock-bridge $(BUILD)/paddock-gate
EXAMPLES := $(patsubst sdk/examples/%.c,$(BUILD)/examples/%,$(wildcard sdk/examples/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))

# The Debian packages that each goal needs, for `make setup GOAL`.
PACKAGES_all := gcc libc6-dev libevent-dev libjansson-dev libncurses-dev libssl-dev libsystemd-dev libyaml-dev
PACKAGES_all += libwslay-dev nettle-dev libnghttp2-dev libprotobuf-c-dev protobuf-c-compiler
PACKAGES_all += libhiredis-dev libsqlite3-dev
PACKAGES_test-unit := libcmocka-dev
PACKAGES_test = $(PACKAGES_test-unit)
PACKAGES_test-sanitized = $(PACKAGES_test) clang libclang-rt-dev llvm
PACKAGES_test-threads = $(PACKAGES_test-unit)
PACKAGES_lint = $(PACKAGES_test-unit) clang-format clang-tidy flake8 shellcheck

.PHONY: all clean test test-programs test-unit test-sanitized test-threads lint lint-format lint-tidy lint-scripts FORCE
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(EXAMPLES)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/supervisor/api/page.o: supervisor/api/page.html

# protobuf-c writes the code of Agones's messages.
MESSAGES := $(BUILD)/generated/agones.pb-c
SOURCE_FLAGS += -isystem $(BUILD)/generated
LIBRARIES += -lnghttp2 -lprotobuf-c
$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: supervisor/bridge/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<
$(MESSAGES).o: $(MESSAGES).c
	$(COMPILE) -c $< -o $@
$(BUILD)/lib/bridge.a: $(MESSAGES).o
$(foreach file,$(wildcard supervisor/bridge/agones*.c),$(BUILD)/obj/$(file:.c=.o) $(BUILD)/tidy/$(file:.c=.ok)): $(MESSAGES).h

# The folder is named too, since it changes when a source is moved or removed.
$(BUILD)/lib/%.a: $$(call objects,$$(call folder,$$*)) $$(call folder,$$*)
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $(filter %.o,$^)

$(BUILD)/paddock: $(call archives,cli)
	$(LINK) $^ $(LIBRARIES) -lncursesw -ltinfo -o $@

$(BUILD)/paddock-bridge: $(call archives,bridge)
	$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/paddock-gate: $(call archives,gate)
	$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/examples/%: $(BUILD)/obj/sdk/examples/%.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

# tests/unit/PART/test_NAME.c links that part; other .c files in the folder are shared by its tests.
unit_support = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(wildcard $1/test_*.c),$(wildcard $1/*.c)))
$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $$(call unit_support,tests/unit/$$(*D)) $$(call archives,$$(*D))
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -lcmocka -pthread -o $@

# Depend on PROGRAM.run to run a cmocka program. It prints its closing lines, or everything if it fails.
$(BUILD)/%.run: $(BUILD)/% FORCE
	@if $< >$<.log 2>&1; then grep -E '^\[ +(PASSED|SKIPPED) +\] [0-9]' $<.log | sed 's|$$| $*|'; \
	    else cat $<.log; exit 1; fi

# A tests/*/rules.mk adds its suite to `test`, and what the suite compiles to `test-programs`.
test: test-unit
test-programs: all $(UNIT_TESTS)
test-unit: $(UNIT_TESTS:=.run)

test-sanitized:
	$(MAKE) BUILD=$(BUILD)/asan UNPACKED=$(UNPACKED) CC=clang CFLAGS='-O1 -g' SANITIZE=address,undefined test

# ThreadSanitizer cannot cope with the wider address randomisation of recent kernels.
test-threads:
	$(MAKE) BUILD=$(BUILD)/tsan SANITIZE=thread $(BUILD)/tsan/tests/unit/shm/test_rings
	setarch -R $(BUILD)/tsan/tests/unit/shm/test_rings

sources = $(sort $(shell find sdk shm supervisor tests units -name '$1'))
lint: lint-format lint-scripts lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(call sources,*.[ch])

lint-scripts:
	@flake8
	@shellcheck .ci/run $(call sources,*.sh) units/completion.bash units/debian/post*

lint-tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call sources,*.c))
$(BUILD)/tidy/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) $(CPPFLAGS) -fno-caret-diagnostics
	@touch $@

clean:
	rm -rf $(BUILD)

include $(wildcard sdk/examples/*/*.mk units/*.mk tests/*/rules.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/tidy -name '*.d' 2>/dev/null)
