package migrate

import (
	"errors"
	"strings"

	"s3-loader/config"
)

// convert goes through the keys of 2.x in the order of the output.
func (m *migration) convert() error {
	if !m.hasOldKey() {
		return errors.New("it has no key of Snowplow's 2.x, so there is nothing to convert; check it with `s3-loader print-config`")
	}
	purpose := m.convertPurpose()
	badEndpoint := m.convertInput()
	if err := m.convertLayout(purpose); err != nil {
		return err
	}
	m.convertS3()
	m.move("output.bad.streamName", "output.bad.streamName")
	m.set("output.bad.customEndpoint", badEndpoint...)
	m.convertBuffer()
	m.convertMonitoring()
	m.drop("region", "set AWS_REGION to it, unless the loader runs in that region on EC2, ECS or EKS")
	m.keepTheRest()
	return nil
}

func (m *migration) hasOldKey() bool {
	for key := range m.old {
		for _, old := range []string{
			"region", "input.position", "input.maxrecords", "output.s3", "buffer", "monitoring.snowplow", "monitoring.metrics.cloudwatch",
		} {
			if strings.HasPrefix(key+".", old+".") {
				return true
			}
		}
	}
	return false
}

// replacing converts one word, in any letter case, into another.
func replacing(word string, with text) func(text) text {
	return func(value text) text {
		if value.is(word) {
			return with
		}
		return value
	}
}

// convertPurpose returns the purpose, or nothing if an unset variable holds it.
func (m *migration) convertPurpose() text {
	s := m.take("purpose")
	purpose, _ := s.under(m.variables)
	m.set("purpose", m.rewrite(s, "RAW must become ENRICHED_EVENTS", replacing("RAW", text(config.EnrichedEvents)))...)
	switch {
	case purpose.is("RAW"):
		m.note("purpose RAW becomes ENRICHED_EVENTS, which stores any one-line record unchanged. A binary (Thrift) record " +
			"with a line break in it becomes a bad row, so do not use this config for a collector's raw stream")
	case purpose.is(string(config.SelfDescribing)):
		m.note("a record with no valid schema now becomes a bad row, where 2.x stored it under unknown.unknown")
	}
	return purpose
}

// withScheme gives an endpoint the scheme that the Java SDK assumed.
func withScheme(endpoint text) text {
	if endpoint == "" || endpoint.startsWithVariable() || strings.Contains(string(endpoint), "://") {
		return endpoint
	}
	return "https://" + endpoint
}

func (m *migration) takeEndpoint(key string) []text {
	return m.rewrite(m.take(key), "it must start with http:// or https://", withScheme)
}

// convertInput returns the Kinesis endpoint, which in 2.x served the bad stream too.
func (m *migration) convertInput() []text {
	m.move("input.streamName", "input.streamName")
	if m.move("input.appName", "input.appName") {
		m.note("input.appName is kept, so the loader resumes from the same lease table; stop 2.x before you start it")
	}
	if at := m.take("input.position.AT_TIMESTAMP.timestamp"); at.isSet() {
		m.set("input.initialPosition.type", text(config.AtTimestamp))
		m.set("input.initialPosition.timestamp", at.values...)
	}
	m.move("input.position", "input.initialPosition.type")
	m.move("input.maxRecords", "input.retrievalMode.maxRecords")
	endpoint := m.takeEndpoint("input.customEndpoint")
	m.set("input.customEndpoint", endpoint...)
	return endpoint
}

func (m *migration) convertS3() {
	compression := m.take("output.s3.compression")
	m.set("output.good.compressionType", m.rewrite(compression, "LZO must become gzip", replacing("LZO", "gzip"))...)
	if value, _ := compression.under(m.variables); value.is("LZO") {
		m.note("output.s3.compression LZO becomes gzip: objects are .gz files of lines, not .lzo blocks with an index, so their readers must change")
	}
	if endpoint := m.takeEndpoint("output.s3.customEndpoint"); len(endpoint) > 0 {
		m.set("output.good.customEndpoint", endpoint...)
		m.set("output.good.pathStyle", "true")
		m.note("output.s3.customEndpoint becomes output.good.customEndpoint, with pathStyle, which most other stores need; Snowplow's 3.x has neither key")
	}
	m.drop("output.s3.maxTimeout", "an upload is retried until it succeeds, while the loader reports itself unhealthy")
	m.drop("output.s3.dateFormat", "it never had an effect; output.good.partitionFormat makes folders by date")
}

func (m *migration) convertBuffer() {
	if m.move("buffer.byteLimit", "batching.maxBytes") {
		m.note("buffer.byteLimit becomes batching.maxBytes with the same number, but that counts compressed bytes of all shards " +
			"together, where 2.x counted uncompressed bytes of each shard; remove the key to get the default of 64 MiB")
	}
	limit := m.take("buffer.timeLimit")
	for i, value := range limit.values {
		// A variable needs no unit, since a bare number counts milliseconds in both versions.
		if digits.MatchString(string(value)) {
			limit.values[i] += " milliseconds"
		}
	}
	m.set("batching.maxDelay", limit.values...)
	m.drop("buffer.recordLimit", "batching.maxBytes and batching.maxDelay end a batch")
}

func (m *migration) convertMonitoring() {
	m.drop("monitoring.snowplow", "the loader sends no tracking events")
	m.drop("monitoring.metrics.cloudWatch", "the KCL's metrics are gone; monitoring.metrics.emf.enabled sends the loader's own to CloudWatch")
	if m.old["monitoring.metrics.statsd.hostname"].isSet() {
		m.note("statsd metrics are now sent once each monitoring.metrics.statsd.period (60 seconds), not after each file")
		if !m.old["monitoring.metrics.statsd.prefix"].isSet() {
			m.note("statsd names gain the dot that 2.x left out: snowplow.s3loadercount becomes snowplow.s3loader.count")
		}
	}
	if !m.old["monitoring.healthprobe.port"].isSet() {
		m.note("the loader serves health and metrics on port 8000, where 2.x opened none; monitoring.healthProbe.port moves it")
	}
}
