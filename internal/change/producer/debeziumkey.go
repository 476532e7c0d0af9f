package producer

import (
	"bytes"
	"slices"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

const (
	// nullKey is the partition key that Debezium Server gives the events of a table with no key.
	nullKey = "default"
	// routerField is no column. The transform that sends many tables to one stream adds it to their keys.
	routerField = "__dbz__physicalTableIdentifier"
	// maxKeyBytes is the most that Kinesis's 256 characters take. It bounds the work for a key inside a KPL aggregate.
	maxKeyBytes = 1024
)

// partitionKey reads the names of a key's columns. Its values are never used.
type partitionKey struct {
	tree  jsonscan.Tree
	names []jsonscan.Node
	// owner is the table of the user record's first row. If someone has packed several tables' events into one, the key is not the others'.
	owner change.Source
}

// read reports whether the text says what the table's key is.
func (k *partitionKey) read(text []byte, table change.Source) bool {
	if k.owner == (change.Source{}) {
		k.owner = table
	}
	if k.owner != table || len(text) > maxKeyBytes {
		return false
	}
	root, err := k.tree.Parse(text, jsonscan.StandardDepth)
	if err != nil {
		return string(text) == nullKey
	}
	_, key := splitSchema(root)
	for name := range key.Members() {
		if string(name.Unquoted()) != routerField {
			k.names = append(k.names, name)
		}
	}
	return hasMembers(key)
}

func (k *partitionKey) has(column jsonscan.Node) bool {
	return slices.ContainsFunc(k.names, func(name jsonscan.Node) bool { return bytes.Equal(name.Unquoted(), column.Unquoted()) })
}

func (k *partitionKey) release() {
	k.tree.Release()
	k.names = slices.Delete(k.names, 0, len(k.names))
}
