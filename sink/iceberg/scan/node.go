package scan

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
)

var errNoFieldIDs = errors.New("its columns have no Iceberg field ids")

// node puts together the values of a column, or of a field or an element in one, from the leaves under it.
type node struct {
	kind typed.Kind
	// defined is the definition level of a value. repeated is the repetition level of a list's elements.
	defined, repeated int16
	// index is its place in the struct or the row. It is unwanted for a field that only tells whether its struct is null.
	index    int
	children []*node
	// The first of the leaves tells whether there is a value. The others pass the slots without one only when they must.
	leaves []*cursor
	behind int
	// unfit is the failure that a value is, if the kind is Unsupported.
	unfit error
	room  typed.Value
}

const unwanted = -1

// read returns the next value, which lasts until the next call.
func (n *node) read() typed.Value {
	first := n.leaves[0]
	if !first.isDefined(n.defined) {
		n.passEmptySlot()
		return nil
	}
	switch n.kind {
	case typed.Struct:
		return n.readStruct()
	case typed.List:
		return n.readList()
	case typed.Unsupported:
		first.fail(n.unfit)
		return nil
	}
	return first.take()
}

func (n *node) passEmptySlot() {
	n.leaves[0].slot++
	n.behind++
}

func (n *node) catchUp() {
	if n.behind == 0 {
		return
	}
	for _, leaf := range n.leaves[1:] {
		leaf.slot += n.behind
	}
	n.behind = 0
}

func (n *node) readStruct() typed.Value {
	n.catchUp()
	n.room = n.room[:0]
	for _, field := range n.children {
		if value := field.read(); value != nil && field.index != unwanted {
			n.room = typed.AppendField(n.room, field.index, value)
		}
	}
	return n.room
}

func (n *node) readList() typed.Value {
	n.room = n.room[:0]
	if !n.leaves[0].isDefined(n.defined + 1) {
		n.passEmptySlot()
		return n.room
	}
	n.catchUp()
	for more := true; more; more = n.leaves[0].continues(n.repeated) {
		n.room = typed.AppendElement(n.room, n.children[0].read())
	}
	return n.room
}

// binder matches a table's fields with a file's columns.
type binder struct {
	leaves  map[schema.Node]int
	cursors []*cursor
	failure error
}

// bind takes the levels of what holds the stored field.
func (b *binder) bind(field iceberg.Type, stored schema.Node, defined, repeated int16) *node {
	if stored.RepetitionType() != parquet.Repetitions.Required {
		defined++
	}
	t := datafile.TypeOf(field)
	n := &node{kind: t.Kind, defined: defined, repeated: repeated, room: typed.Value{}}
	group, isGroup := stored.(*schema.GroupNode)
	switch {
	case stored.RepetitionType() == parquet.Repetitions.Repeated:
	case !isGroup:
		if c, fits := conversionOf(stored.(*schema.PrimitiveNode), t); fits {
			n.leaves = []*cursor{b.cursor(stored, c)}
		}
	case t.Kind == typed.Struct:
		b.bindFields(n, field.(*iceberg.StructType), group)
	case t.Kind == typed.List && isList(group, field.(*iceberg.ListType)):
		n.repeated++
		n.adopt(b.bind(field.(*iceberg.ListType).Element, group.Field(0).(*schema.GroupNode).Field(0), defined+1, n.repeated))
	}
	if n.leaves == nil {
		n.kind, n.leaves = typed.Unsupported, []*cursor{b.cursor(firstLeaf(stored), conversion{})}
		n.unfit = fmt.Errorf("field %s has a value that the loader cannot read as a %s", stored.Path(), field.Type())
	}
	return n
}

func (b *binder) bindFields(n *node, fields *iceberg.StructType, group *schema.GroupNode) {
	stored, err := fieldsByID(group)
	if err != nil {
		b.failure = err
	}
	for i, field := range fields.FieldList {
		if member, found := stored[field.ID]; found {
			child := b.bind(field.Type, member, n.defined, n.repeated)
			child.index = i
			n.adopt(child)
		}
	}
	if n.children == nil {
		n.adopt(b.bindUnwanted(group.Field(0), n.defined, n.repeated))
	}
}

// bindUnwanted follows one leaf of a field, whatever its type, so that its slots are passed.
func (b *binder) bindUnwanted(stored schema.Node, defined, repeated int16) *node {
	if stored.RepetitionType() == parquet.Repetitions.Repeated {
		n := &node{kind: typed.List, index: unwanted, defined: defined, repeated: repeated + 1}
		n.adopt(b.bindUnwantedValue(stored, defined+1, n.repeated))
		return n
	}
	if stored.RepetitionType() == parquet.Repetitions.Optional {
		defined++
	}
	return b.bindUnwantedValue(stored, defined, repeated)
}

func (b *binder) bindUnwantedValue(stored schema.Node, defined, repeated int16) *node {
	n := &node{kind: typed.Binary, index: unwanted, defined: defined}
	if group, isGroup := stored.(*schema.GroupNode); isGroup {
		n.kind = typed.Struct
		n.adopt(b.bindUnwanted(group.Field(0), defined, repeated))
	} else {
		n.leaves = []*cursor{b.cursor(stored, conversion{})}
	}
	return n
}

func (n *node) adopt(child *node) {
	n.children = append(n.children, child)
	n.leaves = append(n.leaves, child.leaves...)
}

func (b *binder) cursor(leaf schema.Node, c conversion) *cursor {
	added := &cursor{column: b.leaves[leaf], conversion: c, failure: &b.failure}
	b.cursors = append(b.cursors, added)
	return added
}

// isList accepts the three levels that Iceberg prescribes: the list, a repeated group, and the element.
func isList(group *schema.GroupNode, list *iceberg.ListType) bool {
	entry, isGroup := group.Field(0).(*schema.GroupNode)
	if !isGroup || group.NumFields() != 1 || entry.RepetitionType() != parquet.Repetitions.Repeated {
		return false
	}
	// In the older form of two levels, the repeated group is itself the element.
	return entry.NumFields() == 1 && int(entry.FieldID()) != list.ElementID
}

func firstLeaf(stored schema.Node) schema.Node {
	if group, isGroup := stored.(*schema.GroupNode); isGroup {
		return firstLeaf(group.Field(0))
	}
	return stored
}

func fieldsByID(group *schema.GroupNode) (map[int]schema.Node, error) {
	fields := make(map[int]schema.Node, group.NumFields())
	for i := range group.NumFields() {
		if group.Field(i).FieldID() < 0 {
			return nil, errNoFieldIDs
		}
		fields[int(group.Field(i).FieldID())] = group.Field(i)
	}
	return fields, nil
}
