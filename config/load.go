package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"

	"github.com/knadh/koanf/maps"
	"github.com/knadh/koanf/v2"

	"s3-loader/config/source"
)

// Load reads the file at path, lays the S3_LOADER_ variables of environ over it, and validates the
// result. An empty path means the environment alone. The error lists every mistake, one to a line.
// Warnings come with an error too, since a misspelt top-level key may be its cause.
func Load(path string, environ []string) (cfg *Config, warnings []string, err error) {
	return newLoader(environ).load(path)
}

// LoadWithoutInput is Load for a command that reads no stream, and so needs no input section.
func LoadWithoutInput(path string, environ []string) (cfg *Config, warnings []string, err error) {
	l := newLoader(environ)
	l.withoutInput = true
	return l.load(path)
}

// Parse is Load for a file that is already in memory. Its name decides the format.
func Parse(name string, data []byte, environ []string) (cfg *Config, warnings []string, err error) {
	return newLoader(environ).parse(name, data)
}

// LoadHealthAddress reads the health probe's host and port as Load does, from a config whose other settings
// need not be valid. What cannot be read keeps its default, and ignored says why.
func LoadHealthAddress(path string, environ []string) (host string, port int, ignored error) {
	l := newLoader(environ)
	l.unsetIsEmpty = true
	data, fileErr := readFile(path)
	if fileErr == nil {
		fileErr = l.loadFile(path, data)
	}
	environErr := l.loadEnvironment()

	l.mistakes = nil
	cfg := Defaults()
	for _, s := range settingsOf(&cfg) {
		if s.key == "monitoring.healthProbe.host" || s.key == "monitoring.healthProbe.port" {
			l.decodeValue(s, l.values.Get(s.key))
		}
	}
	probe := cfg.Monitoring.HealthProbe
	return probe.Host, probe.Port, errors.Join(fileErr, environErr, l.err())
}

// readFile takes an empty path for an empty file.
func readFile(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	return source.ReadFile(path)
}

func (l *loader) load(path string) (cfg *Config, warnings []string, err error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the config: %w", err)
	}
	return l.parse(path, data)
}

func (l *loader) parse(name string, data []byte) (cfg *Config, warnings []string, err error) {
	if err := l.loadFile(name, data); err != nil {
		return nil, nil, err
	}
	if err := l.loadEnvironment(); err != nil {
		return nil, nil, err
	}
	settings := Defaults()
	l.decode(&settings)
	l.decode(&ignoredSettings{})
	written := settings
	l.complete(&settings)
	l.validate(&settings)
	if err := l.err(); err != nil {
		return nil, l.warnings, err
	}
	l.warnOfLikelyMistakes(&written)
	return &settings, l.warnings, nil
}

// loader is the state of one Parse.
type loader struct {
	// mistakes and warnings are gathered, so that one run shows all that is wrong.
	mistakes, warnings []string
	withoutInput       bool
	// unsetIsEmpty lets a file substitute a variable that is not set.
	unsetIsEmpty bool
	// values holds known keys only, under their canonical names: a string, a map of tags, a list, or nil for a null.
	values    *koanf.Koanf
	variables map[string]string
	// referenced reports whether the file's substitutions or aliases use a top-level key or a variable.
	referenced func(name string) bool
	// origins holds each value's file position or variable.
	origins map[string]*source.Outline
	// refused marks the keys already reported, so that one mistake does not cause more.
	refused map[string]bool
	// searches counts the unknown names that keyLike has been given.
	searches int
}

func newLoader(environ []string) *loader {
	return &loader{
		values: koanf.New("."), variables: Variables(environ),
		referenced: func(string) bool { return false }, origins: map[string]*source.Outline{}, refused: map[string]bool{},
	}
}

// layer is one source's values by canonical key. It is a koanf.Provider.
type layer map[string]entry

type entry struct {
	value any
	place *source.Outline
}

func (y layer) Read() (map[string]any, error) {
	flat := map[string]any{}
	for key, e := range y {
		flat[key] = e.value
	}
	return maps.Unflatten(flat, "."), nil
}

func (layer) ReadBytes() ([]byte, error) { return nil, errors.ErrUnsupported }

const alsoSet = "also set, under another spelling, at %s; remove one"

// put adds a value. A layer has no order, so two spellings of one key must agree.
func (l *loader) put(into layer, key string, e entry) {
	earlier, repeated := into[key]
	if !repeated || earlier.value == nil {
		into[key] = e
		return
	}
	earlierTags, bothMaps := earlier.value.(map[string]any)
	if tags, isMap := e.value.(map[string]any); isMap && bothMaps {
		maps.Merge(tags, earlierTags)
	} else if e.value != nil && !reflect.DeepEqual(e.value, earlier.value) {
		l.mistake(e.place.String(), key, alsoSet, earlier.place)
	}
}

// applyLayer lets a layer's values override those of the earlier ones.
func (l *loader) applyLayer(over layer) error {
	for key, e := range over {
		l.origins[key] = e.place
	}
	return l.values.Load(over, nil)
}

func (l *loader) isSet(key string) bool { return l.values.Get(key) != nil }

// hostName is HOSTNAME or, since shells set that without exporting it, the kernel's answer.
func (l *loader) hostName() (name string, known bool) {
	name = l.variables["HOSTNAME"]
	if name != "" {
		return name, true
	}
	name, err := os.Hostname()
	return name, err == nil && name != ""
}

func (l *loader) lookupEnv(name string, optional bool) (string, bool) {
	if name == "HOSTNAME" {
		return l.hostName()
	}
	value, set := l.variables[name]
	return value, set || l.unsetIsEmpty && !optional
}
