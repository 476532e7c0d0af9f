import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.GZIPInputStream;

/** Prints the text of some objects, as one of the decoders behind Spark, Hadoop and Trino reads it. */
public class Lines {
  public static void main(String[] args) throws Exception {
    for (int i = 1; i < args.length; i++) {
      try (InputStream text = open(args[0], Files.newInputStream(Path.of(args[i])))) {
        text.transferTo(System.out);
      }
    }
    System.out.flush();
  }

  static InputStream open(String decoder, InputStream file) throws Exception {
    return switch (decoder) {
      case "gzip" -> new GZIPInputStream(file);
      case "hadoop" -> {
        var codec = new org.apache.hadoop.io.compress.GzipCodec();
        codec.setConf(new org.apache.hadoop.conf.Configuration(false));
        yield codec.createInputStream(file);
      }
      case "zstd-jni" -> new com.github.luben.zstd.ZstdInputStream(file);
      case "aircompressor" -> new io.airlift.compress.zstd.ZstdInputStream(file);
      default -> throw new IllegalArgumentException(decoder);
    };
  }
}
