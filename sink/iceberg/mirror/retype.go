package mirror

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"s3-loader/internal/fault"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// retype writes every row again, for a change of type that Iceberg cannot make in place, such as more decimals.
func (j *job) retype(ctx context.Context) error {
	before := j.layoutBefore()
	old, next := newRow(before), newRow(j.layout)
	var unfit int64
	for _, file := range j.files {
		err := eachRow(ctx, j.table, file, before.fields(), nil, func(_ int64, values []typed.Value) error {
			old.setStored(values)
			if !j.convert(next, before, old) {
				unfit++
			}
			if i := slices.IndexFunc(j.layout.key, func(i int) bool { return next.hasUnfit(j.layout, i) }); i >= 0 {
				return &fault.Mistake{
					Problem: "the new type of the key's column " + j.next.Key[i] + " cannot hold all of its values",
					Remedy:  "correct columnTypes in output.mirror.tables, or " + reloadRemedy,
				}
			}
			own := values[len(before.columns):]
			return j.output.add(ctx, next, own[0], own[2:]...)
		})
		if err != nil {
			return err
		}
	}
	if unfit > 0 {
		j.log.Warn("a column's new type cannot hold some of its values, so those are in _unmapped", zap.Int64("rows", unfit))
	}
	return nil
}

// convert reports whether the new columns hold all that the old ones did.
func (j *job) convert(to *row, before *layout, from *row) (fits bool) {
	to.clear()
	maps.Copy(to.unmapped, from.unmapped)
	fits = true
	for i, old := range before.columns {
		at, value := j.layout.bySource[old.source], from.cells[i].value
		text, isUnmapped := from.unmapped[old.source]
		if !isUnmapped && (value == nil || j.layout.columns[at].field.ID == old.field.ID) {
			to.cells[at].set(value)
			continue
		}
		if !isUnmapped {
			text = string(old.appendJSON(nil, value))
		}
		node, err := j.images.tree.Parse([]byte(text), jsonscan.StandardDepth)
		if err != nil {
			// Another writer has put plain text into a column of JSON text.
			node, _ = j.images.tree.Parse(typed.AppendJSON(nil, &typed.Type{Kind: typed.String}, value), jsonscan.StandardDepth)
		}
		delete(to.unmapped, old.source)
		fits = (j.images.readMember(to, []byte(old.source), node) || isUnmapped) && fits
	}
	return fits
}
