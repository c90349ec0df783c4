# shellcheck shell=bash disable=SC2154
# The parts of cluster.sh that secure HBase, with keys that are for tests only.

# A realm with the principals hbase/localhost, saltline, and brief, whose tickets last ten seconds.
start_kerberos() {
  local name
  export KRB5_CONFIG=$dir/krb5.conf KRB5_KDC_PROFILE=$dir/krb5.conf PATH=$PATH:/usr/sbin
  command -v krb5kdc >/dev/null || fail "MIT Kerberos (krb5-kdc and krb5-admin-server) is needed"
  cat >"$KRB5_CONFIG" <<TEXT
[libdefaults]
default_realm = TEST.LOCAL
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[logging]
kdc = FILE:$dir/kdc.log
[realms]
TEST.LOCAL = {
  kdc = 127.0.0.1:$((port + 11))
  kdc_listen = 127.0.0.1:$((port + 11))
  kdc_tcp_listen = 127.0.0.1:$((port + 11))
  database_name = $dir/kdc.db
  key_stash_file = $dir/kdc.stash
}
TEXT
  if [[ ! -f $dir/brief.keytab ]]; then
    kdb5_util create -s -P throwaway
    for name in hbase/localhost saltline '-maxlife 10s brief'; do
      kadmin.local -q "addprinc -randkey $name"
      name=${name##* }
      kadmin.local -q "ktadd -k \"$dir/${name%/*}.keytab\" $name"
    done
  fi >"$dir/kadmin.log" 2>&1
  if ! running kdc; then
    : >"$dir/kdc.log"
    (exec -a "saltline.process=kdc@$dir" krb5kdc -n) </dev/null >>"$dir/kdc.log" 2>&1 &
    started kdc
  fi
  await starting kdc
  write_xml core-site.xml <<<'hadoop.security.authentication kerberos'
  settings=(
    'hbase.security.authentication kerberos'
    'hbase.rpc.protection authentication,integrity,privacy'
    hbase.{master,regionserver}'.kerberos.principal hbase/localhost@TEST.LOCAL'
    hbase.{master,regionserver}".keytab.file $dir/hbase.keytab"
    "${settings[@]}"
  )
}

make_certificates() {
  local name key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650)
  command -v openssl >/dev/null || fail "openssl is needed"
  if [[ ! -f $dir/server-store.pem ]]; then
    openssl req -x509 "${key[@]}" -subj /CN=test-ca -keyout "$dir/ca.key" -out "$dir/ca.pem"
    for name in client server; do
      openssl req -x509 "${key[@]}" -subj "/CN=$name" -CA "$dir/ca.pem" -CAkey "$dir/ca.key" \
        -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
        -keyout "$dir/$name.key" -out "$dir/$name.pem"
    done
    cat "$dir/server.key" "$dir/server.pem" >"$dir/server-store.pem"
  fi 2>"$dir/openssl.log"
  settings=(
    hbase.{server,client}'.netty.tls.enabled true'
    'hbase.server.netty.tls.supportplaintext false'
    "hbase.rpc.tls.keystore.location $dir/server-store.pem"
    "hbase.rpc.tls.truststore.location $dir/ca.pem"
    "${settings[@]}"
  )
}
