PACKAGES_demo += jq

.PHONY: demo
demo: all
	@bash tests/demo/demo.sh "$(abspath $(BUILD))"
