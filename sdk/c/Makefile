# make && sudo make install

PREFIX ?= /usr/local
PROFILE ?= release
# Such as aarch64-unknown-linux-gnu.
TARGET ?=
CARGO_TARGET_DIR ?= ../../target

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)
soname := libsaltline.so.$(basename $(version))
built := $(CARGO_TARGET_DIR)/$(TARGET)/$(patsubst dev,debug,$(PROFILE))
lib := $(DESTDIR)$(PREFIX)/lib
fill := sed 's/@VERSION@/$(version)/'

.PHONY: all install

all:
	cargo build --locked --profile $(PROFILE) $(if $(TARGET),--target $(TARGET)) -p saltline-c

install:
	install -D -m 644 include/saltline.h "$(DESTDIR)$(PREFIX)/include/saltline.h"
	install -D -m 644 $(built)/libsaltline_c.a "$(lib)/libsaltline.a"
	install -m 755 $(built)/libsaltline_c.so "$(lib)/$(soname)"
	ln -sf $(soname) "$(lib)/libsaltline.so"
	install -d "$(lib)/pkgconfig" "$(lib)/cmake/saltline"
	$(fill) saltline.pc.in >"$(lib)/pkgconfig/saltline.pc"
	$(fill) saltline-config.cmake.in >"$(lib)/cmake/saltline/saltline-config.cmake"
