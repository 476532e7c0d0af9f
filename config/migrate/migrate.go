// Package migrate converts a config of Snowplow's S3 Loader 2.x into one that this loader reads.
package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"s3-loader/config"
	"s3-loader/config/source"
)

// File returns the converted config as HOCON, and notes on what changed or was dropped.
//
// Substitutions of environment variables stay substitutions. environ is used to check the result.
// A variable's value is written into the result only if that value itself needs converting, and a note then says so.
func File(path string, environ []string) (converted string, notes []string, err error) {
	data, err := source.ReadFile(path)
	if err != nil {
		return "", nil, fmt.Errorf("read the config: %w", err)
	}
	old, err := readSettings(path, data)
	if err != nil {
		return "", nil, err
	}
	m := &migration{old: old, variables: config.Variables(environ)}
	if err := m.convert(); err != nil {
		return "", nil, fmt.Errorf("convert %s: %w", path, err)
	}
	converted = render(m.converted)
	if err := m.check(converted); err != nil {
		return "", nil, fmt.Errorf("convert %s: the result would not load, so mend the original: %w", path, err)
	}
	return converted, m.notes, nil
}

// migration moves settings from old to converted.
type migration struct {
	// old holds the settings that have not been converted yet, by lower-case key.
	old       map[string]setting
	converted []setting
	variables map[string]string
	notes     []string
}

func (m *migration) note(format string, args ...any) {
	m.notes = append(m.notes, fmt.Sprintf(format, args...))
}

// take removes a setting from old. It is empty if the file lacks the key.
func (m *migration) take(key string) setting {
	s := m.old[strings.ToLower(key)]
	delete(m.old, strings.ToLower(key))
	return s
}

// set writes a key, unless a half-converted file has it already.
func (m *migration) set(key string, values ...text) {
	if existing := m.take(key); existing.isSet() {
		if len(values) > 0 && !slices.Equal(values, existing.values) {
			m.note("%s is already set, and wins over its 2.x key", key)
		}
		values = existing.values
	}
	if len(values) > 0 {
		m.converted = append(m.converted, setting{path: strings.Split(key, "."), values: values})
	}
}

// move renames a key, and reports whether the file has it.
func (m *migration) move(from, to string) bool {
	s := m.take(from)
	m.set(to, s.values...)
	return s.isSet()
}

// drop removes a key or a section, and says why.
func (m *migration) drop(key, reason string) {
	before := len(m.old)
	maps.DeleteFunc(m.old, func(old string, _ setting) bool { return strings.HasPrefix(old+".", strings.ToLower(key)+".") })
	if len(m.old) < before {
		m.note("%s is dropped: %s", key, reason)
	}
}

// rewrite converts a setting's values. What a variable holds cannot be rewritten, so if that needs
// converting too, its present value takes the substitution's place. rule says what such a value must be.
func (m *migration) rewrite(s setting, rule string, convert func(text) text) []text {
	rewritten := setting{}
	for _, value := range s.values {
		rewritten.values = append(rewritten.values, convert(value))
	}
	if len(s.variables()) == 0 {
		return rewritten.values
	}
	before, known := s.valueWith(m.variables)
	if after, _ := rewritten.valueWith(m.variables); known && after != convert(before) {
		m.notePinned(s)
		return []text{convert(before)}
	}
	m.note("%s still reads %s, whose value is not converted: %s", s.key(), strings.Join(s.variables(), " and "), rule)
	return rewritten.values
}

func (m *migration) notePinned(s setting) {
	m.note("%s no longer reads %s: its value in this environment needed converting, so it is written out; check that it suits the deployment",
		s.key(), strings.Join(s.variables(), " and "))
}

// keepTheRest carries over the keys that mean the same in both versions.
func (m *migration) keepTheRest() {
	for _, key := range slices.Sorted(maps.Keys(m.old)) {
		if s := m.old[key]; config.IsSetting(key) {
			m.converted = append(m.converted, s)
		} else {
			m.note("%q is dropped: it is not a setting of either version, and any use of it in a substitution is written out", s.key())
		}
	}
}

// check loads the result with the variables that it reads and no others.
func (m *migration) check(converted string) error {
	var environ, unset []string
	var all setting
	for _, s := range m.converted {
		all.values = append(all.values, s.values...)
	}
	for _, name := range all.variables() {
		if value, set := m.variables[name]; set {
			environ = append(environ, name+"="+value)
		} else if name != "HOSTNAME" { // the loader resolves that one itself
			unset = append(unset, name)
		}
	}
	_, warnings, err := config.Parse("converted config", []byte(converted), environ)
	if err != nil && len(unset) > 0 {
		m.note("the result could not be checked without %s; run `s3-loader print-config` on it in the deployment's environment", strings.Join(unset, ", "))
		return nil
	}
	m.notes = append(m.notes, warnings...)
	return err
}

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
	purpose, _ := s.valueWith(m.variables)
	successor, explanation := m.successorOfRaw()
	m.set("purpose", m.rewrite(s, "RAW must become "+string(successor), replacing("RAW", text(successor)))...)
	switch {
	case purpose.is("RAW"):
		m.note("purpose RAW becomes %s, %s", successor, explanation)
	case purpose.is(string(config.SelfDescribing)):
		m.note("a record with no valid schema now becomes a bad row, where 2.x stored it under unknown.unknown")
	}
	return purpose
}

// successorOfRaw is TEXT where 2.x wrote lines. Its LZO blocks could hold binary records, which TEXT would damage in silence.
func (m *migration) successorOfRaw() (successor config.Purpose, explanation string) {
	const notText = "and not TEXT, because %s. Its blocks kept each record whole, even a binary (Thrift) one, which TEXT would cut at " +
		"each byte that is a line break. Such a record now becomes a bad row, so do not use this config for a collector's raw stream. " +
		"If the records are text, write TEXT"
	compression := m.old["output.s3.compression"]
	switch value, known := compression.valueWith(m.variables); {
	case value.is("LZO"):
		return config.EnrichedEvents, fmt.Sprintf(notText, "output.s3.compression is LZO")
	case !known && compression.isSet():
		return config.EnrichedEvents, fmt.Sprintf(notText, "output.s3.compression reads a variable that is not set here, and may be LZO")
	}
	return config.Text, "which stores lines of text as RAW did, except that it ends each with LF alone, drops blank ones, " +
		"and unpacks compressed records. It would cut a binary (Thrift) record at each byte that is a line break, " +
		"so do not use this config for a collector's raw stream"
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
	if value, _ := compression.valueWith(m.variables); value.is("LZO") {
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
