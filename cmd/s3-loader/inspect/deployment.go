// Package inspect looks at a deployment from outside, for the check and status commands. It takes
// no lease, creates no table and registers no consumer.
package inspect

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"s3-loader/checkpoint"
	"s3-loader/config"
	"s3-loader/internal/registry"
	"s3-loader/loader/kcl"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/sink/iceberg/schema"
	"s3-loader/sink/s3"
)

// Deployment is the resources that one config names.
type Deployment struct {
	Config *config.Config
	Source *kcl.Source
	Table  *checkpoint.Table
	// Leases is only asked whether a start would be refused.
	Leases *checkpoint.Coordinator
	// Names has what the lease rows call the good destinations, by their settings.
	Names map[string]string
	// BadKinesis reaches the stream of bad rows.
	BadKinesis    *kinesis.Client
	Destinations  []Destination
	IcebergTables []IcebergTable
	// Router is nil unless output.good.table has a field. RoutedTables are those that it has found so far.
	Router       *iceberg.Router
	RoutedTables func() []IcebergTable
	Registries   []registry.Check
	// Mirrors is nil unless the settings ask for them.
	Mirrors *mirror.Mirrors
}

// Destination is a sink, with the setting that asked for it.
type Destination struct {
	Setting, Address string
	Check            func(context.Context) error
	// Guarantee follows a Check that passed. It is nil for a stream.
	Guarantee func(context.Context) (s3.Guarantee, error)
}

// IcebergTable is a table's sink, with the setting that asked for it.
type IcebergTable struct {
	Setting, Name string
	// Check says what a start would find in the catalog, and warns of settings that have no effect on the table.
	Check func(context.Context) (state string, warnings []string, err error)
	// Columns is nil for one of a rule's tables, of which there may be many.
	Columns func(context.Context) ([]schema.Leaf, error)
	// Size gives nil for a table that is absent.
	Size func(context.Context) (*iceberg.Size, error)
	// CheckMaintenance says what the table's maintenance leaves to the operator.
	CheckMaintenance func(context.Context) ([]maintain.Finding, error)
}

func (t IcebergTable) String() string { return fmt.Sprintf("Iceberg table %q (%s)", t.Name, t.Setting) }
