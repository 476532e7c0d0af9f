// Package config turns a file and the environment into validated, typed settings.
package config

import (
	"time"

	"s3-loader/internal/columns"
	"s3-loader/internal/format"
)

// Config is every setting, after defaults and inheritance. Each koanf tag is the key as users
// write it. The other tags say what Load accepts: `as` names a form of value, `min` and `max`
// bound it, and `oneof` lists an enum's canonical spellings. A list's tags apply to each entry, and
// `like` is its example for messages. In a list of structs, a field may be `required`.
type Config struct {
	Purpose  Purpose  `koanf:"purpose" oneof:"ENRICHED_EVENTS SELF_DESCRIBING JSON TEXT"`
	Records  Records  `koanf:"records"`
	Input    Input    `koanf:"input"`
	Output   Output   `koanf:"output"`
	Iceberg  Iceberg  `koanf:"iceberg"`
	Iglu     Iglu     `koanf:"iglu"`
	Batching Batching `koanf:"batching"`
	// CPUParallelismFactor times the CPUs, rounded up, is how many fetches are unpacked at once.
	CPUParallelismFactor float64 `koanf:"cpuParallelismFactor"`
	// UploadParallelismFactor times the CPUs, rounded up, is how many uploads run at once.
	UploadParallelismFactor float64       `koanf:"uploadParallelismFactor"`
	Decompression           Decompression `koanf:"decompression"`
	Monitoring              Monitoring    `koanf:"monitoring"`
	ShutdownTimeout         time.Duration `koanf:"shutdownTimeout" min:"1s"`
}

// Purpose says what the stream's records are.
type Purpose string

const (
	EnrichedEvents Purpose = "ENRICHED_EVENTS"
	SelfDescribing Purpose = "SELF_DESCRIBING"
	JSON           Purpose = "JSON"
	Text           Purpose = "TEXT"
)

// Format is the purpose as the records' parser takes it.
func (p Purpose) Format() format.Purpose {
	switch p {
	case JSON:
		return format.JSON
	case SelfDescribing:
		return format.SelfDescribing
	case Text:
		return format.Text
	}
	return format.Enriched
}

// Shape is the kind of rows in the purpose's good table.
func (p Purpose) Shape() columns.Shape { return columns.Shape(p.Format()) }

// Input is the source stream and its lease table.
type Input struct {
	// StreamName is the stream's name or its ARN, as written.
	StreamName string `koanf:"streamName" as:"streamOrARN"`
	// RoleARN is an IAM role for this stream alone. Leases and destinations stay under the loader's own role.
	RoleARN string `koanf:"roleArn" as:"role"`
	// ConsumerARN is a fan-out consumer that the stream's owner has registered. Without it, the loader registers its own.
	ConsumerARN string `koanf:"consumerArn" as:"consumer"`
	// AppName names the lease table and the fan-out consumer.
	AppName string `koanf:"appName" as:"table"`
	// WorkerIdentifier is the lease owner's name.
	WorkerIdentifier                 string          `koanf:"workerIdentifier"`
	InitialPosition                  InitialPosition `koanf:"initialPosition"`
	RetrievalMode                    RetrievalMode   `koanf:"retrievalMode"`
	LeaseDuration                    time.Duration   `koanf:"leaseDuration" min:"1s"`
	MaxLeasesToStealAtOneTimeFactor  float64         `koanf:"maxLeasesToStealAtOneTimeFactor"`
	CheckpointThrottledBackoffPolicy Backoff         `koanf:"checkpointThrottledBackoffPolicy"`
	DebounceCheckpoints              time.Duration   `koanf:"debounceCheckpoints"`
	// MaxRetries counts the first attempt too.
	MaxRetries            int           `koanf:"maxRetries" min:"1" max:"1000000"`
	APICallAttemptTimeout time.Duration `koanf:"apiCallAttemptTimeout" min:"1ms"`
	// CustomEndpoint is Kinesis's URL for this stream only. Empty leaves the choice to the SDK.
	CustomEndpoint         string `koanf:"customEndpoint" as:"url"`
	DynamoDBCustomEndpoint string `koanf:"dynamodbCustomEndpoint" as:"url"`
}

// BareStreamName is the stream's name, also where StreamName is an ARN.
func (in Input) BareStreamName() string {
	if parts := streamARN.FindStringSubmatch(in.StreamName); parts != nil {
		return parts[2]
	}
	return in.StreamName
}

