import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.sql.Timestamp;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.util.Pair;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.TaskCompletionListener;

/** Saltline's HBase table, in either layout, as a DataFrame with one task for each region. */
public final class SaltlineFrame {
  private static final String COLUMNS =
      "device STRING, time TIMESTAMP, time_ns LONG, metric STRING, value DOUBLE, text STRING, json STRING";
  private static final long HOUR = 3_600_000_000_000L;
  private static final ObjectMapper JSON = new ObjectMapper();

  public static Dataset<Row> read(SparkSession spark, String servers, String table) throws IOException {
    List<byte[][]> regions = new ArrayList<>();
    int partitions;
    try (Connection hbase = connect(servers)) {
      TableDescriptor schema = hbase.getTable(TableName.valueOf(table)).getDescriptor();
      String format = schema.getValue("saltline.format");
      if (!"points".equals(schema.getValue("saltline.table")) || !("1".equals(format) || "2".equals(format))) {
        throw new IOException(table + " is not a Saltline points table of format 1 or 2");
      }
      partitions = format.equals("2") ? Integer.parseInt(schema.getValue("saltline.partitions")) : 0;
      Pair<byte[][], byte[][]> keys = hbase.getRegionLocator(TableName.valueOf(table)).getStartEndKeys();
      for (int i = 0; i < keys.getFirst().length; i++) {
        regions.add(new byte[][] {keys.getFirst()[i], keys.getSecond()[i]});
      }
    }
    return spark.createDataFrame(
        JavaSparkContext.fromSparkContext(spark.sparkContext())
            .parallelize(regions, regions.size())
            .flatMap(keys -> new Region(servers, table, partitions, keys[0], keys[1])),
        StructType.fromDDL(COLUMNS));
  }

  private static Connection connect(String servers) throws IOException {
    Configuration settings = HBaseConfiguration.create();
    settings.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
    settings.set("hbase.client.bootstrap.servers", servers);
    return ConnectionFactory.createConnection(settings);
  }

  private static long timeOf(byte[] key) {
    return Long.MAX_VALUE - ByteBuffer.wrap(key).getLong(key.length - 8);
  }

  private static byte[] withTime(byte[] key, long time) {
    return ByteBuffer.wrap(key.clone()).putLong(key.length - 8, Long.MAX_VALUE - time).array();
  }

  private record Value(long stamp, String json) {}

  /** The values whose own row keys lie in one region. */
  private static final class Region implements Iterator<Row> {
    private final Table table;
    private final Iterator<Result> rows;
    /** Of a packed table, or 0 for a plain one. */
    private final int partitions;
    private final byte[] start;
    private final byte[] end;
    private final Map<Integer, Result> expiries = new HashMap<>();
    /** By time and metric, the values that rows to come may still correct. They are of the device of `last`. */
    private final TreeMap<Long, Map<String, Value>> open = new TreeMap<>();
    private byte[] last;
    private final Deque<Row> ready = new ArrayDeque<>();

    Region(String servers, String name, int partitions, byte[] start, byte[] end) throws IOException {
      Connection hbase = connect(servers);
      TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> {
        try {
          hbase.close();
        } catch (IOException e) {
          throw new UncheckedIOException(e);
        }
      });
      // A region may begin within a device's hour, and cells from the rest of that hour reach into it.
      byte[] first = start;
      int timeAt = start.length < 2 || start[1] == 0 ? start.length : 2 + Byte.toUnsignedInt(start[1]);
      if (partitions > 0 && start.length > timeAt) {
        first = Arrays.copyOf(start, timeAt + 8);
        long time = Math.max(timeOf(first), 0);
        first = withTime(first, time + Math.min(HOUR - 1 - time % HOUR, Long.MAX_VALUE - time));
      }
      this.table = hbase.getTable(TableName.valueOf(name));
      Scan scan = new Scan().addFamily(new byte[] {'d'}).withStartRow(first).withStopRow(end).setCacheBlocks(false);
      this.rows = table.getScanner(scan).iterator();
      this.partitions = partitions;
      this.start = start;
      this.end = end;
    }

    @Override
    public boolean hasNext() {
      while (ready.isEmpty() && rows.hasNext()) {
        Result row = rows.next();
        byte[] key = row.getRow();
        // A device's rows come newest first, and no cell has a point after its row's time.
        boolean isSameDevice = last != null && Arrays.equals(last, withTime(key, timeOf(last)));
        closeAfter(isSameDevice ? timeOf(key) : -1);
        last = key;
        for (Cell cell : row.rawCells()) {
          byte[] value = CellUtil.cloneValue(cell);
          if (partitions > 0) {
            unpack(new Input(value), timeOf(key), cell.getTimestamp());
          } else {
            add(timeOf(key), new String(CellUtil.cloneQualifier(cell), UTF_8), 0, new String(value, UTF_8).strip());
          }
        }
      }
      if (ready.isEmpty()) {
        closeAfter(-1);
      }
      return !ready.isEmpty();
    }

    @Override
    public Row next() {
      hasNext();
      return ready.removeFirst();
    }

    private void add(long time, String metric, long stamp, String json) {
      open.computeIfAbsent(time, it -> new HashMap<>())
          .merge(metric, new Value(stamp, json), (old, added) -> added.stamp > old.stamp ? added : old);
    }

