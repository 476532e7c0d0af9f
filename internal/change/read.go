package change

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"s3-loader/internal/jsonscan"
)

// ParseLine undoes AppendLine. The change points into the line.
func ParseLine(line []byte) (Change, error) {
	var tree jsonscan.Tree
	root, err := tree.Parse(line, jsonscan.StandardDepth)
	if err != nil {
		return Change{}, err
	}
	var c Change
	err = c.ReadLine(root)
	return c, err
}

// ReadLine is ParseLine for a line that has been parsed. It replaces all of c. Its errors quote nothing of the line.
func (c *Change) ReadLine(line jsonscan.Node) error {
	// Neighbouring changes mostly share these, which saves making the strings again.
	last := *c
	*c = Change{}
	for name, value := range line.Members() {
		var err error
		switch string(name.Unquoted()) {
		case "database":
			err = readText(&c.Source.Database, value, last.Source.Database)
		case "schema":
			err = readText(&c.Source.Schema, value, last.Source.Schema)
		case "table":
			err = readText(&c.Source.Table, value, last.Source.Table)
		case "op":
			err = readText(&c.Op, value, last.Op)
		case "version":
			err = readText(&c.Version, value, "")
		case "id":
			err = readText(&c.ID, value, "")
		case "time":
			err = readTime(&c.Time, value)
		case "sent":
			err = readTime(&c.Sent, value)
		case "key":
			err = readNames(&c.Key, value)
		case "types":
			err = readTypes(&c.Types, value)
		case "row":
			err = readObject(&c.Row, value)
		case "before":
			err = readObject(&c.Before, value)
		case "unchanged":
			err = readNames(&c.Unchanged, value)
		default:
			return errors.New("it has a member that no change has")
		}
		if err != nil {
			return fmt.Errorf("its %s %w", name.Unquoted(), err)
		}
	}
	return c.Check()
}

var errRepeated = errors.New("is given twice")

func readText[T ~string](to *T, value jsonscan.Node, likely T) error {
	text := value.Unquoted()
	switch {
	case *to != "":
		return errRepeated
	case value.Kind() != '"':
		return errors.New("is not a string")
	case string(text) == string(likely):
		*to = likely
	default:
		*to = T(text)
	}
	return nil
}

func readTime(to *time.Time, value jsonscan.Node) error {
	if !to.IsZero() {
		return errRepeated
	}
	if to.UnmarshalText(value.Unquoted()) != nil {
		return errors.New("is not a time such as 2026-01-31T23:59:58Z")
	}
	*to = to.UTC()
	return nil
}

func readObject(to *[]byte, value jsonscan.Node) error {
	if value.Kind() != '{' {
		return errors.New("is not an object")
	}
	return keep(to, value)
}

func readNames(to *[]byte, value jsonscan.Node) error {
	isSound := value.Kind() == '['
	for _, name := range value.Elements() {
		isSound = isSound && name.Kind() == '"'
	}
	if !isSound {
		return errors.New("is not a list of names")
	}
	return keep(to, value)
}

func readTypes(to *[]byte, value jsonscan.Node) error {
	var err error
	for _, name := range value.Members() {
		if _, ok := ParseType(string(name.Unquoted())); !ok {
			err = errors.New("has an unknown type")
		}
	}
	return cmp.Or(readObject(to, value), err)
}

func keep(to *[]byte, value jsonscan.Node) error {
	if *to != nil {
		return errRepeated
	}
	*to = value.Text()
	return nil
}