// StreamRegion is the region in StreamName if that is an ARN, and otherwise empty.
func (in Input) StreamRegion() string {
	if parts := streamARN.FindStringSubmatch(in.StreamName); parts != nil {
		return parts[1]
	}
	return ""
}

// InitialPosition is where a shard with no checkpoint starts.
type InitialPosition struct {
	Type PositionType `koanf:"type" oneof:"TRIM_HORIZON LATEST AT_TIMESTAMP"`
	// Timestamp is in UTC, and zero unless Type is AtTimestamp.
	Timestamp time.Time `koanf:"timestamp"`
}

// PositionType is spelt as Kinesis spells it.
type PositionType string

const (
	TrimHorizon PositionType = "TRIM_HORIZON"
	Latest      PositionType = "LATEST"
	AtTimestamp PositionType = "AT_TIMESTAMP"
)

// RetrievalMode is how shards are read. All but Type apply to Polling.
type RetrievalMode struct {
	Type                 RetrievalType `koanf:"type" oneof:"Polling FanOut"`
	MaxRecords           int           `koanf:"maxRecords" min:"1" max:"10000"`
	MaxRecordsWhenBehind int           `koanf:"maxRecordsWhenBehind" min:"1" max:"10000"`
	IdleTimeBetweenReads time.Duration `koanf:"idleTimeBetweenReads"`
}

// RetrievalType is polling or enhanced fan-out.
type RetrievalType string

const (
	Polling RetrievalType = "Polling"
	FanOut  RetrievalType = "FanOut"
)

// Backoff bounds the pause between retries.
type Backoff struct {
	MinBackoff time.Duration `koanf:"minBackoff" min:"1ms"`
	MaxBackoff time.Duration `koanf:"maxBackoff" min:"1ms"`
}

// Output is where records and bad rows go.
type Output struct {
	Good   Good   `koanf:"good"`
	Bad    Bad    `koanf:"bad"`
	Mirror Mirror `koanf:"mirror"`
	// Retired are the paths and tables that this AppName once loaded, and is meant to load no more.
	// A path is as layout.Location's String gives it, and a table is namespace.name.
	Retired []string `koanf:"retired" as:"destination" like:"[\"s3://bucket/prefix\", \"namespace.name\"]"`
}

// Good is the destination of good records. At least one of Path and Table is set.
// Its S3 options also serve Bad.Path and the tables' files.
type Good struct {
	Path string `koanf:"path"`
	// Table is an Iceberg table, as namespace.name. With a {.field} in it, each value has a table.
	Table string `koanf:"table" as:"icebergOrRule"`
	// MaxTables and OnlyTables bound those tables.
	MaxTables  int      `koanf:"maxTables" min:"1" max:"10000"`
	OnlyTables []string `koanf:"onlyTables" like:"[\"app.order_*\", \"app.searched\"]"`
	// PartitionBy already holds the purpose's default if Table is set. Empty means unpartitioned.
	PartitionBy []columns.Partition `koanf:"partitionBy" as:"partition" like:"[\"day(load_tstamp)\", \"event_name\"]"`
	// Schema types a table of JSON records. It is a file's path, the ARN of a Glue schema or registry, InferSchema or NoSchema.
	Schema string `koanf:"schema" as:"schema"`
	// ColumnTypes are in order, and need a Schema.
	ColumnTypes []ColumnType `koanf:"columnTypes" like:"[{ match = \"*_id\", type = long }]"`
	// MaxColumns is where schemas stop adding to the table. It counts leaf fields.
	MaxColumns int `koanf:"maxColumns" min:"1" max:"100000"`
	// PartitionFormat already holds the purpose's default. Empty means no directory.
	PartitionFormat  string        `koanf:"partitionFormat"`
	PartitionTime    PartitionTime `koanf:"partitionTime" oneof:"upload collector arrival record"`
	FilenamePrefix   string        `koanf:"filenamePrefix"`
	CompressionType  string        `koanf:"compressionType" oneof:"gzip zstd"`
	CompressionLevel int           `koanf:"compressionLevel" min:"1" max:"9"`
	// ExactlyOnce is for the objects of both paths.
	ExactlyOnce string `koanf:"exactlyOnce" oneof:"auto true false"`
	KMSKeyID    string `koanf:"kmsKeyId" as:"kms"`
	// StorageClass and ACL are spelt as S3 spells them, or empty for the bucket's own choice.
	StorageClass   string `koanf:"storageClass" oneof:"STANDARD STANDARD_IA ONEZONE_IA INTELLIGENT_TIERING GLACIER_IR GLACIER DEEP_ARCHIVE REDUCED_REDUNDANCY EXPRESS_ONEZONE"`
	ACL            string `koanf:"acl" oneof:"private bucket-owner-full-control bucket-owner-read authenticated-read aws-exec-read public-read public-read-write"`
	CustomEndpoint string `koanf:"customEndpoint" as:"url"`
	PathStyle      bool   `koanf:"pathStyle"`
}

