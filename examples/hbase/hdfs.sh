# shellcheck shell=bash disable=SC2154
# The part of cluster.sh that runs HDFS, from the jars that HBase brings.

start_hdfs() {
  local hadoop=org.apache.hadoop.hdfs.server n first
  # The daemons exit without these folders.
  mkdir -p "$dir"/conf/webapps/{hdfs,datanode,static}
  write_xml core-site.xml <<TEXT
fs.defaultFS hdfs://127.0.0.1:$((port + 40))
hadoop.tmp.dir $dir/hdfs
TEXT
  write_xml hdfs-site.xml <<TEXT
dfs.replication $((data_nodes < 3 ? data_nodes : 3))
dfs.namenode.http-address 127.0.0.1:$((port + 41))
dfs.namenode.safemode.extension 0
dfs.datanode.hostname localhost
dfs.datanode.synconclose true
dfs.heartbeat.interval 1
dfs.client.block.write.replace-datanode-on-failure.best-effort true
TEXT
  if [[ ! -d $dir/hdfs/dfs/name/current ]]; then
    java "@$here/jvm.args" -XX:TieredStopAtLevel=1 "-Dlog4j2.configurationFile=$here/log4j2.properties" \
      -cp "$dir/conf:$jars/*" "$hadoop.namenode.NameNode" -format -nonInteractive >"$dir/namenode.log" 2>&1 ||
      fail "HDFS could not be formatted: see $dir/namenode.log"
  fi
  launch namenode 384m -XX:TieredStopAtLevel=1 "$hadoop.namenode.NameNode"
  for ((n = 1; n <= data_nodes; n++)); do
    first=$((port + 40 + 4 * n))
    launch "datanode-$n" 256m -XX:TieredStopAtLevel=1 "$hadoop.datanode.DataNode" \
      "-Ddfs.datanode.data.dir=file://$dir/hdfs/data-$n" "-Ddfs.datanode.address=127.0.0.1:$first" \
      "-Ddfs.datanode.ipc.address=127.0.0.1:$((first + 1))" "-Ddfs.datanode.http.address=127.0.0.1:$((first + 2))" \
      "-Ddfs.datanode.http.internal-proxy.port=$((first + 3))"
  done
  for ((n = 1; n <= data_nodes; n++)); do
    await 'Successfully sent block report' "datanode-$n" namenode
  done
}
