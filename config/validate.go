package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/layout"
	"s3-loader/internal/stream"
)

// complete fills in the defaults that depend on the host or on another setting.
func (l *loader) complete(c *Config) {
	if c.Input.WorkerIdentifier == "" {
		c.Input.WorkerIdentifier, _ = l.hostName()
	}
	c.completePurpose()
	l.completeRetrieval(&c.Input.RetrievalMode)
	l.completeGood(c.Purpose, &c.Output.Good)
	c.completePartitions()
	l.completeIglu(c)
	l.completeRule(c)
	c.Output.Retired = withoutRepeats(c.Output.Retired)
	c.Output.Bad.KMSKeyID = cmp.Or(c.Output.Bad.KMSKeyID, c.Output.Good.KMSKeyID)
	prometheus := &c.Monitoring.Metrics.Prometheus
	prometheus.Tags = l.prometheusLabels(prometheus.Tags)
	if c.Input.InitialPosition.Type != AtTimestamp {
		c.Input.InitialPosition.Timestamp = time.Time{}
	}
}

// defaultLimitWhenBehind is the default of maxRecordsWhenBehind. It is maxRecords if someone has changed that,
// and otherwise Kinesis's own limit. Many files set maxRecords only to repeat its default.
func defaultLimitWhenBehind(maxRecords int) int {
	const kinesisLimit = 10_000
	if maxRecords == Defaults().Input.RetrievalMode.MaxRecords {
		return kinesisLimit
	}
	return maxRecords
}

func (l *loader) completeRetrieval(mode *RetrievalMode) {
	const limitKey, behindKey = "input.retrievalMode.maxRecords", "input.retrievalMode.maxRecordsWhenBehind"
	switch {
	case mode.MaxRecordsWhenBehind == 0:
		mode.MaxRecordsWhenBehind = defaultLimitWhenBehind(mode.MaxRecords)
	case mode.MaxRecordsWhenBehind < mode.MaxRecords:
		l.refuse(behindKey, "%d is below %s, which is %d; raise it, or lower that", mode.MaxRecordsWhenBehind, limitKey, mode.MaxRecords)
	}
}

func (l *loader) completeGood(purpose Purpose, good *Good) {
	switch {
	case good.Table != "" && good.Path == "" && !l.refused["output.good.path"]:
		good.PartitionFormat = ""
	case purpose == SelfDescribing && !l.isSet(formatKey):
		good.PartitionFormat = "{vendor}.{schema}"
	}
}

// validate checks the rules that involve more than one value.
func (l *loader) validate(c *Config) {
	l.require("purpose", string(c.Purpose), "ENRICHED_EVENTS, SELF_DESCRIBING, JSON or TEXT")
	l.validateRecords(c.Purpose, c.Records)
	l.validateScrubbing(c)
	if !l.withoutInput {
		l.validateInput(c.Input)
	}
	l.validateMirror(c)
	good := l.validateGood(c.Output.Good)
	l.validateBad(c.Output, c.Input, good)
	l.validateFolders(c, good)
	l.validateRetired(c.Output, good)
	l.validateTables(c)
	l.validateSchema(c)
	l.validateColumnTypes(columnTypesKey, c.Output.Good.ColumnTypes)
	if d := c.Decompression; d.MaxBytesSinglePayload > d.MaxBytesPerRecord {
		l.warnAbout("decompression.maxBytesSinglePayload", "%d is out of reach, because decompression.maxBytesPerRecord is %d; raise that too", d.MaxBytesSinglePayload, d.MaxBytesPerRecord)
	}
	l.validateMonitoring(c.Monitoring)
}

func (l *loader) require(key, value, what string) {
	if value == "" {
		l.refuse(key, "missing; set it, or %s, to %s", variableFor(key), what)
	}
}

func (l *loader) validateInput(in Input) {
	const maxConsumerName = 128
	l.require("input.streamName", in.StreamName, "the name of the Kinesis stream")
	l.require("input.workerIdentifier", in.WorkerIdentifier, "a name for this worker, as the host has none")
	if in.InitialPosition.Type == AtTimestamp {
		l.validateStartingTime(in.InitialPosition.Timestamp)
	}
	if in.RetrievalMode.Type == FanOut && len(in.AppName) > maxConsumerName {
		l.refuse("input.appName", "%s is too long to name a fan-out consumer; use %d characters at most", quote(in.AppName), maxConsumerName)
	}
	l.validateBackoff("input.checkpointThrottledBackoffPolicy", in.CheckpointThrottledBackoffPolicy)
}

// validateStartingTime refuses a mistyped date, since the leases would keep it after the config is corrected.
func (l *loader) validateStartingTime(start time.Time) {
	const key = "input.initialPosition.timestamp"
	switch now := time.Now().UTC(); {
	case start.IsZero():
		l.refuse(key, `missing; AT_TIMESTAMP needs a time such as "2024-01-31T00:00:00Z"`)
	case start.After(now.Add(stream.MaxStartAhead)):
		l.refuse(key, "%q is more than a day ahead, so every record until then would be skipped; correct it, as it is now %s",
			start.Format(time.RFC3339), now.Format(time.RFC3339))
	}
}

func (l *loader) validateBackoff(key string, b Backoff) {
	if b.MinBackoff > b.MaxBackoff && !l.refused[key+".maxBackoff"] {
		l.refuse(key+".minBackoff", "%q is above maxBackoff, which is %q; lower it, or raise that", formatDuration(b.MinBackoff), formatDuration(b.MaxBackoff))
	}
}

