package hocon

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"s3-loader/config/source"
)

const (
	endOfFile rune = -1
	// reserved are the characters that unquoted text cannot hold.
	reserved = "$\"{}[]:=,+#`^?!@*&\\"
)

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// signedExponent is the one place where unquoted text may hold a plus sign.
	signedExponent = regexp.MustCompile(`^-?\d+(\.\d+)?[eE]\+\d+`)
)

// scanner cuts text from the front of a file and keeps count of lines and columns.
type scanner struct {
	rest string
	at   source.Position
}

func newScanner(file string, data []byte) scanner {
	text := strings.TrimPrefix(lineEnds.Replace(string(data)), "\uFEFF")
	return scanner{rest: text, at: source.Position{File: file, Line: 1, Column: 1}}
}

func (s *scanner) peek() rune {
	if s.rest == "" {
		return endOfFile
	}
	r, _ := utf8.DecodeRuneInString(s.rest)
	return r
}

func (s *scanner) sees(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }

func (s *scanner) take(n int) string {
	taken := s.rest[:n]
	for _, r := range taken {
		s.at.Column++
		if r == '\n' {
			s.at.Line++
			s.at.Column = 1
		}
	}
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) accept(prefix string) bool {
	if !s.sees(prefix) {
		return false
	}
	s.take(len(prefix))
	return true
}

func isSpace(r rune) bool {
	return r != '\n' && (unicode.IsSpace(r) || r == '\uFEFF' || 0x1C <= r && r <= 0x1F)
}

// spaces takes the white space up to the end of the line.
func (s *scanner) spaces() string {
	return s.take(len(s.rest) - len(strings.TrimLeftFunc(s.rest, isSpace)))
}

func (s *scanner) seesComment() bool { return s.sees("#") || s.sees("//") }

// skipBlanks takes white space, comments and line ends, and reports whether a line ended.
func (s *scanner) skipBlanks() (newLine bool) {
	for {
		s.spaces()
		if s.seesComment() {
			comment, _, _ := strings.Cut(s.rest, "\n")
			s.take(len(comment))
		}
		if !s.accept("\n") {
			return newLine
		}
		newLine = true
	}
}

// unquoted takes a run of unquoted text, which may be empty.
func (s *scanner) unquoted() string {
	start := s.at
	end := len(s.rest)
	for i, r := range s.rest {
		if isSpace(r) || unicode.IsControl(r) || strings.ContainsRune(reserved, r) || strings.HasPrefix(s.rest[i:], "//") {
			end = i
			break
		}
	}
	if strings.HasPrefix(s.rest[end:], "+") {
		end = max(end, len(signedExponent.FindString(s.rest)))
	}
	return validText(start, s.take(end))
}

// quoted takes a string in single or triple double quotes.
func (s *scanner) quoted() string {
	start := s.at
	if s.accept(`"""`) {
		end := strings.Index(s.rest, `"""`)
		if end < 0 {
			panic(start.Errorf(`this """ is never closed`))
		}
		for strings.HasPrefix(s.rest[end+1:], `"""`) {
			end++
		}
		return validText(start, s.take(end + 3)[:end])
	}
	for i := 1; i < len(s.rest) && s.rest[i] != '\n'; i++ {
		switch s.rest[i] {
		case '\\':
			i++
		case '"':
			literal := validText(start, s.take(i+1))
			var text string
			if json.Unmarshal([]byte(literal), &text) != nil {
				panic(start.Errorf(`this string holds a control character or an unknown escape; write \t for a tab and \\ for a backslash`))
			}
			return text
		}
	}
	panic(start.Errorf("this quote is not closed on its line"))
}

func validText(at source.Position, text string) string {
	if !utf8.ValidString(text) {
		panic(at.Errorf("this text is not UTF-8; save the file as UTF-8"))
	}
	return text
}

// expected is the error for whatever comes next. It quotes one character at most, as values can be secret.
func (s *scanner) expected(what string) error {
	found := fmt.Sprintf("%q", s.peek())
	switch s.peek() {
	case endOfFile:
		found = "the end of the file"
	case '\n':
		found = "the end of the line"
	}
	panic(s.at.Errorf("expected %s, found %s", what, found))
}
