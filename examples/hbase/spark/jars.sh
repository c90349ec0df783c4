#!/usr/bin/env bash
# Builds SaltlineFrame, and prints the jars for `spark-submit --jars`. Needs Java 17, Maven, and SPARK_HOME or PySpark.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
out=$(cd "$here/../../.." && pwd)/target/hbase/spark
spark=${SPARK_HOME:-$(python3 -c 'import pyspark; print(pyspark.__path__[0])')}

# Spark has its own Hadoop and logging.
cmp -s "$here/pom.xml" "$out/pom.xml" || {
  rm -f "$out"/*.jar
  mvn -B -q -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$out" \
    -DincludeGroupIds=org.apache.hbase,io.opentelemetry >&2
  cp "$here/pom.xml" "$out/pom.xml"
}
javac -Xlint:all,-path,-classfile -Werror -proc:none -d "$out/classes" -cp "$spark/jars/*:$out/*" "$here/SaltlineFrame.java"
jar --create --file "$out/saltline-frame.jar" -C "$out/classes" .
jars=("$out"/*.jar)
(IFS=, && echo "${jars[*]}")
