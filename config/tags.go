package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxTagName is also CloudWatch's limit on a dimension's name.
const maxTagName = 255

// decodeTags returns nil for a map with no entry. A null removes an earlier layer's entry.
func (l *loader) decodeTags(key string, values map[string]any) map[string]string {
	var tags map[string]string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, isSet := values[name].(string)
		if !isSet {
			continue
		}
		value = strings.TrimSpace(value)
		if name == "" || checkPlain(name) != nil {
			l.refuseTag(key, name, "is not a name; write plain text, in straight double quotes if it needs any")
		} else if err := checkPlain(value); err != nil {
			l.refuseTag(key, name, "has a value that "+err.Error())
		}
		if tags == nil {
			tags = map[string]string{}
		}
		tags[name] = value
	}
	return tags
}

func (l *loader) refuseTag(key, name, problem string) {
	l.mistake(l.at(key), key, "%s %s", quote(name), problem)
}

var (
	notInLabel    = regexp.MustCompile(`\W`)
	startsAsLabel = regexp.MustCompile(`^[A-Za-z]`)
)

// prometheusLabels renames tags as Micrometer does for Snowplow, so that queries keep working.
func (l *loader) prometheusLabels(tags map[string]string) map[string]string {
	const key = "monitoring.metrics.prometheus.tags"
	if tags == nil {
		return nil
	}
	labels := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		label := notInLabel.ReplaceAllString(name, "_")
		if !startsAsLabel.MatchString(label) {
			label = "m_" + label
		}
		if _, taken := labels[label]; taken {
			l.refuseTag(key, name, "becomes the label "+label+", as another tag does; rename one")
		} else if label == "le" || label == "quantile" {
			l.refuseTag(key, name, "is a label of Prometheus's own; rename it")
		}
		labels[label] = tags[name]
	}
	return labels
}

var (
	emfNamespace = regexp.MustCompile(`^[\w./#: -]{1,255}$`)
	emfText      = regexp.MustCompile(`^[ -~]+$`)
)

// validateEMF checks CloudWatch's limits, past which it silently drops the metrics.
func (l *loader) validateEMF(emf EMF) {
	const key, maxDimensions, maxValue = "monitoring.metrics.emf.dimensions", 30, 1024
	if !emfNamespace.MatchString(emf.Namespace) || strings.HasPrefix(emf.Namespace, "AWS/") {
		l.refuse("monitoring.metrics.emf.namespace", "%s is not a custom namespace; use up to 255 letters, digits, spaces and . - _ / # :, and do not start with AWS/", quote(emf.Namespace))
	}
	if len(emf.Dimensions) > maxDimensions {
		l.refuse(key, "has %d entries; CloudWatch takes %d at most", len(emf.Dimensions), maxDimensions)
	}
	for _, name := range slices.Sorted(maps.Keys(emf.Dimensions)) {
		if value := emf.Dimensions[name]; !emfText.MatchString(name) || name[0] == ':' || name == "_aws" {
			l.refuseTag(key, name, "cannot name a dimension; use ASCII, not _aws, and no colon first")
		} else if !emfText.MatchString(value) || len(value) > maxValue {
			l.refuseTag(key, name, "needs a value of 1 to 1024 ASCII characters")
		}
	}
}
