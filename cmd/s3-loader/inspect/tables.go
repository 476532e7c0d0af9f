package inspect

import (
	"context"
	"fmt"
	"strings"

	"s3-loader/internal/terminal"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/sink/iceberg/schema"
)

const goodTable = "output.good.table"

// checkIcebergTables skips the tables that need a schema, unless resolved says that the registries gave theirs.
func (d Deployment) checkIcebergTables(ctx context.Context, list *Checklist, resolved bool) {
	check := func(subject string, table IcebergTable) {
		if !resolved && table.Setting == goodTable && d.Config.Output.Good.HasSchema() {
			list.Skip(subject, "its columns come from output.good.schema")
		} else {
			d.checkIcebergTable(ctx, list, subject, table)
		}
	}
	for _, table := range d.IcebergTables {
		check(table.String(), table)
	}
	if d.Router == nil {
		return
	}
	noFindings := func(context.Context) ([]maintain.Finding, error) { return nil, nil }
	rule := IcebergTable{Setting: goodTable, Check: d.Router.Check, Columns: d.Router.Columns, CheckMaintenance: noFindings}
	check(fmt.Sprintf("Iceberg tables %q (%s)", d.Config.Output.Good.Table, goodTable), rule)
	for _, table := range d.RoutedTables() {
		table.Columns = nil
		check(table.String(), table)
	}
}

func (d Deployment) checkIcebergTable(ctx context.Context, list *Checklist, subject string, table IcebergTable) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var findings []maintain.Finding
	state, warnings, err := table.Check(ctx)
	if err == nil {
		findings, err = table.CheckMaintenance(ctx)
	}
	var leaves []schema.Leaf
	if err == nil && table.Columns != nil {
		leaves, err = table.Columns(ctx)
	}
	if err != nil {
		list.Note(subject, err)
		return
	}
	list.Note(fmt.Sprintf("%s in the %s catalog: %s", subject, d.Config.Iceberg.Catalog.Type, state), nil)
	list.printColumns(leaves)
	for _, warning := range warnings {
		list.Warn(subject + ": " + warning)
	}
	for _, finding := range findings {
		result := "note"
		if finding.Warning {
			result = "warning"
		}
		list.print(result, subject+": "+finding.String())
	}
	list.Skip("writing to "+subject, "a catalog has no dry run; the loader needs to write the table's files and commit, and to create it if absent")
}

// columnsWidth is where a line of columns is broken.
const columnsWidth = 110

func (c *Checklist) printColumns(leaves []schema.Leaf) {
	title, line := "columns", ""
	for i, leaf := range leaves {
		line += terminal.Printable(leaf.Path) + " " + leaf.Type
		if i+1 < len(leaves) {
			line += ", "
		}
		if len(line) >= columnsWidth || i+1 == len(leaves) {
			c.print(title, strings.TrimSpace(line))
			title, line = "", ""
		}
	}
}
