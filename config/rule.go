package config

import (
	"regexp"
	"slices"

	"s3-loader/internal/route"
)

const (
	maxTablesKey    = "output.good.maxTables"
	onlyTablesKey   = "output.good.onlyTables"
	maxSnapshotsKey = "iceberg.maintenance.maxSnapshots"
	// routedMaxSnapshots is lower than one table's, since every batch loads the metadata of many tables at once.
	routedMaxSnapshots = 100
)

var tablePattern = regexp.MustCompile(`^[\w.*-]+$`)

// IsRouted reports whether each value of some fields has a table.
func (g Good) IsRouted() bool { return route.IsRule(g.Table) }

// Rule is output.good.table, which must be routed.
func (c *Config) Rule() *route.Rule {
	rule, _ := route.Parse(c.Purpose.Format(), c.Output.Good.Table) // Load has refused any mistake
	return rule
}

// completeRule gives each routing rule its canonical spelling, since lease rows identify a rule by its text.
func (l *loader) completeRule(c *Config) {
	respell := func(name *string) {
		if rule, err := route.Parse(c.Purpose.Format(), *name); err == nil {
			*name = rule.String()
		}
	}
	respell(&c.Output.Good.Table)
	for i := range c.Output.Retired {
		respell(&c.Output.Retired[i])
	}
	if c.Output.Good.IsRouted() && !l.isSet(maxSnapshotsKey) {
		c.Iceberg.Maintenance.MaxSnapshots = routedMaxSnapshots
	}
}

func (l *loader) validateRule(c *Config) {
	if c.Purpose == "" {
		return
	}
	good := c.Output.Good
	rule, err := route.Parse(c.Purpose.Format(), good.Table)
	switch {
	case err != nil:
		l.refuse(goodTableKey, "%s: %v", quote(good.Table), err)
		return
	case !icebergName.MatchString(rule.Example()):
		l.refuse(goodTableKey, "%s %s", quote(good.Table), notATableName)
		return
	}
	for _, field := range rule.Fields() {
		if _, err := c.Records.field(c.Purpose, field.String()); err != nil {
			l.refuse(goodTableKey, "%s: %v", quote(good.Table), err)
			return
		}
	}
	l.validateTableName(goodTableKey, rule.Example(), c.Iceberg.Catalog.Type, func(name string) string { return quote(rule.Respell(name)) })

	for _, pattern := range good.OnlyTables {
		switch {
		case !tablePattern.MatchString(pattern):
			l.refuse(onlyTablesKey, "%s is not a pattern of names; write a table's name, with * for any text", quote(pattern))
		case !rule.CanMatch(pattern):
			l.refuse(onlyTablesKey, "%s matches no table of %s, so its records would be bad rows; write the whole name, with each value in snake case, such as %s",
				quote(pattern), quote(good.Table), quote(rule.Names(route.KeyOf(exampleValues(rule)))[0]))
		}
	}
}

func exampleValues(rule *route.Rule) []string {
	return slices.Repeat([]string{"order_placed"}, len(rule.Fields()))
}
