import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

import software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider;
import software.amazon.awssdk.awscore.client.builder.AwsAsyncClientBuilder;
import software.amazon.awssdk.awscore.client.builder.AwsClientBuilder;
import software.amazon.awssdk.http.Protocol;
import software.amazon.awssdk.http.nio.netty.NettyNioAsyncHttpClient;
import software.amazon.awssdk.services.cloudwatch.CloudWatchAsyncClient;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.awssdk.services.kinesis.KinesisAsyncClient;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.common.InitialPositionInStream;
import software.amazon.kinesis.common.InitialPositionInStreamExtended;
import software.amazon.kinesis.coordinator.Scheduler;
import software.amazon.kinesis.exceptions.InvalidStateException;
import software.amazon.kinesis.exceptions.ShutdownException;
import software.amazon.kinesis.lifecycle.events.InitializationInput;
import software.amazon.kinesis.lifecycle.events.LeaseLostInput;
import software.amazon.kinesis.lifecycle.events.ProcessRecordsInput;
import software.amazon.kinesis.lifecycle.events.ShardEndedInput;
import software.amazon.kinesis.lifecycle.events.ShutdownRequestedInput;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.RecordProcessorCheckpointer;
import software.amazon.kinesis.processor.ShardRecordProcessor;
import software.amazon.kinesis.processor.SingleStreamTracker;
import software.amazon.kinesis.retrieval.KinesisClientRecord;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/**
 * Polls a stream with the Java KCL, appends each record to a file as a line, and only then checkpoints.
 *
 * <p>Arguments: KINESIS_URL DYNAMODB_URL STREAM APP WORKER LEASE_MILLIS FILE
 */
public final class Consumer implements ShardRecordProcessor {
    /**
     * Lets SIGTERM stop the process between batches, with every line checkpointed. The KCL's own graceful
     * shutdown leaves the same rows, but stalls for minutes while it holds a finished shard's lease.
     */
    private static final ReadWriteLock STOP = new ReentrantReadWriteLock(true);

    private final OutputStream file;

    private Consumer(OutputStream file) {
        this.file = file;
    }

    public static void main(String[] args) throws Exception {
        String kinesisUrl = args[0], dynamoUrl = args[1], stream = args[2], app = args[3], worker = args[4];
        long leaseMillis = Long.parseLong(args[5]);
        OutputStream file = new FileOutputStream(args[6], true);

        // The test servers speak JSON over HTTP/1.1.
        System.setProperty("aws.cborEnabled", "false");
        KinesisAsyncClient kinesis = client(KinesisAsyncClient.builder(), kinesisUrl);
        ConfigsBuilder configs = new ConfigsBuilder(
                new SingleStreamTracker(
                        stream, InitialPositionInStreamExtended.newInitialPosition(InitialPositionInStream.TRIM_HORIZON)),
                app,
                kinesis,
                client(DynamoDbAsyncClient.builder(), dynamoUrl),
                // Required, but never called.
                client(CloudWatchAsyncClient.builder(), dynamoUrl),
                worker,
                () -> new Consumer(file));

        Scheduler scheduler = new Scheduler(
                configs.checkpointConfig(),
                configs.coordinatorConfig().parentShardPollIntervalMillis(500).shardConsumerDispatchPollIntervalMillis(200),
                configs.leaseManagementConfig()
                        .failoverTimeMillis(leaseMillis)
                        .maxLeasesToStealAtOneTime(4)
                        .shardSyncIntervalMillis(100),
                configs.lifecycleConfig(),
                configs.metricsConfig().metricsFactory(new NullMetricsFactory()),
                configs.processorConfig(),
                // kinesalite does not cap a reply's size. A backlog that a busy machine cannot send within the KCL's
                // 30 s would be asked for again and again, larger each time.
                configs.retrievalConfig().retrievalSpecificConfig(
                        new PollingConfig(stream, kinesis).maxRecords(100).idleTimeBetweenReadsInMillis(300)));

        // run() takes these same steps on a new table, but sleeps up to 40 s between them.
        if (scheduler.leaseRefresher().createLeaseTableIfNotExists()) {
            scheduler.leaseRefresher().waitUntilLeaseTableExists(1, 60);
            scheduler.currentStreamConfigMap().values()
                    .forEach(config -> scheduler.shardSyncTaskManagerProvider().apply(config).callShardSyncTask());
        }

        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            STOP.writeLock().lock();
            Runtime.getRuntime().halt(0);
        }));
        scheduler.run();
    }

    private static <B extends AwsClientBuilder<B, C> & AwsAsyncClientBuilder<B, C>, C> C client(B builder, String url) {
        return builder.endpointOverride(URI.create(url))
                .credentialsProvider(EnvironmentVariableCredentialsProvider.create())
                .httpClientBuilder(NettyNioAsyncHttpClient.builder().protocol(Protocol.HTTP1_1))
                .build();
    }

    @Override
    public void processRecords(ProcessRecordsInput input) {
        STOP.readLock().lock();
        try {
            for (KinesisClientRecord record : input.records()) {
                int size = record.data().remaining();
                byte[] line = new byte[size + 1];
                record.data().get(line, 0, size);
                line[size] = '\n';
                file.write(line);
            }
            checkpoint(input.checkpointer());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        } finally {
            STOP.readLock().unlock();
        }
    }

    @Override
    public void shardEnded(ShardEndedInput input) {
        checkpoint(input.checkpointer());
    }

    @Override
    public void shutdownRequested(ShutdownRequestedInput input) {}

    @Override
    public void initialize(InitializationInput input) {}

    @Override
    public void leaseLost(LeaseLostInput input) {}

    private static void checkpoint(RecordProcessorCheckpointer checkpointer) {
        try {
            checkpointer.checkpoint();
        } catch (ShutdownException e) {
            System.err.println("not checkpointed: the lease was lost");
        } catch (InvalidStateException e) {
            throw new IllegalStateException(e);
        }
    }
}
