"""Saltline's HBase table as a DataFrame. Run as a program, it prints its number of tasks, and every value as a line of JSON.

spark-submit --jars "$(./jars.sh)" saltline_frame.py 127.0.0.1:16000 telemetry
"""

import sys

from pyspark.sql import DataFrame, SparkSession


def read(spark: SparkSession, servers: str, table: str) -> DataFrame:
    """`servers` are HOST:PORT of masters or region servers, with commas between them."""
    frame = spark._jvm.SaltlineFrame.read(spark._jsparkSession, servers, table)
    return DataFrame(frame, spark)


if __name__ == "__main__":
    session = SparkSession.builder.getOrCreate()
    values = read(session, *sys.argv[1:3])
    print(f"{values.rdd.getNumPartitions()} tasks")
    for line in values.toJSON().toLocalIterator():
        print(line)
