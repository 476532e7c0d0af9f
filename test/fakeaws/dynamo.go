package fakeaws

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxScanned stands in for DynamoDB's page of 1 MB.
const maxScanned = 2000

// DynamoInput has the request fields of every DynamoDB action.
type DynamoInput struct {
	TableName string

	KeySchema            []struct{ AttributeName, KeyType string }
	AttributeDefinitions []struct{ AttributeName, AttributeType string }
	BillingMode          string

	Key, Item                             Item
	ConditionExpression, UpdateExpression *string
	ExpressionAttributeNames              map[string]string
	ExpressionAttributeValues             Item
	ReturnValues                          string

	ConsistentRead    bool
	Limit             int
	ExclusiveStartKey Item
}

// Write is a change to a row. Old is nil if the row is new, and New is nil if it was deleted.
type Write struct {
	Caller, Table, Key string
	Old, New           Item
}

type dynamoService struct {
	// ordered is held across a request and its hook, so that the hook sees writes in order.
	ordered sync.Mutex
	onWrite func(Write) // guarded by ordered

	mu     sync.Mutex // guards tables; taken after ordered
	tables map[string]*table
}

// table has a hash key of type S and no range key.
type table struct {
	name, keyName   string
	created, active time.Time
	rows            map[string]Item // a stored Item is replaced, never changed
	keys            []string        // sorted
}

// OnWrite tells hook of each write that a client makes, in order and before the reply.
// The hook may use the cloud's direct methods, but must not wait or change the items.
func (c *Cloud) OnWrite(hook func(Write)) {
	c.dynamo.ordered.Lock()
	defer c.dynamo.ordered.Unlock()
	c.dynamo.onWrite = hook
}

// CreateTable makes an active table whose hash key is the string attribute keyName.
func (c *Cloud) CreateTable(name, keyName string) {
	c.dynamo.mu.Lock()
	defer c.dynamo.mu.Unlock()
	must(c.dynamo.create(name, keyName)).active = time.Time{}
}

// DeleteTable removes a table, if it exists.
func (c *Cloud) DeleteTable(name string) {
	c.dynamo.mu.Lock()
	defer c.dynamo.mu.Unlock()
	delete(c.dynamo.tables, name)
}

// Rows returns a copy of a table's rows by hash key, or nil if there is no such table.
func (c *Cloud) Rows(tableName string) map[string]Item {
	c.dynamo.mu.Lock()
	defer c.dynamo.mu.Unlock()
	t := c.dynamo.tables[tableName]
	if t == nil {
		return nil
	}
	rows := make(map[string]Item, len(t.rows))
	for key, row := range t.rows {
		rows[key] = maps.Clone(row)
	}
	return rows
}

// Row returns a copy of one row, or nil if it or its table is absent.
func (c *Cloud) Row(tableName, key string) Item {
	c.dynamo.mu.Lock()
	defer c.dynamo.mu.Unlock()
	if t := c.dynamo.tables[tableName]; t != nil {
		return maps.Clone(t.rows[key])
	}
	return nil
}

// PutRow stores a row in place of any with its key.
func (c *Cloud) PutRow(tableName string, row Item) {
	c.dynamo.mu.Lock()
	defer c.dynamo.mu.Unlock()
	t := must(c.dynamo.table(tableName))
	t.store(must(t.keyOf(row)), maps.Clone(row))
}

// DeleteRow removes a row, if it exists.
func (c *Cloud) DeleteRow(tableName, key string) {
	c.dynamo.mu.Lock()
	defer c.dynamo.mu.Unlock()
	must(c.dynamo.table(tableName)).store(key, nil)
}

func (d *dynamoService) prepare(call *Call, body []byte) error {
	in := &DynamoInput{}
	if err := decodeInput(body, in); err != nil {
		return err
	}
	for _, item := range []Item{in.Key, in.Item, in.ExpressionAttributeValues} {
		for _, value := range item {
			if err := value.validate(); err != nil {
				return err
			}
		}
	}
	call.DynamoDB = in
	call.Resource = in.TableName
	d.mu.Lock()
	if t := d.tables[in.TableName]; t != nil {
		call.Key = in.Key.Text(t.keyName) + in.Item.Text(t.keyName)
	}
	d.mu.Unlock()

	call.apply = func() (*reply, error) {
		output, err := d.applyAndNotify(call)
		if err != nil {
			return nil, err
		}
		return jsonReply(DynamoDB, http.StatusOK, output), nil
	}
	return nil
}

func (d *dynamoService) applyAndNotify(call *Call) (fields, error) {
	d.ordered.Lock()
	defer d.ordered.Unlock()
	output, write, err := d.apply(call)
	if write != nil && d.onWrite != nil {
		d.onWrite(*write)
	}
	return output, err
}

