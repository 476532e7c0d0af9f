import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.Properties;

/**
 * Runs Debezium's engine, and makes of each event the record that Debezium Server's Kinesis sink would put.
 * Each argument is a setting, as name=value. A batch is printed as one line of JSON, and waits for a line on
 * standard input. Only "commit" moves Debezium's offset past the batch.
 */
public final class Producer {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final BufferedReader REPLIES = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

  /** An event with no key is put under "default", and a tombstone has no data. */
  public record Entry(String partitionKey, String data) {
    Entry(ChangeEvent<String, String> event) {
      this(Objects.requireNonNullElse(event.key(), "default"), Objects.requireNonNullElse(event.value(), ""));
    }
  }

  public static void main(String[] args) {
    Properties settings = new Properties();
    for (String argument : args) {
      String[] nameAndValue = argument.split("=", 2);
      settings.setProperty(nameAndValue[0], nameAndValue[1]);
    }
    DebeziumEngine.create(Json.class).using(settings).notifying(Producer::send).build().run();
    // The engine returns only when it has failed, and has logged why.
    System.exit(1);
  }

  private static void send(List<ChangeEvent<String, String>> events, DebeziumEngine.RecordCommitter<ChangeEvent<String, String>> committer)
      throws InterruptedException {
    if (events.isEmpty() || !ask(events.stream().map(Entry::new).toList()).equals("commit")) {
      return;
    }
    for (ChangeEvent<String, String> event : events) {
      committer.markProcessed(event);
    }
    committer.markBatchFinished();
  }

  private static String ask(List<Entry> batch) {
    try {
      System.out.write(JSON.writeValueAsBytes(batch));
      System.out.println();
      return Objects.requireNonNull(REPLIES.readLine(), "standard input has closed");
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
