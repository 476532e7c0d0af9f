# Archives a stream of Snowplow enriched events.
# Every key that has an effect is here. Those commented out are examples; the others show their defaults,
# unless they are required or name another. docs/configuration.md has the details.

# Required: ENRICHED_EVENTS, SELF_DESCRIBING, JSON or TEXT.
purpose: ENRICHED_EVENTS

records:
  # With an Iglu resolver, the zone of entities' times that have none. Without it, those are bad rows.
  #timeZone: Europe/Berlin

input:
  # Required: the stream's name or its ARN.
  streamName: snowplow-enriched

  # A role for the stream alone, as for one in another account.
  #roleArn: "arn:aws:iam::123456789012:role/stream-reader"

  # For FanOut, a consumer that the stream's owner has registered.
  #consumerArn: "arn:aws:kinesis:us-east-1:123456789012:stream/snowplow-enriched/consumer/loader:1767225600"

  # The DynamoDB lease table; each loader needs its own. Default: snowplow-s3-loader.
  appName: s3-loader-enriched

  # The lease owner's name. Default: the host name.
  #workerIdentifier: worker-1

  # Where a shard with no checkpoint starts.
  initialPosition:
    # TRIM_HORIZON, LATEST or AT_TIMESTAMP.
    type: TRIM_HORIZON

    # Required with AT_TIMESTAMP.
    #timestamp: "2026-01-31T00:00:00Z"

  retrievalMode:
    # Polling or FanOut.
    type: Polling

    # Records in one call, and how far that rises for a shard that is behind and has small records.
    maxRecords: 750
    maxRecordsWhenBehind: 10000

    # The pace of a shard that has caught up.
    idleTimeBetweenReads: 1500 millis

  # A lease that is not renewed for this long may be taken.
  leaseDuration: 10 seconds

  # Times the CPUs: leases taken from a Java KCL worker in one round.
  maxLeasesToStealAtOneTimeFactor: 2

  # The longest wait between storing records and checkpointing them.
  debounceCheckpoints: 10 seconds

  checkpointThrottledBackoffPolicy:
    minBackoff: 100 millis
    maxBackoff: 1 second

  # Attempts for each Kinesis or DynamoDB call, and the time for each.
  maxRetries: 10
  apiCallAttemptTimeout: 15 seconds

  # For emulators and private endpoints.
  #customEndpoint: "http://localhost:4566"
  #dynamodbCustomEndpoint: "http://localhost:4566"

output:
  good:
    # Required: a path, a table, or both.
    path: s3://amzn-s3-demo-bucket/enriched

    # An Iceberg table, and its partitions. These are the default ones.
    #table: snowplow.events
    #partitionBy: ["day(load_tstamp)", "event_name"]

    # Schemas stop adding columns to the table at this many, nested fields included.
    maxColumns: 2000

    # Folders below the path. Default: none.
    partitionFormat: "date={yyyy}-{MM}-{dd}"

    # The time that fills those tokens: upload, arrival, collector, or record for records.timeField.
    partitionTime: upload

    # Starts each file name, with no separator added.
    #filenamePrefix: events-

    # gzip or zstd.
    compressionType: gzip

    # From 1, the fastest, to 9, the smallest.
    compressionLevel: 5

    # auto stores each record once in the objects of both paths, if the role may read them and the store has conditional writes.
    # true refuses to start otherwise. With false, a crash can repeat records.
    exactlyOnce: auto

    # By default the bucket's own settings apply.
    #kmsKeyId: alias/archive
    #storageClass: INTELLIGENT_TIERING
    #acl: bucket-owner-full-control

    # For other stores that speak S3, which mostly need pathStyle too.
    #customEndpoint: "http://localhost:9000"
    pathStyle: false

  # Paths and tables that this appName once loaded, and is meant to load no more.
  #retired: ["s3://amzn-s3-demo-bucket/old", "snowplow.old"]

  # Where records that cannot be loaded go. Required: a stream, a path or a table, or several.
  bad:
    streamName: snowplow-bad-rows
    #path: s3://amzn-s3-demo-bucket/loader-failures
    #table: snowplow.loader_failures

    # For the path. Default: the key of output.good.
    #kmsKeyId: alias/bad-rows

    # The rest is for the stream. These two bound one PutRecords call.
    recordLimit: 500
    byteLimit: 5242880

    # A row this large is kept whole elsewhere, and the stream is told where.
    maxRecordSize: 1000000

    maxRetries: 10

    throttledBackoffPolicy:
      minBackoff: 100 millis
      maxBackoff: 1 second

    #customEndpoint: "http://localhost:4566"

