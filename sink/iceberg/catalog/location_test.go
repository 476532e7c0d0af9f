package catalog_test

import (
	"regexp"
	"testing"

	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

// A renamed table keeps its folder, so its successor must get another.
func TestNoTwoTablesOfOneNameShareAFolder(t *testing.T) {
	glueREST := map[string]string{"rest.sigv4-enabled": "true", "rest.signing-name": "glue"}
	for folder, fresh := range map[string]func() *table.Table{
		`^s3://lake/wh/db\.db`: func() *table.Table { return create(t, newWorld().options(catalog.Glue, nil), nil) },
		`^s3://lake/db`:        func() *table.Table { return create(t, newWorld().options(catalog.REST, glueREST), nil) },
		`/db\.db`: func() *table.Table {
			return create(t, catalog.Options{Type: catalog.Local, Warehouse: t.TempDir()}, nil)
		},
	} {
		pattern := regexp.MustCompile(folder + `/events-[0-9a-f]{8}$`)
		first, second := fresh().Location(), fresh().Location()
		if !pattern.MatchString(first) || pattern.FindString(first) == pattern.FindString(second) {
			t.Errorf("the locations are %s and %s, want two that match %s", first, second, pattern)
		}
	}
}
