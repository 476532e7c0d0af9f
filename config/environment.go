package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"s3-loader/config/hocon"
	"s3-loader/config/source"
	"s3-loader/internal/typo"
)

const variablePrefix = "S3_LOADER_"

const strayVariable = "not a setting, and no substitution uses it; did you mean %s? If not, unset it"

var (
	// serviceLink matches what Kubernetes sets for each Service whose name starts with s3-loader.
	serviceLink = regexp.MustCompile(`^\w*_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?=|PORT=(tcp|udp|sctp)://)`)
	wordStart   = regexp.MustCompile(`([a-z])([A-Z])`)
)

// variableFor spells batching.maxDelay as S3_LOADER_BATCHING__MAX_DELAY.
func variableFor(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(wordStart.ReplaceAllString(key, "${1}_${2}"), ".", "__"))
}

// Variables indexes entries such as os.Environ's by name.
func Variables(environ []string) map[string]string {
	variables := map[string]string{}
	for _, variable := range environ {
		if name, value, found := strings.Cut(variable, "="); found {
			variables[name] = value
		}
	}
	return variables
}

func (l *loader) loadEnvironment() error {
	found := layer{}
	// Sorting puts a whole map of tags before its single entries, which therefore win.
	for _, name := range slices.Sorted(maps.Keys(l.variables)) {
		switch value := l.variables[name]; {
		case !strings.HasPrefix(name, variablePrefix):
			l.refuseMisspeltPrefix(name)
		case !serviceLink.MatchString(name + "=" + value):
			l.collectVariable(found, name, value)
		}
	}
	return l.applyLayer(found)
}

// refuseMisspeltPrefix finds a setting's variable with the case or one letter of its prefix wrong,
// such as S3LOADER_PURPOSE, which would otherwise pass for another program's.
func (l *loader) refuseMisspeltPrefix(variable string) {
	if l.variables[variable] == "" || l.referenced(variable) {
		return
	}
	for end := range min(len(variable), len(variablePrefix)+1) {
		if variable[end] != '_' || typo.Distance(fold(variable[:end]), fold(variablePrefix)) > 1 {
			continue
		}
		known := knownKeys[fold(strings.ReplaceAll(variable[end+1:], "__", "."))]
		if known.isSetting() && l.variables[variableFor(known.name)] == "" {
			l.mistake("", variable, strayVariable, variableFor(known.name))
			return
		}
	}
}

func (l *loader) collectVariable(into layer, variable, value string) {
	key := strings.ReplaceAll(strings.TrimPrefix(variable, variablePrefix), "__", ".")
	known, isKnown := knownKeys[fold(key)]
	tags, tag, isTag := cutTag(key)
	place := &source.Outline{Position: source.Position{File: variable}}
	switch {
	case !isKnown && !isTag || strings.HasPrefix(known.name, kinesisCopy):
		l.unknownVariable(variable, key)
	case value == "" && !mayBeEmpty[known.name]:
		// Deployment templates pass an empty string for a parameter that was left out.
	case isTag:
		l.collect(into, tags, map[string]any{l.tagName(tags, tag): value}, place)
	case known.kind == mapKey:
		document, err := hocon.Parse(variable, []byte(value), l.lookupEnv)
		switch {
		case err == nil:
			l.collect(into, known.name, document.Values, place)
		case known.name == propertiesKey: // the parser's message may quote a secret
			l.mistake(variable, known.name, `is not an object; write names and values as in {"token": "..."}`)
		default:
			l.mistake("", known.name, `%v; write names and values as in {"team": "data"}`, err)
		}
	case known.kind == sectionKey:
		l.mistake(variable, known.name, "a section, not a value; set a key in it, such as %s", variableFor(firstSetting(known.name)))
	default:
		l.collect(into, known.name, value, place)
	}
}

// tagName returns the name of a tag that a variable sets. It is spelled as in the file, if the file has that tag.
// Otherwise a name in capitals, as is usual for variables, becomes lower case, and one in mixed case stays.
func (l *loader) tagName(tags, name string) string {
	if tags == propertiesKey {
		// Iceberg's properties have hyphens, which the name of a variable cannot.
		name = strings.ReplaceAll(name, "_", "-")
	}
	inFile, _ := l.values.Get(tags).(map[string]any)
	for _, existing := range slices.Sorted(maps.Keys(inFile)) {
		if strings.EqualFold(existing, name) || tags == propertiesKey && fold(existing) == fold(name) {
			return existing
		}
	}
	if name == strings.ToUpper(name) {
		return strings.ToLower(name)
	}
	return name
}

func (l *loader) unknownVariable(variable, key string) {
	if l.referenced(variable) {
		return
	}
	for _, candidate := range candidates {
		if known := knownKeys[candidate]; known.isSetting() && strings.ReplaceAll(candidate, ".", "") == fold(key) {
			l.mistake("", variable, "unknown variable; two underscores part the sections, as in %s", variableFor(known.name))
			return
		}
	}
	successor, retired := successors[fold(key)]
	meant := l.keyLike(key)
	switch {
	case retired:
		l.mistake("", variable, "names a key of Snowplow's 2.x; %s", successor)
	case strings.Contains(key, "."):
		l.mistake("", variable, "unknown variable; the nearest is %s", variableFor(nearestKey(key)))
	case meant != "" && l.variables[variable] != "":
		l.mistake("", variable, strayVariable, variableFor(firstSetting(meant)))
	default:
		l.warn("", variable, "not a setting")
	}
}
