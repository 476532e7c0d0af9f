package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
)

var (
	// ErrNoTable means that the lease table does not exist.
	ErrNoTable = errors.New("the lease table does not exist")
	// errIncomplete stands for a reply that lacks a part. The SDK takes even an empty body for a success.
	errIncomplete = errors.New("the reply from DynamoDB is incomplete")
	// errConflict means that a write's condition failed.
	errConflict = errors.New("the row has changed")
)

// Table is the lease table of one application.
type Table struct {
	db   *dynamodb.Client
	name string
}

// NewTable makes no call.
func NewTable(db *dynamodb.Client, name string) *Table { return &Table{db: db, name: name} }

// Describe waits until the table can be used, and returns when it was made.
func (t *Table) Describe(ctx context.Context) (created time.Time, err error) {
	for {
		out, err := t.db.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &t.name})
		if err == nil && out.Table == nil {
			err = errIncomplete
		}
		if err != nil {
			return time.Time{}, t.explain(err, "DescribeTable")
		}
		if keys := out.Table.KeySchema; len(keys) != 1 || aws.ToString(keys[0].AttributeName) != "leaseKey" {
			return time.Time{}, &fault.Mistake{
				Problem: fmt.Sprintf("table %q is not a lease table, whose only key is leaseKey", t.name),
				Remedy:  "give this loader another input.appName",
			}
		}
		if status := out.Table.TableStatus; status != types.TableStatusCreating && status != types.TableStatusDeleting {
			return aws.ToTime(out.Table.CreationDateTime), nil
		}
		if err := retry.Sleep(ctx, 250*time.Millisecond); err != nil {
			return time.Time{}, err
		}
	}
}

// ensure is Describe, after creating the table if it is absent.
func (t *Table) ensure(ctx context.Context) (created time.Time, err error) {
	created, err = t.Describe(ctx)
	if !errors.Is(err, ErrNoTable) {
		return created, err
	}
	_, err = t.db.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName:            &t.name,
		BillingMode:          types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("leaseKey"), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("leaseKey"), AttributeType: types.ScalarAttributeTypeS}},
	})
	switch {
	case awsclient.HasCode(err, "AccessDeniedException"):
		return created, &fault.Mistake{
			Problem: fmt.Sprintf("lease table %q does not exist, and dynamodb:CreateTable is denied", t.name),
			Remedy:  "check input.appName, or create the table with the string hash key leaseKey",
		}
	case err != nil && !awsclient.HasCode(err, "ResourceInUseException"): // in use: another worker was first
		return created, t.explain(err, "CreateTable")
	}
	return t.Describe(ctx)
}

// Scan reads every lease. Each row is current when it is read, but the whole is no snapshot.
func (t *Table) Scan(ctx context.Context) ([]Row, error) {
	var rows []Row
	pages := dynamodb.NewScanPaginator(t.db, &dynamodb.ScanInput{TableName: &t.name, ConsistentRead: aws.Bool(true)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err == nil && page.Items == nil {
			err = errIncomplete
		}
		if err != nil {
			return nil, t.explain(err, "Scan")
		}
		for _, it := range page.Items {
			if kind := textIn(it, "entityType"); kind != "" && kind != "LEASE" {
				continue // the Java KCL 3.5 keeps more than leases in the table
			}
			row, err := t.decode(it)
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (t *Table) get(ctx context.Context, shard string) (row Row, found bool, err error) {
	out, err := t.db.GetItem(ctx, &dynamodb.GetItemInput{TableName: &t.name, Key: key(shard), ConsistentRead: aws.Bool(true)})
	if err != nil || len(out.Item) == 0 {
		return Row{}, false, t.explain(err, "GetItem")
	}
	row, err = t.decode(out.Item)
	return row, err == nil, err
}

func (t *Table) decode(it item) (Row, error) {
	row, err := decodeRow(it)
	if err != nil {
		return row, &fault.Mistake{Problem: fmt.Sprintf("lease table %q cannot be read", t.name), Remedy: "mend or delete that row", Cause: err}
	}
	return row, nil
}

func (t *Table) explain(err error, action string) error {
	switch {
	case awsclient.HasCode(err, "ConditionalCheckFailedException"):
		return errConflict
	case awsclient.HasCode(err, "ResourceNotFoundException"):
		err = ErrNoTable
	}
	return awsclient.Explain(err, "dynamodb:"+action, fmt.Sprintf("table %q", t.name))
}

func key(shard string) item { return item{"leaseKey": text(shard)} }