// PartitionTime is the clock that fills the time tokens of a partition.
type PartitionTime string

const (
	UploadTime    PartitionTime = "upload"
	CollectorTime PartitionTime = "collector"
	ArrivalTime   PartitionTime = "arrival"
	RecordTime    PartitionTime = "record"
)

// Bad is the destination of bad rows. At least one of StreamName, Path and Table is set.
type Bad struct {
	StreamName string `koanf:"streamName" as:"stream"`
	Path       string `koanf:"path"`
	Table      string `koanf:"table" as:"iceberg"`
	// KMSKeyID encrypts objects under Path. It already holds Good.KMSKeyID unless set itself.
	KMSKeyID               string  `koanf:"kmsKeyId" as:"kms"`
	ThrottledBackoffPolicy Backoff `koanf:"throttledBackoffPolicy"`
	RecordLimit            int     `koanf:"recordLimit" min:"1" max:"500"`
	ByteLimit              int     `koanf:"byteLimit" as:"size" min:"1" max:"10MiB"`
	MaxRecordSize          int     `koanf:"maxRecordSize" as:"size" min:"1000" max:"10MiB"`
	// MaxRetries counts the first attempt too.
	MaxRetries int `koanf:"maxRetries" min:"1" max:"1000000"`
	// CustomEndpoint is Kinesis's URL for StreamName. It is not inherited from Input.
	CustomEndpoint string `koanf:"customEndpoint" as:"url"`
}

// Batching says when the buffer is sealed.
type Batching struct {
	// MaxBytes counts compressed bytes. One PutObject takes at most 5 GiB.
	MaxBytes int64         `koanf:"maxBytes" as:"size" min:"1" max:"4GiB"`
	MaxDelay time.Duration `koanf:"maxDelay" min:"1ms"`
}

// Decompression limits what a compressed Kinesis record may expand to.
type Decompression struct {
	// MaxBytesInBatch is how many decoded bytes are handled at a time. It does not change the output.
	MaxBytesInBatch int `koanf:"maxBytesInBatch" as:"size" min:"1"`
	// MaxBytesSinglePayload limits each inner record. A size_violation cannot state more than 1 GiB.
	MaxBytesSinglePayload int `koanf:"maxBytesSinglePayload" as:"size" min:"1" max:"1GiB"`
	// MaxBytesPerRecord limits all of them together.
	MaxBytesPerRecord int `koanf:"maxBytesPerRecord" as:"size" min:"1" max:"1GiB"`
}

// Monitoring is everything that reports on the loader.
type Monitoring struct {
	Metrics     Metrics     `koanf:"metrics"`
	Sentry      Sentry      `koanf:"sentry"`
	HealthProbe HealthProbe `koanf:"healthProbe"`
	Pprof       Pprof       `koanf:"pprof"`
	Logging     Logging     `koanf:"logging"`
}

// Metrics holds the settings of each metrics format.
type Metrics struct {
	Statsd     Statsd     `koanf:"statsd"`
	Prometheus Prometheus `koanf:"prometheus"`
	EMF        EMF        `koanf:"emf"`
}

// Statsd is on when Hostname is set.
type Statsd struct {
	Hostname string            `koanf:"hostname" as:"host"`
	Port     int               `koanf:"port" min:"1" max:"65535"`
	Period   time.Duration     `koanf:"period" min:"1ms"`
	Tags     map[string]string `koanf:"tags"`
	Prefix   string            `koanf:"prefix"`
}

// Prometheus is always served, on the health port.
type Prometheus struct {
	// Tags are labels for every series. Load has made each name a valid label name.
	Tags map[string]string `koanf:"tags"`
}

