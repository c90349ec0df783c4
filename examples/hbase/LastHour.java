import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.zip.CRC32;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * Prints a device's last hour from Saltline's table with the official HBase client, newest first.
 * Given METRIC=JSON arguments, it first writes them as a point of the present moment.
 *
 * <pre>./cluster.sh java LastHour.java 127.0.0.1:16000 telemetry boiler-1 temp=71.5</pre>
 */
public final class LastHour {
  private static final byte[] FAMILY = {'d'};

  /** crc32(id) % 100 | id length | id | Long.MAX_VALUE - nanoseconds since 1970. */
  static byte[] rowKey(String device, Instant time) {
    byte[] id = device.getBytes(UTF_8);
    CRC32 crc = new CRC32();
    crc.update(id);
    return ByteBuffer.allocate(id.length + 10)
        .put((byte) (crc.getValue() % 100))
        .put((byte) id.length)
        .put(id)
        .putLong(Long.MAX_VALUE - ChronoUnit.NANOS.between(Instant.EPOCH, time))
        .array();
  }

  static Instant timeOf(byte[] rowKey) {
    return Instant.EPOCH.plusNanos(Long.MAX_VALUE - ByteBuffer.wrap(rowKey).getLong(rowKey.length - 8));
  }

  static void printLastHour(Table table, String device, PrintStream out) throws IOException {
    // Keys run from the newest time to the oldest.
    Scan scan = new Scan()
        .addFamily(FAMILY)
        .withStartRow(rowKey(device, Instant.EPOCH.plusNanos(Long.MAX_VALUE)))
        .withStopRow(rowKey(device, Instant.now().minus(Duration.ofHours(1))), true);
    try (ResultScanner rows = table.getScanner(scan)) {
      for (Result row : rows) {
        out.print(timeOf(row.getRow()));
        row.getFamilyMap(FAMILY)
            .forEach((metric, json) -> out.print(" " + new String(metric, UTF_8) + "=" + new String(json, UTF_8)));
        out.println();
      }
    }
  }

  public static void main(String[] args) throws IOException {
    if (args.length < 3) {
      System.err.println("usage: LastHour HOST:PORT[,HOST:PORT] TABLE DEVICE [METRIC=JSON]...");
      System.exit(2);
    }
    Configuration settings = HBaseConfiguration.create();
    settings.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
    settings.set("hbase.client.bootstrap.servers", args[0]);
    String device = args[2];

    try (Connection connection = ConnectionFactory.createConnection(settings);
        Table table = connection.getTable(TableName.valueOf(args[1]))) {
      // The cell timestamp is left to the server: it is the time of the write, not of the point.
      Put point = new Put(rowKey(device, Instant.now()));
      for (int i = 3; i < args.length; i++) {
        String[] metric = args[i].split("=", 2);
        if (metric.length < 2) {
          throw new IllegalArgumentException(args[i] + " is not METRIC=JSON");
        }
        point.addColumn(FAMILY, metric[0].getBytes(UTF_8), metric[1].getBytes(UTF_8));
      }
      if (!point.isEmpty()) {
        table.put(point);
      }
      printLastHour(table, device, new PrintStream(System.out, true, UTF_8));
    }
  }
}
