.PHONY: lint-layers
lint: lint-layers
lint-layers:
	@$(PYTHON) tests/lint/layers.py $(foreach part,$(PARTS),'$(call folder,$(part))=$(USES_$(part))')
