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

// report gathers what is wrong with a config, so that one run shows all of it.
type report struct {
	mistakes, warnings []string
}

// mistake takes a place, which may be empty, and a key.
func (r *report) mistake(at, key, format string, args ...any) {
	r.mistakes = addLine(r.mistakes, at, key, format, args)
}

func (r *report) warn(at, key, format string, args ...any) {
	r.warnings = addLine(r.warnings, at, key, format, args)
}

func addLine(lines []string, at, key, format string, args []any) []string {
	switch {
	case full(lines):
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

func full(lines []string) bool { return len(lines) > maxReported }

func (r *report) err() error {
	switch len(r.mistakes) {
	case 0:
		return nil
	case 1:
		return errors.New(r.mistakes[0])
	}
	return fmt.Errorf("the config has %d mistakes:\n  %s", min(len(r.mistakes), maxReported), strings.Join(r.mistakes, "\n  "))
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
