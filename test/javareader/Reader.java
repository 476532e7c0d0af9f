import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.Files;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.inmemory.InMemoryInputFile;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.s3.S3Client;

/**
 * Scans tables with Iceberg's Java library. It answers each line of JSON on standard input with one on
 * standard output, in the form of test/e2e/tools/engine.py's scan, and finds a table by its metadata file.
 */
public final class Reader {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final DateTimeFormatter MICROSECONDS = DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSSSS[xxx]");
  private static final Map<String, S3Client> CLIENTS = new HashMap<>();

  public static void main(String[] args) throws IOException {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      Map<String, Object> reply;
      try {
        reply = scan(JSON.readTree(line));
      } catch (IOException | RuntimeException failure) {
        StringWriter trace = new StringWriter();
        failure.printStackTrace(new PrintWriter(trace));
        reply = Map.of("error", trace.toString());
      }
      System.out.write(JSON.writeValueAsBytes(reply));
      System.out.println();
    }
  }

  private static Map<String, Object> scan(JsonNode request) throws IOException {
    FileIO storage = new Storage(request.path("s3").asText());
    Table table = new BaseTable(new StaticTableOperations(request.get("metadata").asText(), storage), "table");
    Expression filter = Expressions.alwaysTrue();
    for (JsonNode condition : request.path("where")) {
      Expression.Operation operation = Expression.Operation.valueOf(condition.get("op").asText());
      String column = condition.get("column").asText();
      filter = Expressions.and(filter, operation == Expression.Operation.IS_NULL
          ? Expressions.isNull(column)
          : Expressions.predicate(operation, column, condition.get("value").asText()));
    }

    int files = 0;
    try (CloseableIterable<FileScanTask> tasks = table.newScan().filter(filter).planFiles()) {
      for (FileScanTask ignored : tasks) {
        files++;
      }
    }
    List<Map<String, Object>> rows = new ArrayList<>();
    try (CloseableIterable<Record> records = IcebergGenerics.read(table).where(filter).build()) {
      for (Record record : records) {
        Map<String, Object> row = withoutNulls(record);
        // The library adds this column to find deleted rows, and leaves it in.
        row.remove(MetadataColumns.ROW_POSITION.name());
        rows.add(row);
      }
    }
    return Map.of("files", files, "rows", rows);
  }

  private static Map<String, Object> withoutNulls(Record record) {
    Map<String, Object> values = new HashMap<>();
    for (Types.NestedField field : record.struct().fields()) {
      Object value = record.getField(field.name());
      if (value != null) {
        values.put(field.name(), plain(value));
      }
    }
    return values;
  }

  /** Jackson writes bytes as base64. */
  private static Object plain(Object value) {
    if (value instanceof OffsetDateTime time) {
      return MICROSECONDS.format(time);
    } else if (value instanceof LocalDateTime time) {
      return MICROSECONDS.format(time);
    } else if (value instanceof LocalDate date) {
      return date.toString();
    } else if (value instanceof Long number && (number > 1L << 53 || number < -(1L << 53))) {
      return number.toString();
    } else if (value instanceof Record struct) {
      return withoutNulls(struct);
    } else if (value instanceof List<?> list) {
      return list.stream().map(Reader::plain).toList();
    } else if (value instanceof BigDecimal amount) {
      return amount.toPlainString();
    } else if (value instanceof ByteBuffer bytes) {
      return ByteBuffers.toByteArray(bytes);
    }
    return value;
  }

  /** Reads local files, and whole objects from one S3 endpoint. */
  private record Storage(String endpoint) implements FileIO {
    @Override
    public InputFile newInputFile(String location) {
      if (!location.startsWith("s3://")) {
        return Files.localInput(location);
      }
      String[] bucketAndKey = location.substring("s3://".length()).split("/", 2);
      return new InMemoryInputFile(
          location, client().getObjectAsBytes(get -> get.bucket(bucketAndKey[0]).key(bucketAndKey[1])).asByteArray());
    }

    /** Engines seek to a footer by the length in the manifest, so that must be the real one. */
    @Override
    public InputFile newInputFile(String location, long length) {
      InputFile file = newInputFile(location);
      if (file.getLength() != length) {
        throw new IllegalStateException(location + " has " + file.getLength() + " bytes, and is listed with " + length);
      }
      return file;
    }

    @Override
    public OutputFile newOutputFile(String location) {
      throw new UnsupportedOperationException("read only");
    }

    @Override
    public void deleteFile(String location) {
      throw new UnsupportedOperationException("read only");
    }

    private S3Client client() {
      synchronized (CLIENTS) {
        return CLIENTS.computeIfAbsent(endpoint, url -> S3Client.builder()
            .endpointOverride(URI.create(url))
            .forcePathStyle(true)
            .region(Region.US_EAST_1)
            .credentialsProvider(StaticCredentialsProvider.create(AwsBasicCredentials.create("test", "test")))
            .build());
      }
    }
  }
}
