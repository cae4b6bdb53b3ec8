PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
SYSCONFDIR ?= /etc

UNITS := $(wildcard units/*.service units/*.socket)

.PHONY: install uninstall
install: $(PROGRAMS)
	install -D -m 755 -t "$(DESTDIR)$(BINDIR)" $(PROGRAMS)
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" sdk/paddock.h
	install -D -m 644 units/paddock.sysusers "$(DESTDIR)$(SYSUSERSDIR)/paddock.conf"
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $(UNITS)
	cd "$(DESTDIR)$(UNITDIR)" && \
	    sed -i -e 's|=/usr/bin/paddock|=$(BINDIR)/paddock|' -e 's| /etc/paddock/| $(SYSCONFDIR)/paddock/|' $(notdir $(UNITS))

uninstall:
	rm -f $(foreach program,$(notdir $(PROGRAMS)),"$(DESTDIR)$(BINDIR)/$(program)")
	rm -f $(foreach unit,$(notdir $(UNITS)),"$(DESTDIR)$(UNITDIR)/$(unit)")
	rm -f "$(DESTDIR)$(INCLUDEDIR)/paddock.h" "$(DESTDIR)$(SYSUSERSDIR)/paddock.conf"
