# Installs what `cargo build --release` has built: make -C profiler-sdk install PREFIX=/usr/local

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
BUILD ?= ../target/release
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)

.PHONY: install
install: $(BUILD)/libphaseprof.a $(BUILD)/libphaseprof.so
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $^
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" include/*
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig"
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
	    phaseprof.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/phaseprof.pc"

$(BUILD)/libphaseprof.%:
	$(error $@ is missing: run `cargo build --release` first)
