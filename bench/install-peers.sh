#!/usr/bin/env bash
# Fetches the servers that `saltline-bench compare` measures. Needs Debian, Go 1.26, Java 17 and Maven.
#
# usage: install-peers.sh [FOLDER]    (default: target/peers in the checkout)
set -euo pipefail

questdb_version=9.3.4
victoria_version=1.151.0
folder=${1:-$(dirname "${BASH_SOURCE[0]}")/../target/peers}
mkdir -p "$folder"
cd "$folder"

# Unpacked and not installed: the package would start a service that listens on every interface.
unpack() {
  local package=$1 program=$2
  [[ -x $program ]] && return
  apt-get -qq download "$package"
  dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=3 "./usr/bin/$program"
  dpkg-deb --field "$package"_*.deb Version >"$program.version"
  rm "$package"_*.deb
}

unpack influxdb influxd

# Debian's is years old, and takes more disk than today's.
if [[ ! -x victoria-metrics || $(cat victoria-metrics.version 2>/dev/null) != "$victoria_version" ]]; then
  rm -f victoria-metrics victoria-metrics.version
  # With cgo, as in its own releases: without, it would compress with a slower zstd.
  GOBIN=$PWD CGO_ENABLED=1 GOTOOLCHAIN=local \
    go install "github.com/VictoriaMetrics/VictoriaMetrics/app/victoria-metrics@v$victoria_version"
  echo "$victoria_version" >victoria-metrics.version
fi

if [[ ! -f questdb.jar ]]; then
  mvn -B -q dependency:copy -Dartifact="org.questdb:questdb:$questdb_version" -DoutputDirectory=.
  echo "$questdb_version" >questdb.jar.version
  mv "questdb-$questdb_version.jar" questdb.jar
fi

# Mosquitto needs shared libraries, so it is installed. Its service listens on loopback only.
if ! PATH=$PATH:/usr/sbin command -v mosquitto >/dev/null; then
  as_root=()
  [[ $EUID == 0 ]] || as_root=(sudo)
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends mosquitto
fi

echo "peers are in $PWD"