// EMF is CloudWatch's embedded metric format, written to stdout.
type EMF struct {
	Enabled    bool              `koanf:"enabled"`
	Namespace  string            `koanf:"namespace"`
	Period     time.Duration     `koanf:"period" min:"1ms"`
	Dimensions map[string]string `koanf:"dimensions"`
}

// Sentry is on when DSN is set.
type Sentry struct {
	DSN         string            `koanf:"dsn" as:"dsn"`
	Environment string            `koanf:"environment"`
	Tags        map[string]string `koanf:"tags"`
}

// HealthProbe is the HTTP server for health, status and metrics. Port 0 picks a free port.
type HealthProbe struct {
	Host             string        `koanf:"host" as:"host"`
	Port             int           `koanf:"port" max:"65535"`
	UnhealthyLatency time.Duration `koanf:"unhealthyLatency" min:"1ms"`
}

// Pprof is Go's profiling server. Port 0 picks a free port.
type Pprof struct {
	Enabled bool   `koanf:"enabled"`
	Host    string `koanf:"host" as:"host"`
	Port    int    `koanf:"port" max:"65535"`
}

// Logging configures the log on stderr.
type Logging struct {
	// Level is spelt as zap spells it.
	Level string `koanf:"level" oneof:"debug info warn error"`
	// Format auto means console on a terminal, and JSON otherwise.
	Format string `koanf:"format" oneof:"auto json console"`
}

// Defaults returns the settings that hold when nothing is set. The required ones are empty, as
// are those whose default depends on the host or on another setting.
func Defaults() Config {
	backoff := Backoff{MinBackoff: 100 * time.Millisecond, MaxBackoff: time.Second}
	return Config{
		Records: Records{Envelope: NoEnvelope},
		Input: Input{
			AppName:                          "snowplow-s3-loader",
			InitialPosition:                  InitialPosition{Type: TrimHorizon},
			RetrievalMode:                    RetrievalMode{Type: Polling, MaxRecords: 750, IdleTimeBetweenReads: 1500 * time.Millisecond},
			LeaseDuration:                    10 * time.Second,
			MaxLeasesToStealAtOneTimeFactor:  2,
			CheckpointThrottledBackoffPolicy: backoff,
			DebounceCheckpoints:              10 * time.Second,
			MaxRetries:                       10,
			APICallAttemptTimeout:            15 * time.Second,
		},
		Output: Output{
			Good:   Good{MaxTables: 100, MaxColumns: 2000, PartitionTime: UploadTime, CompressionType: "gzip", CompressionLevel: 5, ExactlyOnce: "auto"},
			Bad:    Bad{ThrottledBackoffPolicy: backoff, RecordLimit: 500, ByteLimit: 5 << 20, MaxRecordSize: 1_000_000, MaxRetries: 10},
			Mirror: Mirror{Interval: time.Minute, Mode: "deletes", Retention: 7 * 24 * time.Hour, MaxTables: 1000},
		},
		Iceberg: Iceberg{Maintenance: Maintenance{
			Enabled: MaintainAuto, Interval: 10 * time.Minute, TargetFileSize: 512 << 20,
			SnapshotMaxAge: 120 * time.Hour, MaxSnapshots: 1000, OrphanMinAge: 72 * time.Hour,
		}},
		Batching:                Batching{MaxBytes: 64 << 20, MaxDelay: 2 * time.Minute},
		CPUParallelismFactor:    1,
		UploadParallelismFactor: 2,
		Decompression:           Decompression{MaxBytesInBatch: 5 << 20, MaxBytesSinglePayload: 10_000_000, MaxBytesPerRecord: 128 << 20},
		Monitoring: Monitoring{
			Metrics: Metrics{
				Statsd: Statsd{Port: 8125, Period: time.Minute, Prefix: "snowplow.s3loader"},
				EMF:    EMF{Namespace: "s3-loader", Period: time.Minute},
			},
			HealthProbe: HealthProbe{Host: "0.0.0.0", Port: 8000, UnhealthyLatency: 2 * time.Minute},
			Pprof:       Pprof{Host: "127.0.0.1", Port: 6060},
			Logging:     Logging{Level: "info", Format: "auto"},
		},
		ShutdownTimeout: 25 * time.Second,
	}
}
