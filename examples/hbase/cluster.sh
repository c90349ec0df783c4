#!/usr/bin/env bash
# Runs a real Apache HBase on loopback, for trying Saltline and for its tests. Needs Java 17 and Maven.
set -euo pipefail

usage() {
  cat >&2 <<'TEXT'
usage: cluster.sh start [OPTION]...     start whatever is not running, then print the address
       cluster.sh stop                  stop every process and keep the data
       cluster.sh kill                  the same at once, as a crash would
       cluster.sh java FILE [ARG]...    run a single-file Java program on the official client
       cluster.sh classpath             print the class path of HBase's jars

  --servers N       run ZooKeeper, the master and N region servers apart, and not as one process
  --hdfs N          keep the data in HDFS, with N data nodes, and not in local files
  --kerberos        demand Kerberos. Needs MIT's KDC. Clients take krb5.conf and saltline.keytab
  --tls             demand TLS. Needs openssl. Clients take ca.pem, client.pem and client.key
  --set KEY=VALUE   a setting for hbase-site.xml

Those files are in the cluster's folder, with a NAME.pid and a NAME.log for each process.

  SALTLINE_HBASE_DIR    the cluster's folder (default: target/hbase/cluster in the checkout)
  SALTLINE_HBASE_HEAP   the heap of the one process that holds everything (default: 2g)
  SALTLINE_HBASE_JARS   where the jars are kept (default: target/hbase/jars in the checkout)
  SALTLINE_HBASE_PORT   the master's port (default: 16000). The others take up to PORT+69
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

# Turns lines of a key and a value into one of Hadoop's files. Of two lines with one key, the later counts.
write_xml() {
  local key value
  {
    echo '<configuration>'
    while read -r key value; do
      value=${value//&/\&amp;}
      echo "  <property><name>$key</name><value>${value//</\&lt;}</value></property>"
    done
    echo '</configuration>'
  } >"$dir/conf/$1"
}

hbase_settings() {
  cat <<TEXT
hbase.cluster.distributed $( ((servers)) && echo true || echo false)
hbase.tmp.dir $dir/tmp
hbase.rootdir $( ((data_nodes)) && echo "hdfs://127.0.0.1:$((port + 40))" || echo "file://$dir")/hbase
hbase.wal.hsync true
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
hbase.regionserver.info.bindAddress 127.0.0.1
hbase.regionserver.info.port $((port + 30))
hbase.procedure.remote.dispatcher.delay.msec 10
hbase.client.scanner.timeout.period 10000
hbase.server.thread.wakefrequency 1000
TEXT
  printf '%s\n' "${settings[@]}"
}

# The command line is compared as well, since the id in an old file may have gone to another process.
running() {
  [[ -f $dir/$1.pid && $(ps -ww -o args= -p "$(<"$dir/$1.pid")") == *"saltline.process=$1@$dir "* ]]
}

launch() {
  local name=$1 heap=$2
  shift 2
  running "$name" && return
  nohup java "-Dsaltline.process=$name@$dir" "@$here/jvm.args" "-Xmx$heap" -XX:+UseSerialGC \
    -Dzookeeper.admin.enableServer=false "-Dlog4j2.configurationFile=$here/log4j2.properties" \
    "-Djava.security.krb5.conf=$dir/krb5.conf" \
    -cp "$dir/conf:$jars/*" "$@" </dev/null >"$dir/$name.log" 2>&1 &
  started "$name"
}

started() {
  echo $! >"$dir/$1.pid"
  until running "$1" || ! kill -0 $! 2>/dev/null; do sleep 0.1; done
}

# An open port does not mean ready. Waits for a line in the first process's log, while all of them run.
await() {
  local line=$1 name
  shift
  until grep -q "$line" "$dir/$1.log"; do
    for name in "$@"; do
      running "$name" && ((SECONDS < 600)) && continue
      tail -n 20 "$dir/$name.log" >&2
      stop KILL
      fail "$name did not start: see $dir/$name.log"
    done
    sleep 0.5
  done
}

start() {
  local servers=0 data_nodes=0 kerberos=0 tls=0 settings=() names=(master) shape="$*" n
  while (($#)); do
    case "$1 ${2:-}" in
      --servers\ [1-9]) servers=$2 && shift ;;
      --hdfs\ [1-5]) data_nodes=$2 && shift ;;
      --set\ ?*=*) settings+=("${2/=/ }") && shift ;;
      --kerberos\ *) kerberos=1 ;;
      --tls\ *) tls=1 ;;
      *) usage ;;
    esac
    shift
  done
  ((!kerberos || !data_nodes)) || fail "--kerberos works on local files only"
  command -v java >/dev/null || fail "Java 17 is needed to run HBase"
  if running master && [[ $(<"$dir/shape") != "$shape" ]]; then
    fail "a cluster of another shape is running in $dir: stop it first"
  fi
  fetch_jars
  # The jars lack the web pages. With these folders a region server still shows its settings, which gateways check.
  mkdir -p "$dir"/conf/hbase-webapps/{regionserver,static}
  echo "$shape" >"$dir/shape"
  write_xml core-site.xml </dev/null
  ((!data_nodes)) || start_hdfs
  ((!kerberos)) || start_kerberos
  ((!tls)) || make_certificates
  hbase_settings | grep . | write_xml hbase-site.xml

  if ((servers)); then
    launch zookeeper 128m -XX:TieredStopAtLevel=1 org.apache.hadoop.hbase.zookeeper.HQuorumPeer
    launch master 512m -XX:TieredStopAtLevel=1 org.apache.hadoop.hbase.master.HMaster start
    names+=(zookeeper)
    for ((n = 1; n <= servers; n++)); do
      launch "server-$n" 1g -XX:TieredStopAtLevel=1 org.apache.hadoop.hbase.regionserver.HRegionServer \
        "-Dhbase.regionserver.port=$((port + 19 + n))" "-Dhbase.regionserver.info.port=$((port + 29 + n))" start
      names+=("server-$n")
    done
  else
    # Its sessions are long, so that it outlives a pause. A killed one's would hold up this start,
    # and ZooKeeper has nothing that HBase cannot rebuild from its own files.
    running master || rm -rf "$dir/zookeeper"
    launch master "${SALTLINE_HBASE_HEAP:-2g}" org.apache.hadoop.hbase.master.HMaster start
  fi
  await 'Master has completed initialization' "${names[@]}"
  echo "hbase://127.0.0.1:$port"
}

stop() {
  local signal=$1 file name waited
  # Region servers report to the master as they stop, and all of them need ZooKeeper.
  for file in "$dir"/server-*.pid "$dir/master.pid" "$dir/zookeeper.pid" "$dir"/*node*.pid "$dir/kdc.pid"; do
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

# shellcheck source=examples/hbase/hdfs.sh
source "$here/hdfs.sh"
# shellcheck source=examples/hbase/security.sh
source "$here/security.sh"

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
