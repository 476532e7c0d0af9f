// Package migrate converts a config of Snowplow's S3 Loader 2.x into one that this loader reads.
package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"s3-loader/config"
	"s3-loader/config/source"
)

// File returns the converted config as HOCON, and notes on what changed or was dropped.
//
// Substitutions of environment variables stay substitutions. environ serves to check the result,
// and a value from it is written out only where it needs converting itself, which a note then says.
func File(path string, environ []string) (converted string, notes []string, err error) {
	data, err := source.ReadFile(path)
	if err != nil {
		return "", nil, fmt.Errorf("read the config: %w", err)
	}
	old, err := readSettings(path, data)
	if err != nil {
		return "", nil, err
	}
	m := &migration{old: old, variables: map[string]string{}}
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		m.variables[name] = value
	}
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
	// old holds the settings still to deal with, by lower-case key.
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
	before, known := s.under(m.variables)
	if after, _ := rewritten.under(m.variables); known && after != convert(before) {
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
	read := map[string]bool{}
	for _, s := range m.converted {
		for _, name := range s.variables() {
			read[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(read)) {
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
