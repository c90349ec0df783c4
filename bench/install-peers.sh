#!/usr/bin/env bash
# Fetches the servers that `saltline-bench compare` measures. Needs Debian, Java 17 and Maven.
#
# usage: install-peers.sh [FOLDER]    (default: target/peers in the checkout)
set -euo pipefail

questdb_version=9.3.4
folder=${1:-$(dirname "${BASH_SOURCE[0]}")/../target/peers}
mkdir -p "$folder"
cd "$folder"

# Unpacked and not installed: the packages would start services that listen on every interface.
unpack() {
  local package=$1 program=$2
  [[ -x $program ]] && return
  apt-get -qq download "$package"
  dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=3 "./usr/bin/$program"
  dpkg-deb --field "$package"_*.deb Version >"$program.version"
  rm "$package"_*.deb
}

unpack victoria-metrics victoria-metrics
unpack influxdb influxd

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