// location is zero for a path that is empty or wrong.
func (l *loader) location(key, path string) layout.Location {
	loc, err := layout.ParseLocation(path)
	if err != nil && path != "" {
		l.refuse(key, "%s: %v", quote(path), err)
	}
	return loc
}

func (l *loader) validateGood(good Good) layout.Location {
	if good.Table == "" && !l.refused[goodTableKey] {
		l.require("output.good.path", good.Path, `a folder such as "s3://bucket/prefix", or set `+goodTableKey)
	}
	loc := l.location("output.good.path", good.Path)
	// A folder may well be named dd or MM, so only a year together with a month counts as a date pattern here.
	if dated := layout.Respell(loc.Prefix); strings.Contains(dated, "{yyyy}") && strings.Contains(dated, "{MM}") {
		l.warnAbout("output.good.path", "%s has a date pattern, which is plain text in a path; move the dated folders to %s, spelt as in %s",
			quote(good.Path), formatKey, quote(dated))
	}
	return loc
}

func (l *loader) validateBad(out Output, in Input, good layout.Location) {
	const streamKey, pathKey = "output.bad.streamName", "output.bad.path"
	bad := out.Bad
	hasNoPathOrTable := bad.Path == "" && bad.Table == "" && !l.refused[pathKey] && !l.refused[badTableKey]
	if hasNoPathOrTable && bad.StreamName == "" {
		l.refuse(streamKey, "missing; bad rows need a Kinesis stream here, an S3 folder in %s, or a table in %s", pathKey, badTableKey)
	}
	l.validateBadStream(bad, in)
	if loc := l.location(pathKey, bad.Path); loc.Bucket != "" && loc == good {
		l.refuse(pathKey, "%s is also output.good.path, so bad rows would mix with the archive; name another folder", quote(bad.Path))
	}
	l.validateBackoff("output.bad.throttledBackoffPolicy", bad.ThrottledBackoffPolicy)
	if hasNoPathOrTable && out.Good.Path == "" && !l.refused["output.good.path"] && !l.refused[goodTableKey] {
		l.refuse(streamKey, "a bad row that is too big for the stream could be kept nowhere; also set %s or %s", badTableKey, pathKey)
	}
}

func (l *loader) validateMonitoring(m Monitoring) {
	l.validateEMF(m.Metrics.EMF)
	if m.Pprof.Enabled && m.Pprof.Port != 0 && m.Pprof.Port == m.HealthProbe.Port {
		l.refuse("monitoring.pprof.port", "%d is also monitoring.healthProbe.port; choose another", m.Pprof.Port)
	}
	if strings.Contains(m.Sentry.DSN, "//"+mask+"@") {
		l.warnAbout("monitoring.sentry.dsn", "still masked by print-config, so nothing will reach Sentry; put the real DSN back")
	}
}

// validateBadStream keeps the loader from reading its own bad rows. The bad stream is in the loader's own
// account, which no setting names, so an account in the input's ARN or role does not tell the two apart.
func (l *loader) validateBadStream(bad Bad, in Input) {
	const key, remedy = "output.bad.streamName", "name another stream, or use output.bad.path"
	if bad.StreamName == "" || bad.StreamName != in.BareStreamName() {
		return
	}
	ownRegion := cmp.Or(l.variables["AWS_REGION"], l.variables["AWS_DEFAULT_REGION"])
	otherRegion := ownRegion != "" && in.StreamRegion() != "" && in.StreamRegion() != ownRegion
	otherEndpoint := l.kinesisEndpoint(bad.CustomEndpoint) != l.kinesisEndpoint(in.CustomEndpoint)
	switch {
	case otherRegion, otherEndpoint:
	case in.StreamRegion() == "" && in.RoleARN == "":
		l.refuse(key, "%s is the input stream, so the loader would read its own bad rows; %s", quote(bad.StreamName), remedy)
	default:
		l.refuse(key, "%s may be the input stream, as the config does not show that the loader runs in another "+
			"account or AWS_REGION, and then it would read its own bad rows; %s", quote(bad.StreamName), remedy)
	}
}

// kinesisEndpoint is the URL that a client will call, in one spelling, or empty for AWS itself.
func (l *loader) kinesisEndpoint(custom string) string {
	endpoint := cmp.Or(custom, l.variables["AWS_ENDPOINT_URL_KINESIS"], l.variables["AWS_ENDPOINT_URL"])
	return strings.ToLower(strings.TrimRight(endpoint, "/"))
}

func withoutRepeats(destinations []string) (distinct []string) {
	seen := map[string]bool{}
	for _, destination := range destinations {
		if !seen[destination] {
			distinct = append(distinct, destination)
		}
		seen[destination] = true
	}
	return distinct
}

func (l *loader) validateRetired(out Output, good layout.Location) {
	const retiredKey = "output.retired"
	if good.Bucket != "" && slices.Contains(out.Retired, good.String()) {
		l.refuse(retiredKey, "%s is also output.good.path, which is still loaded; remove it from one of the two", quote(good.String()))
	}
	if out.Good.Table != "" && slices.Contains(out.Retired, out.Good.Table) {
		// A table that moves to another catalog keeps its name.
		l.warnAbout(retiredKey, "%s is also %s, so this retires only a table of that name in another catalog", quote(out.Good.Table), goodTableKey)
	}
}
