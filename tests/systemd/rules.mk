PACKAGES_test-systemd = $(PACKAGES_test-deb) fakechroot fakeroot libarchive-tools mmdebstrap qemu-system-x86

# SYSTEMD is pytest's arguments inside the machine, as in `make test-systemd SYSTEMD='-k restart'`.
.PHONY: test-systemd
test-systemd: test-deb all $(BUILD)/tests/e2e/puppet
	rm -rf $(BUILD)/systemd/installed
	$(MAKE) install DESTDIR=$(BUILD)/systemd/installed PREFIX=/usr/local SYSCONFDIR=/etc
	bash tests/systemd/run.sh $(BUILD)/systemd $(DEB) $(BUILD)/tests/e2e/puppet $(SYSTEMD)
