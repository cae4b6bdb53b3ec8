VERSION := 1.0.0
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -DPADDOCK_RELEASE='"$(VERSION)"' -Isupervisor -I. -Isdk
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
LIBRARIES := -levent_extra -levent_core -ljansson -lyaml -lsystemd

# Each part is one archive. USES_part names the parts that it may include, most dependent first.
PARTS := base shm yaml core config os http api daemon cli
USES_shm := base
USES_yaml := base
USES_core := base
USES_config := core yaml base
USES_os := base
USES_http := base
USES_api := core http base
USES_daemon := api config core http os yaml shm base
USES_cli := daemon $(USES_daemon)

folder = $(if $(filter shm,$1),shm,supervisor/$1)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1/*.c))
archives = $(foreach part,$1 $(USES_$1),$(BUILD)/lib/$(part).a)

EXAMPLES := $(patsubst sdk/examples/%.c,$(BUILD)/examples/%,$(wildcard sdk/examples/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))

.PHONY: all clean
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:

all: $(BUILD)/paddock $(EXAMPLES)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/lib/%.a: $$(call objects,$$(call folder,$$*))
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/paddock: $(call archives,cli)
	$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/examples/%: $(BUILD)/obj/sdk/examples/%.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

# tests/unit/PART/test_NAME.c links that part; other .c files in the folder are shared by its tests.
unit_support = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(wildcard $1/test_*.c),$(wildcard $1/*.c)))
$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $$(call unit_support,tests/unit/$$(*D)) $$(call archives,$$(*D))
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -lcmocka -pthread -o $@

clean:
	rm -rf $(BUILD)

-include $(wildcard tests/*/rules.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
