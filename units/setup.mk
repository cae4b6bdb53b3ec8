# `make setup GOAL...` installs what is missing from PACKAGES_all and from each PACKAGES_GOAL.
# `make setup FOR="GOAL..."` does only that.
.PHONY: setup
setup:
	@:

ifneq ($(filter setup,$(MAKECMDGOALS)),)
ifeq ($(MAKE_RESTARTS)$(findstring n,$(firstword -$(MAKEFLAGS))),)
# As an included makefile this is made before any goal, even with -j, and make then starts afresh.
include $(BUILD)/setup.stamp
$(BUILD)/setup.stamp: FORCE
	@sh units/setup.sh $(sort $(foreach goal,all $(MAKECMDGOALS) $(FOR),$(PACKAGES_$(goal))))
	@mkdir -p $(@D) && touch $@
endif
endif

# Depend on $(UNPACKED)/PACKAGE to have a Debian package's files there without installing it.
$(UNPACKED)/%:
	@sh units/unpack.sh $* $@