    private void closeAfter(long limit) {
      while (!open.isEmpty() && open.lastKey() > limit) {
        long time = open.lastKey();
        byte[] key = withTime(last, time);
        Map<String, Value> values = open.remove(time);
        if (Arrays.compareUnsigned(key, start) >= 0 && (end.length == 0 || Arrays.compareUnsigned(key, end) < 0)) {
          String device = new String(key, 2, key.length - 10, UTF_8);
          values.forEach((metric, value) -> ready.add(row(device, time, metric, value.json)));
        }
      }
    }

    private void unpack(Input in, long rowTime, long timestamp) {
      in.signed(); // The arrival.
      long stamp = timestamp - in.varint();
      long newest = rowTime - in.varint();
      long oldest = newest - in.varint();
      int count = (int) in.varint();
      List<String> metrics = new ArrayList<>();
      for (Input names = new Input(in.sized()); names.bytes.hasRemaining(); ) {
        metrics.add(new String(names.sized(), UTF_8));
      }
      long[] times = {oldest, newest};
      if (count > 2) {
        long unit = in.varint();
        times = Arrays.stream(in.steps(count)).map(tick -> oldest + tick * unit).toArray();
      }
      long keptFrom = keptFrom(stamp);
      for (String metric : metrics) {
        int kind = count == 1 ? 0x22 : Byte.toUnsignedInt(in.bytes.get());
        long[] places = kind >= 0x80 ? in.steps((int) in.varint()) : null;
        int values = places == null ? count : places.length;
        long[] mantissas = (kind & 0x7f) == 0x22 ? null : in.steps(values);
        for (int i = 0; i < values; i++) {
          long time = times[places == null ? i : (int) places[i]];
          String json = mantissas == null ? in.value() : decimal(mantissas[i], kind & 0x7f);
          if (time >= keptFrom) {
            add(time, metric, stamp, json);
          }
        }
      }
    }

    /** Retention has hidden the earlier points of a cell with this stamp. */
    private long keptFrom(long stamp) {
      int firstSalt = ((last[0] + 1) * partitions - 1) / 100 * 100 / partitions;
      Result row = expiries.computeIfAbsent(firstSalt, salt -> {
        try {
          return table.get(new Get(new byte[] {salt.byteValue()}).addFamily(new byte[] {'c'}));
        } catch (IOException e) {
          throw new UncheckedIOException(e);
        }
      });
      long keptFrom = 0;
      for (Cell cell : row.isEmpty() ? new Cell[0] : row.rawCells()) {
        ByteBuffer column = ByteBuffer.wrap(CellUtil.cloneQualifier(cell));
        if (column.get() == 'x' && cell.getTimestamp() >= stamp) {
          keptFrom = Math.max(keptFrom, column.getLong());
        }
      }
      return keptFrom;
    }
  }

  private static Row row(String device, long time, String metric, String json) {
    Double number = null;
    String text = null;
    if (json.startsWith("\"")) {
      try {
        text = JSON.readValue(json, String.class);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    } else {
      number = json.equals("true") ? 1 : json.equals("false") ? 0 : Double.parseDouble(json);
    }
    return RowFactory.create(device, Timestamp.from(Instant.EPOCH.plusNanos(time)), time, metric, number, text, json);
  }

  private static String decimal(long mantissa, int scale) {
    return BigDecimal.valueOf(mantissa, scale).stripTrailingZeros().toPlainString();
  }

  /** The parts of a packed cell, as docs/hbase-layout.md names them. */
  private static final class Input {
    final ByteBuffer bytes;

    Input(byte[] bytes) {
      this.bytes = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    }

    long varint() {
      long number = 0;
      for (int shift = 0; ; shift += 7) {
        byte part = bytes.get();
        number |= (long) (part & 0x7f) << shift;
        if (part >= 0) {
          return number;
        }
      }
    }

    long signed() {
      long zigzag = varint();
      return zigzag >>> 1 ^ -(zigzag & 1);
    }

    byte[] sized() {
      byte[] part = new byte[(int) varint()];
      bytes.get(part);
      return part;
    }

    /** As JSON text. */
    String value() {
      int tag = bytes.get();
      return switch (tag) {
        case 0x20 -> Long.toUnsignedString(bytes.getLong());
        case 0x21 -> Double.toString(bytes.getDouble());
        case 0x22 -> "false";
        case 0x23 -> "true";
        case 0x24 -> JSON.getNodeFactory().textNode(new String(sized(), UTF_8)).toString();
        default -> decimal(signed(), tag);
      };
    }

    long[] steps(int count) {
      long[] numbers = new long[count];
      int width = count > 1 ? bytes.get() : 0;
      numbers[0] = signed();
      long least = count > 1 ? signed() : 0;
      int bit = 0;
      for (int i = 1; i < count; i++) {
        long step = 0;
        for (int place = 0; place < width; place++, bit++) {
          step |= (long) (bytes.get(bytes.position() + bit / 8) >> bit % 8 & 1) << place;
        }
        numbers[i] = numbers[i - 1] + least + step;
      }
      bytes.position(bytes.position() + (bit + 7) / 8);
      return numbers;
    }
  }
}
