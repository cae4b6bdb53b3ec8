# Each test_NAME.c here is a program; the other files are the fake world that they share.
SIM_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/sim/test_*.c))
PACKAGES_test-sim = $(PACKAGES_test-unit)

# heap.c stands in for the allocator, so that a crashed core's memory can be taken back.
$(BUILD)/tests/sim/%: $(BUILD)/obj/tests/sim/%.o $(call unit_support,tests/sim) $(call archives,core)
	@mkdir -p $(@D)
	$(LINK) $^ -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free -lcmocka -o $@

.PHONY: test-sim
test: test-sim
test-programs: $(SIM_TESTS)
test-sim: $(SIM_TESTS:=.run)
