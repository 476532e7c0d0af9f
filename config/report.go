package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// maxReported keeps the wrong file, with its thousands of unknown keys, from flooding a log.
	maxReported = 100
	maxQuoted   = 120
	mask        = "xxxxx"
)

// mistake reports an error in a key. at is where it was written, and may be empty.
func (l *loader) mistake(at, key, format string, args ...any) {
	l.mistakes = addLine(l.mistakes, at, key, format, args)
}

func (l *loader) warn(at, key, format string, args ...any) {
	l.warnings = addLine(l.warnings, at, key, format, args)
}

// at is where a key's value was written, or empty if it was not.
func (l *loader) at(key string) string {
	if place := l.origins[key]; place != nil {
		return place.String()
	}
	return ""
}

// refuse reports a mistake in a setting's value.
func (l *loader) refuse(key, format string, args ...any) {
	if !l.refused[key] {
		l.mistake(l.at(key), key, format, args...)
	}
	l.refused[key] = true
}

func (l *loader) warnAbout(key, format string, args ...any) {
	l.warn(l.at(key), key, format, args...)
}

func addLine(lines []string, at, key, format string, args []any) []string {
	switch {
	case isFull(lines):
		return lines
	case len(lines) == maxReported:
		return append(lines, "and more")
	}
	key = strconv.Quote(clip(key))
	line := key[1:len(key)-1] + ": " + fmt.Sprintf(format, args...)
	if at != "" {
		line = at + ": " + line
	}
	return append(lines, line)
}

func isFull(lines []string) bool { return len(lines) > maxReported }

func (l *loader) err() error {
	switch len(l.mistakes) {
	case 0:
		return nil
	case 1:
		return errors.New(l.mistakes[0])
	}
	return fmt.Errorf("the config has %d mistakes:\n  %s", min(len(l.mistakes), maxReported), strings.Join(l.mistakes, "\n  "))
}

var credentials = regexp.MustCompile(`(?s)^(\s*\w+://)?.*@`)

// quote shows a value in a message, without what may be a URL's credentials.
func quote(value string) string {
	return strconv.Quote(clip(credentials.ReplaceAllString(value, "${1}"+mask+"@")))
}

func clip(text string) string {
	if len(text) <= maxQuoted {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuoted], "") + "..."
}
