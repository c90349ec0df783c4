#!/usr/bin/env bash
# Builds release archives and Debian packages into target/dist.
#
# usage: release.sh [TARGET...]    (default: this machine's; also aarch64-unknown-linux-gnu, armv7-unknown-linux-gnueabihf)
#
# Each target gets an archive of the C SDK. A 64-bit one also gets the gateway, as an archive and as a package.
# Another machine's target needs `rustup target add` and Debian's cross compiler. PROFILE=dev builds quickly, for a test.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022
profile=${PROFILE:-release}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
host=$(rustc --print host-tuple)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
dist=$CARGO_TARGET_DIR/dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"

archive() {
  cp LICENSE-APACHE LICENSE-MIT "$work/$1"
  tar -C "$work" --owner=0 --group=0 -czf "$dist/$1.tar.gz" "$1"
}

package() {
  local program=$1 architecture=$2 root=$work/package-$2 glibc
  install -D "$program" "$root/usr/bin/saltline"
  install -D -m 640 examples/deploy/saltline.toml "$root/etc/saltline/saltline.toml"
  install -D -m 644 LICENSE-MIT "$root/usr/share/doc/saltline/copyright"
  mkdir -p "$root/lib/systemd/system" "$root/DEBIAN"
  sed '1,2d; s|/usr/local/bin/|/usr/bin/|' examples/deploy/saltline.service >"$root/lib/systemd/system/saltline.service"
  install examples/deploy/debian/* "$root/DEBIAN"
  echo /etc/saltline/saltline.toml >"$root/DEBIAN/conffiles"
  glibc=$(readelf --version-info "$program" | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -1)
  cat >"$root/DEBIAN/control" <<CONTROL
Package: saltline
Version: $version
Architecture: $architecture
Maintainer: Saltline contributors
Section: database
Priority: optional
Depends: libc6 (>= $glibc), libgcc-s1, passwd
Description: MQTT broker and time-series store for sensor fleets
CONTROL
  dpkg-deb -Zgzip --root-owner-group --build "$root" "$dist"
}

for target in "${@:-$host}"; do
  case $target in
  x86_64-unknown-linux-gnu) architecture=amd64 compiler=x86_64-linux-gnu-gcc ;;
  aarch64-unknown-linux-gnu) architecture=arm64 compiler=aarch64-linux-gnu-gcc ;;
  armv7-unknown-linux-gnueabihf) architecture=armhf compiler=arm-linux-gnueabihf-gcc ;;
  *) echo "release.sh does not know the target $target" >&2 && exit 2 ;;
  esac
  cross=
  if [ "$target" != "$host" ]; then
    cross=$target
    export "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$target")_LINKER=$compiler"
  fi
  name=saltline-c-$version-$target
  make --silent -C sdk/c PROFILE="$profile" TARGET="$cross" PREFIX="$work/$name" all install
  archive "$name"
  [ "$architecture" != armhf ] || continue

  cargo build --locked --profile "$profile" ${cross:+--target "$cross"} --workspace --bin saltline
  program=$CARGO_TARGET_DIR/$cross/${profile/dev/debug}/saltline
  name=saltline-$version-$target
  mkdir "$work/$name"
  cp -r "$program" README.md CHANGELOG.md docs examples/deploy/saltline.{service,toml} "$work/$name"
  archive "$name"
  package "$program" "$architecture"
done
cd "$dist"
sha256sum saltline* >SHA256SUMS
