package wiring

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// keyRules must go up in a release that would send any record to another object, or that changes the size of a fence.
// A worker that takes over from one with other rules then repeats its records, where it would have looked in the wrong place.
const keyRules = 1

// goodFingerprint covers all the settings that decide whether a record gives the good path a line, and in which object.
func (w Wiring) goodFingerprint(s schemas) string {
	cfg := w.Config
	good, records, limits := cfg.Output.Good, cfg.Records, cfg.Decompression
	takesGlueHeaders := s.lookups.Latest != nil
	return fingerprint(
		locationOf(good.Path), good.PartitionFormat, good.PartitionTime, good.FilenamePrefix, good.CompressionType,
		cfg.Purpose, records.Envelope, records.TimeField, records.TimeUnit, records.TimeZone, cfg.Scrubbing().MarkText(),
		limits.MaxBytesSinglePayload, limits.MaxBytesPerRecord, takesGlueHeaders,
	)
}

// badFingerprint covers the bad path, and scrubbing, which changes the payloads that tell its rows apart.
func (w Wiring) badFingerprint() string {
	return fingerprint(locationOf(w.Config.Output.Bad.Path), w.Config.Scrubbing().MarkText())
}

// fingerprint is short, since lease rows hold it.
func fingerprint(settings ...any) string {
	digest := sha256.New()
	fmt.Fprint(digest, keyRules)
	for _, setting := range settings {
		fmt.Fprintf(digest, "%q", fmt.Sprint(setting))
	}
	return base64.RawURLEncoding.EncodeToString(digest.Sum(nil)[:9])
}
