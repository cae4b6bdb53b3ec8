# Each NAME.pml here must verify, and must fail with any one of its BREAK_ switches defined.
MODELS := $(wildcard tests/models/*.pml)
PACKAGES_test-models := gcc libc6-dev spin

.PHONY: test-models
test-models: $(MODELS:%.pml=$(BUILD)/%.checked)
$(BUILD)/tests/models/%.checked: tests/models/%.pml FORCE
	@sh tests/models/check.sh $< $(@D)/$*