func (d *dynamoService) apply(call *Call) (fields, *Write, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	in := call.DynamoDB
	if call.Action == "CreateTable" {
		output, err := d.createTable(in)
		return output, nil, err
	}
	t, err := d.table(in.TableName)
	if err != nil {
		return nil, nil, err
	}
	if call.Action == "DescribeTable" {
		return fields{"Table": t.description()}, nil, nil
	}
	if time.Now().Before(t.active) {
		return nil, nil, tableNotFound(t.name)
	}
	switch call.Action {
	case "DeleteTable":
		delete(d.tables, t.name)
		return fields{}, nil, nil
	case "Scan":
		return t.scan(in.ExclusiveStartKey.Text(t.keyName), smallest(maxScanned, in.Limit, call.pageSize)), nil, nil
	case "GetItem":
		key, err := t.keyOf(in.Key)
		if row := t.rows[key]; row != nil {
			return fields{"Item": row}, nil, nil
		}
		return fields{}, nil, err
	case "PutItem", "UpdateItem", "DeleteItem":
		return t.write(call)
	}
	return nil, nil, refuse("UnknownOperationException", "the fake has no %s", call.IAMAction())
}

func (d *dynamoService) table(name string) (*table, error) {
	if t := d.tables[name]; t != nil {
		return t, nil
	}
	return nil, tableNotFound(name)
}

func tableNotFound(name string) error {
	return refuse("ResourceNotFoundException", "Requested resource not found: Table: %s not found", name)
}

func (d *dynamoService) create(name, keyName string) (*table, error) {
	if d.tables[name] != nil {
		return nil, refuse("ResourceInUseException", "Table already exists: %s", name)
	}
	now := time.Now()
	d.tables[name] = &table{name: name, keyName: keyName, created: now, active: now.Add(creationDelay), rows: map[string]Item{}}
	return d.tables[name], nil
}

func (d *dynamoService) createTable(in *DynamoInput) (fields, error) {
	if len(in.KeySchema) != 1 || len(in.AttributeDefinitions) != 1 || in.AttributeDefinitions[0].AttributeType != "S" ||
		in.BillingMode != "PAY_PER_REQUEST" {
		return nil, invalid("the fake has only PAY_PER_REQUEST tables with one key, of type S")
	}
	t, err := d.create(in.TableName, in.KeySchema[0].AttributeName)
	if err != nil {
		return nil, err
	}
	return fields{"TableDescription": t.description()}, nil
}

func (t *table) description() fields {
	status := "ACTIVE"
	if time.Now().Before(t.active) {
		status = "CREATING"
	}
	return fields{
		"TableName": t.name, "TableStatus": status, "CreationDateTime": epochSeconds(t.created),
		"TableArn":             fmt.Sprintf("arn:aws:dynamodb:%s:%s:table/%s", Region, Account, t.name),
		"KeySchema":            []fields{{"AttributeName": t.keyName, "KeyType": "HASH"}},
		"AttributeDefinitions": []fields{{"AttributeName": t.keyName, "AttributeType": "S"}},
	}
}

func (t *table) keyOf(item Item) (string, error) {
	if key := item[t.keyName].S; key != nil && *key != "" {
		return *key, nil
	}
	return "", invalid("The provided key element does not match the schema")
}

// store deletes the row if it is nil.
func (t *table) store(key string, row Item) {
	at, exists := slices.BinarySearch(t.keys, key)
	switch {
	case row != nil:
		t.rows[key] = row
		if !exists {
			t.keys = slices.Insert(t.keys, at, key)
		}
	case exists:
		delete(t.rows, key)
		t.keys = slices.Delete(t.keys, at, at+1)
	}
}

// scan reads each page from the rows as they are then. As on AWS, a full last page has a next key.
func (t *table) scan(after string, size int) fields {
	at, exists := slices.BinarySearch(t.keys, after)
	if exists {
		at++
	}
	keys := t.keys[at:min(at+size, len(t.keys))]
	items := make([]Item, len(keys))
	for i, key := range keys {
		items[i] = t.rows[key]
	}
	page := fields{"Items": items, "Count": len(items), "ScannedCount": len(items)}
	if len(keys) == size {
		page["LastEvaluatedKey"] = Item{t.keyName: String(keys[size-1])}
	}
	return page
}

func (t *table) write(call *Call) (fields, *Write, error) {
	in := call.DynamoDB
	keyed := in.Key
	if call.Action == "PutItem" {
		keyed = in.Item
	}
	key, err := t.keyOf(keyed)
	if err != nil {
		return nil, nil, err
	}
	old := t.rows[key]
	row, err := evaluate(in, old, t.keyName)
	if err != nil {
		return nil, nil, err
	}
	if call.Action != "UpdateItem" {
		row = in.Item
	}
	output := fields{}
	switch {
	case in.ReturnValues == "ALL_NEW" && call.Action == "UpdateItem":
		output["Attributes"] = row
	case in.ReturnValues != "" && in.ReturnValues != "NONE":
		return nil, nil, invalid("the fake has no ReturnValues %s for %s", in.ReturnValues, call.Action)
	}
	if old == nil && row == nil {
		return output, nil, nil
	}
	t.store(key, row)
	return output, &Write{Caller: call.Caller, Table: t.name, Key: key, Old: old, New: row}, nil
}
