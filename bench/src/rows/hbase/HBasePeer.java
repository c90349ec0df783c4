import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedInputStream;
import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Durability;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * The official client's side of `saltline-bench hbase`: HBasePeer SEED JOB_FILE THREADS ROWS_PER_CALL.
 *
 * <p>It stays up, so that the JIT is warm. For each line "write TABLE" or "scan TABLE" it answers
 * with the seconds, its CPU seconds, and the sum of the value bytes that it wrote or read.
 */
public final class HBasePeer {
  private static final byte[] FAMILY = {'d'};

  private final byte[][] metrics;
  /** A key, then a value for each metric. */
  private final byte[][][] rows;
  /** The first and last key of each device. */
  private final byte[][][] ranges;
  private final int rowsPerCall;

  private HBasePeer(DataInputStream job, int rowsPerCall) throws IOException {
    metrics = readLists(job)[0];
    rows = readLists(job);
    ranges = readLists(job);
    this.rowsPerCall = rowsPerCall;
  }

  private static byte[][][] readLists(DataInputStream job) throws IOException {
    byte[][][] lists = new byte[job.readInt()][][];
    for (int i = 0; i < lists.length; i++) {
      lists[i] = new byte[job.readUnsignedByte()][];
      for (int j = 0; j < lists[i].length; j++) {
        lists[i][j] = job.readNBytes(job.readUnsignedByte());
      }
    }
    return lists;
  }

  private static long sum(byte[] bytes, int from, int length) {
    long sum = 0;
    for (int i = from; i < from + length; i++) {
      sum += bytes[i];
    }
    return sum;
  }

  private long write(Table table, AtomicInteger next) throws IOException {
    long sum = 0;
    for (int first; (first = next.getAndAdd(rowsPerCall)) < rows.length; ) {
      List<Put> puts = new ArrayList<>(rowsPerCall);
      long now = System.currentTimeMillis();
      for (int i = first; i < Math.min(first + rowsPerCall, rows.length); i++) {
        Put put = new Put(rows[i][0], now, true).setDurability(Durability.FSYNC_WAL);
        for (int m = 0; m < metrics.length; m++) {
          byte[] value = rows[i][m + 1];
          put.addColumn(FAMILY, metrics[m], value);
          sum += sum(value, 0, value.length);
        }
        puts.add(put);
      }
      table.put(puts);
    }
    return sum;
  }

  private long scan(Table table, AtomicInteger next) throws IOException {
    long sum = 0;
    for (int i; (i = next.getAndIncrement()) < ranges.length; ) {
      Scan scan = new Scan().addFamily(FAMILY).withStartRow(ranges[i][0]).withStopRow(ranges[i][1], true);
      try (ResultScanner results = table.getScanner(scan)) {
        for (Result row : results) {
          for (Cell cell : row.rawCells()) {
            sum += sum(cell.getValueArray(), cell.getValueOffset(), cell.getValueLength());
          }
        }
      }
    }
    return sum;
  }

  public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
    HBasePeer peer;
    try (DataInputStream job = new DataInputStream(new BufferedInputStream(new FileInputStream(args[1])))) {
      peer = new HBasePeer(job, Integer.parseInt(args[3]));
    }
    int threads = Integer.parseInt(args[2]);
    Configuration settings = HBaseConfiguration.create();
    settings.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
    settings.set("hbase.client.bootstrap.servers", args[0]);
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    ExecutorService pool = Executors.newFixedThreadPool(threads);

    try (Connection connection = ConnectionFactory.createConnection(settings)) {
      System.out.println("ready");
      for (String line; (line = orders.readLine()) != null; ) {
        String[] order = line.split(" ");
        AtomicInteger next = new AtomicInteger();
        Callable<Long> lane = () -> {
          try (Table table = connection.getTable(TableName.valueOf(order[1]))) {
            return order[0].equals("write") ? peer.write(table, next) : peer.scan(table, next);
          }
        };
        long cpuBefore = system.getProcessCpuTime();
        long before = System.nanoTime();
        long sum = 0;
        for (Future<Long> done : pool.invokeAll(Collections.nCopies(threads, lane))) {
          sum += done.get();
        }
        double seconds = (System.nanoTime() - before) / 1e9;
        System.out.println(seconds + " " + (system.getProcessCpuTime() - cpuBefore) / 1e9 + " " + sum);
      }
    } finally {
      pool.shutdown();
    }
  }
}