# For output.good.table and output.bad.table.
iceberg:
  catalog:
    # Required with a table: glue, s3tables, rest or local.
    #type: rest

    # An s3:// folder for glue, a table bucket's ARN for s3tables, the server's own name for rest, a folder for local.
    #warehouse: analytics

    # Required for rest.
    #uri: "https://catalog.example.com/api/catalog"

    # For the catalog's client. Give secrets through the environment.
    #properties: { scope: catalog }

  # Compaction, snapshot expiry and orphan removal.
  maintenance:
    # In a table that the loader did not create, auto expires only its own snapshots, by age. Also true or false.
    enabled: auto
    interval: 10 minutes
    targetFileSize: 512 MiB

    # A snapshot beyond either limit expires.
    snapshotMaxAge: 120 hours
    maxSnapshots: 1000

    # Files that the loader wrote and no snapshot uses are deleted at this age.
    orphanMinAge: 3 days

# A batch is stored when it reaches either limit.
batching:
  # Compressed bytes of all shards. Memory use follows this.
  maxBytes: 64 MiB
  maxDelay: 2 minutes

# Times the CPUs: fetches unpacked at once.
cpuParallelismFactor: 1

# Times the CPUs: uploads at once, as far as memory allows.
uploadParallelismFactor: 2

decompression:
  # Decoded bytes handled at a time.
  maxBytesInBatch: 5 MiB

  # One record inside a compressed Kinesis record.
  maxBytesSinglePayload: 10 MB

  # All that one Kinesis record expands to.
  maxBytesPerRecord: 128 MiB

monitoring:
  metrics:
    statsd:
      # Setting this turns statsd on.
      #hostname: localhost
      port: 8125
      period: 60 seconds
      prefix: snowplow.s3loader
      #tags: { env: prod }

    prometheus:
      # Labels for every series at /metrics.
      #tags: { env: prod }

    # CloudWatch's embedded metric format, on stdout.
    emf:
      enabled: false
      namespace: s3-loader
      period: 60 seconds
      #dimensions: { Stream: snowplow-enriched }

  sentry:
    # Setting this turns Sentry on.
    #dsn: "https://key@sentry.example.com/1"
    #environment: prod
    #tags: { team: data }

  # Serves health, /status and /metrics.
  healthProbe:
    host: 0.0.0.0
    port: 8000

    # Being stuck for this long is unhealthy.
    unhealthyLatency: 2 minutes

  pprof:
    enabled: false
    host: 127.0.0.1
    port: 6060

  logging:
    # debug, info, warn or error.
    level: info

    # json, console, or auto for console on a terminal.
    format: auto

# The time to store what is buffered after SIGTERM. Keep it below the platform's grace period.
shutdownTimeout: 25 seconds

# With output.good.table: a column for each entity, as in Snowplow's Lake Loader.
# A table that has such columns needs this, unless output.good.schema is none.
iglu:
  # A resolver file, which is what --iglu-config sets. Or else the resolver itself.
  #config: /etc/s3-loader/resolver.json
  #resolver: { schema: "iglu:com.snowplowanalytics.iglu/resolver-config/jsonschema/1-0-3", data: { repositories: [{ name: local, connection: { embedded: { path: /etc/iglu } } }] } }

  # These are not looked up and get no column.
  #skipSchemas: ["iglu:com.acme/debug/jsonschema/1-*-*"]
