package iceberg

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
)

// leafBatch is about how many values are handed to the Parquet writer at once. A row is never split.
const leafBatch = 4096

var errNullRequired = errors.New("a required field has no value")

// node is a typed column, or a field in one, as a file has it.
type node struct {
	field ice.NestedField
	// index is the field's place in its struct.
	index int
	// path is Parquet's name for it.
	path string
	// defined is the definition level of a value, and repeated the number of lists around it.
	defined, repeated int16
	children          []*node
	parquet           schema.Node
}

// newNode takes the levels and the path of what holds the field. It leaves out the fields of unsupported types.
func newNode(field ice.NestedField, index int, prefix string, defined, repeated int16) (n *node, err error) {
	n = &node{field: field, index: index, path: prefix + field.Name, defined: defined, repeated: repeated}
	repetition := parquet.Repetitions.Required
	if !field.Required {
		repetition, n.defined = parquet.Repetitions.Optional, defined+1
	}
	switch kind := field.Type.(type) {
	case *ice.StructType:
		var members schema.FieldList
		for i, member := range kind.FieldList {
			if typeOf(member.Type).Kind == typed.Unsupported {
				continue
			}
			child, err := newNode(member, i, n.path+".", n.defined, repeated)
			if err != nil {
				return nil, err
			}
			n.children, members = append(n.children, child), append(members, child.parquet)
		}
		n.parquet, err = schema.NewGroupNode(field.Name, repetition, members, int32(field.ID))
		return n, err
	case *ice.ListType:
		element, err := newNode(kind.ElementField(), 0, n.path+".list.", n.defined+1, repeated+1)
		if err != nil {
			return nil, err
		}
		list, err := schema.NewGroupNode("list", parquet.Repetitions.Repeated, schema.FieldList{element.parquet}, -1)
		if err != nil {
			return nil, err
		}
		n.children = []*node{element}
		n.parquet, err = schema.NewGroupNodeLogical(field.Name, repetition, schema.FieldList{list}, schema.NewListLogicalType(), int32(field.ID))
		return n, err
	}
	n.parquet, err = parquetNode(field)
	return n, err
}

// A visitor gets a node's values with their levels. Where the node, or something around it, is null
// or an empty list, it gets nil and the level at which that was.
type visitor func(value typed.Value, repeated, defined int16)

// values visits a node's values in a whole row group. It may be called again, and holds none of them.
type values func(visitor)

// writeTyped takes what is left of each row once the loader's own columns are written.
func (f *parquetFile) writeTyped(group file.SerialRowGroupWriter) error {
	f.longest = 0
	for _, rest := range f.rows {
		f.longest = max(f.longest, len(rest))
	}
	return f.writeFields(group, f.typed, func(visit visitor) {
		for _, rest := range f.rows {
			visit(rest, 0, 0)
		}
	})
}

func (f *parquetFile) writeFields(group file.SerialRowGroupWriter, fields []*node, structs values) error {
	// passed is how much of each struct lies before the field at hand, so a wide one is read only once.
	var passed []uint32
	for _, field := range fields {
		err := f.writeNode(group, field, func(visit visitor) {
			seen := 0
			structs(func(value typed.Value, repeated, defined int16) {
				if len(value) == 0 {
					visit(nil, repeated, defined)
					return
				}
				if seen == len(passed) {
					passed = append(passed, 0)
				}
				member, rest := value[passed[seen]:].Seek(field.index)
				passed[seen] = uint32(len(value) - len(rest))
				if seen++; member != nil {
					defined = field.defined
				}
				visit(member, repeated, defined)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *parquetFile) writeNode(group file.SerialRowGroupWriter, n *node, each values) error {
	switch n.field.Type.(type) {
	case *ice.StructType:
		return f.writeFields(group, n.children, each)
	case *ice.ListType:
		element := n.children[0]
		return f.writeNode(group, element, func(visit visitor) {
			each(func(list typed.Value, repeated, defined int16) {
				if len(list) == 0 {
					visit(nil, repeated, defined)
				}
				for value := range list.Elements() {
					if defined = element.defined; value == nil {
						defined = n.defined + 1
					}
					visit(value, repeated, defined)
					repeated = element.repeated
				}
			})
		})
	}
	if err := f.writeLeaf(group, n, each); err != nil {
		return fmt.Errorf("encode column %s: %w", n.path, err)
	}
	return nil
}

func (f *parquetFile) writeLeaf(group file.SerialRowGroupWriter, n *node, each values) error {
	if f.longest > maxBoundBytes && n.field.Type.Equals(types.String) {
		each(func(value typed.Value, _, _ int16) {
			if len(value) > maxBoundBytes {
				f.dropBounds(n.path, n.field.ID)
			}
		})
	}
	chunk, err := group.NextColumn()
	if err != nil {
		return err
	}
	repeats := f.repeats[:0]
	f.levels, f.values = f.levels[:0], f.values[:0]
	flush := func() {
		if err == nil {
			err = f.writeColumn(chunk, repeats)
		}
		f.levels, f.values, repeats = f.levels[:0], f.values[:0], repeats[:0]
	}
	each(func(value typed.Value, repeated, defined int16) {
		if repeated == 0 && len(f.levels) >= leafBatch {
			flush()
		}
		if f.levels, repeats = append(f.levels, defined), append(repeats, repeated); value != nil {
			f.values = append(f.values, parquet.ByteArray(value))
		} else if defined == n.defined {
			err = errNullRequired
		}
	})
	flush()
	f.repeats = repeats
	return err
}
