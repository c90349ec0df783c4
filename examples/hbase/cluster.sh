#!/usr/bin/env bash
# Runs a real Apache HBase on loopback, for trying Saltline and for its tests. Needs Java 17 and Maven.
set -euo pipefail

usage() {
  cat >&2 <<'TEXT'
usage: cluster.sh start [--servers N]   start whatever is not running, then print the address
       cluster.sh stop                  stop every process and keep the data
       cluster.sh kill                  the same at once, as a crash would
       cluster.sh java FILE [ARG]...    run a single-file Java program on the official client
       cluster.sh classpath             print the class path of HBase's jars

Without --servers, one process holds everything. With it, ZooKeeper, the master and N region
servers run apart. Each process has a NAME.pid and a NAME.log in the cluster's folder.

  SALTLINE_HBASE_DIR    the cluster's folder (default: target/hbase/cluster in the checkout)
  SALTLINE_HBASE_HEAP   the heap of the one process that holds everything (default: 2g)
  SALTLINE_HBASE_JARS   where the jars are kept (default: target/hbase/jars in the checkout)
  SALTLINE_HBASE_PORT   the master's port (default: 16000). ZooKeeper takes PORT+10, and
                        region servers PORT+20 and up
TEXT
  exit 2
}

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$here/../.." && pwd)
dir=${SALTLINE_HBASE_DIR:-$checkout/target/hbase/cluster}
jars=${SALTLINE_HBASE_JARS:-$checkout/target/hbase/jars}
port=${SALTLINE_HBASE_PORT:-16000}
[[ $dir == /* ]] || dir=$PWD/$dir
[[ $jars == /* ]] || jars=$PWD/$jars

fail() {
  echo "cluster.sh: $*" >&2
  exit 1
}

fetch_jars() {
  # The copy of the POM is made last, so it marks a complete set of the right versions.
  cmp -s "$here/pom.xml" "$jars/pom.xml" && return
  command -v mvn >/dev/null || fail "Maven (mvn) is needed to fetch HBase"
  echo "fetching HBase into $jars" >&2
  rm -f "$jars"/*.jar
  mvn -B -q -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars" >&2
  cp "$here/pom.xml" "$jars/pom.xml"
}

write_settings() {
  local servers=$1 key value
  mkdir -p "$dir/conf"
  {
    echo '<configuration>'
    while read -r key value; do
      value=${value//&/\&amp;}
      echo "  <property><name>$key</name><value>${value//</\&lt;}</value></property>"
    done <<TEXT
hbase.cluster.distributed $( ((servers)) && echo true || echo false)
hbase.tmp.dir $dir/tmp
hbase.rootdir file://$dir/hbase
hbase.wal.provider filesystem
hbase.zookeeper.quorum 127.0.0.1
hbase.zookeeper.property.dataDir $dir/zookeeper
hbase.zookeeper.property.clientPort $((port + 10))
hbase.zookeeper.property.clientPortAddress 127.0.0.1
hbase.zookeeper.property.tickTime $((servers ? 2000 : 30000))
zookeeper.session.timeout 20000
zookeeper.session.timeout.localHBaseCluster 600000
hbase.master.hostname localhost
hbase.master.ipc.address 127.0.0.1
hbase.master.port $port
hbase.master.info.port -1
hbase.master.wait.on.regionservers.mintostart $((servers ? servers : 1))
hbase.master.wait.on.regionservers.maxtostart $((servers ? servers : 1))
hbase.unsafe.regionserver.hostname localhost
hbase.regionserver.ipc.address 127.0.0.1
hbase.regionserver.port $((port + 20))
hbase.regionserver.info.port -1
hbase.procedure.remote.dispatcher.delay.msec 10
hbase.client.scanner.timeout.period 10000
hbase.server.thread.wakefrequency 1000
TEXT
    echo '</configuration>'
  } >"$dir/conf/hbase-site.xml"
}

# The command line is compared as well, since the id in an old file may have gone to another process.
running() {
  [[ -f $dir/$1.pid && $(ps -ww -o args= -p "$(<"$dir/$1.pid")") == *"-Dsaltline.process=$1@$dir "* ]]
}

launch() {
  local name=$1 heap=$2
  shift 2
  running "$name" && return
  nohup java "-Dsaltline.process=$name@$dir" "@$here/jvm.args" "-Xmx$heap" -XX:+UseSerialGC \
    -Dzookeeper.admin.enableServer=false "-Dlog4j2.configurationFile=$here/log4j2.properties" \
    -cp "$dir/conf:$jars/*" "$@" </dev/null >"$dir/$name.log" 2>&1 &
  echo $! >"$dir/$name.pid"
  until running "$name" || ! kill -0 $! 2>/dev/null; do sleep 0.1; done
}

start() {
  local servers=0 names=(master) name
  if (($#)); then
    [[ $# == 2 && $1 == --servers && $2 =~ ^[1-9]$ ]] || usage
    servers=$2
  fi
  command -v java >/dev/null || fail "Java 17 is needed to run HBase"
  if running master && (($(<"$dir/servers") != servers)); then
    fail "a cluster of another shape is running in $dir: stop it first"
  fi
  fetch_jars
  write_settings "$servers"
  echo "$servers" >"$dir/servers"

  if ((servers)); then
    launch zookeeper 128m -XX:TieredStopAtLevel=1 org.apache.hadoop.hbase.zookeeper.HQuorumPeer
    launch master 512m -XX:TieredStopAtLevel=1 org.apache.hadoop.hbase.master.HMaster start
    names+=(zookeeper)
    for ((n = 1; n <= servers; n++)); do
      launch "server-$n" 1g org.apache.hadoop.hbase.regionserver.HRegionServer \
        "-Dhbase.regionserver.port=$((port + 19 + n))" start
      names+=("server-$n")
    done
  else
    # Its sessions are long, so that it outlives a pause. A killed one's would hold up this start,
    # and ZooKeeper has nothing that HBase cannot rebuild from its own files.
    running master || rm -rf "$dir/zookeeper"
    launch master "${SALTLINE_HBASE_HEAP:-2g}" org.apache.hadoop.hbase.master.HMaster start
  fi

  # An open port does not mean ready.
  until grep -q 'Master has completed initialization' "$dir/master.log"; do
    for name in "${names[@]}"; do
      running "$name" && ((SECONDS < 600)) && continue
      tail -n 20 "$dir/$name.log" >&2
      stop KILL
      fail "$name did not start: see $dir/$name.log"
    done
    sleep 0.5
  done
  echo "hbase://127.0.0.1:$port"
}

stop() {
  local signal=$1 file name waited
  # Region servers report to the master as they stop, and all of them need ZooKeeper.
  for file in "$dir"/server-*.pid "$dir/master.pid" "$dir/zookeeper.pid"; do
    name=$(basename "$file" .pid)
    if running "$name"; then
      kill "-$signal" "$(<"$file")"
      for ((waited = 0; waited < 150; waited++)); do
        running "$name" || break
        sleep 0.2
      done
      if running "$name"; then kill -9 "$(<"$file")"; fi
    fi
    rm -f "$file"
  done
}

case ${1:-} in
  start) start "${@:2}" ;;
  stop) stop TERM ;;
  kill) stop KILL ;;
  java)
    fetch_jars
    exec java "@$here/jvm.args" "-Dlog4j2.configurationFile=$here/log4j2.properties" -cp "$jars/*" "${@:2}"
    ;;
  classpath)
    fetch_jars
    echo "$jars/*"
    ;;
  *) usage ;;
esac
