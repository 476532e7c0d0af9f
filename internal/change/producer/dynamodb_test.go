package producer_test

import (
	"errors"
	"testing"

	"s3-loader/internal/change/producer"
)

const (
	modify = `{"eventSource":"aws:dynamodb","eventID":"e-1","eventName":"MODIFY","tableName":"carts","dynamodb":{
 "ApproximateCreationDateTime":1772618401100250,"ApproximateCreationDateTimePrecision":"MICROSECOND",
 "Keys":{"sk":{"N":"1"},"pk":{"S":"c7"}},"OldImage":{"qty":{"N":"1"}},"NewImage":{"v":{"B":"YUdrPQ=="}}}}`

	summary = `{"tableArn":"arn:aws:dynamodb:eu-west-1:111122223333:table/carts","exportTime":"2026-03-05T00:00:00.000Z","outputFormat":"DYNAMODB_JSON"}`
)

func TestAChangeFromDynamoDBBecomesALine(t *testing.T) {
	c := translate(t, new(producer.DynamoDB), modify, "")
	want(t, c.AppendLine(nil), `{"schema":"dynamodb","table":"carts","op":"update","version":"100064c2fe21eb1da","id":"e-1",`+
		`"time":"2026-03-04T10:00:01.10025Z","sent":"2026-03-04T10:00:01.10025Z","key":["pk","sk"],`+
		`"types":{"v":"binary"},"row":{"v":"6869"},"before":{"qty":1}}`)

	removed := translate(t, new(producer.DynamoDB), with(modify, "MODIFY", "REMOVE"), "")
	want(t, removed.Row, `{"sk":1,"pk":"c7"}`)
	want(t, removed.Before, `{"qty":1}`)

	inMillis := func(time string) string { return with(modify, "1772618401100250", time, "MICROSECOND", "MILLISECOND") }
	wantRising(t, new(producer.DynamoDB), inMillis("1772618401100"), modify, inMillis("1772618401101"))
}

func TestDynamoDBTypesAndValues(t *testing.T) {
	for _, c := range []struct{ sent, t, value string }{
		{`{"S":"a\"b"}`, "string", `"a\"b"`},
		{`{"BOOL":false}`, "boolean", "false"},
		{`{"NULL":true}`, "", "null"},
		{`{"N":"12345678901234567890123456789012345678"}`, "", "12345678901234567890123456789012345678"},
		{`{"NS":["+01.50E2","-.50","1e-3","-0.0","100","1E+999"]}`, "json", "[150,-0.5,0.001,0,100,1E999]"},
		{`{"SS":["a"]}`, "list<string>", `["a"]`},
		{`{"BS":["YUdrPQ=="]}`, "list<binary>", `["6869"]`},
		{`{"L":[]}`, "json", "[]"},
		{`{"M":{"a":{"L":[{"N":"1"},{"M":{}}]}}}`, "json", `{"a":[1,{}]}`},
	} {
		got := translate(t, new(producer.DynamoDB), with(modify, `{"B":"YUdrPQ=="}`, c.sent), "")
		want(t, got.Row, `{"v":`+c.value+`}`)
		if c.t != "" {
			c.t = `{"v":"` + c.t + `"}`
		}
		want(t, got.Types, c.t)
	}
}

func TestWhatDynamoDBCannotGiveNamesItsCause(t *testing.T) {
	wantRefused(t, new(producer.DynamoDB), map[string]string{
		`{"Item":{}}`:                                  "records.envelope",
		with(modify, `"tableName":"carts",`, ""):       "tableName",
		with(modify, "1772618401100250", "null"):       "ApproximateCreationDateTime",
		with(modify, "NewImage", "Other"):              "NewImage",
		with(modify, "YUdrPQ==", "aGk="):               "attribute",
		with(modify, `qty":{"N":"1"`, `qty":{"N":"x"`): "attribute",
		with(modify, `{"B":`, `{"S":"a","B":`):         "attribute",
	})
}

func TestAnExportsItemsAreAnInitialLoad(t *testing.T) {
	export, err := producer.ParseExport([]byte(summary))
	if err != nil {
		t.Fatal(err)
	}
	c := translate(t, new(producer.DynamoDB), string(export.AppendRecord(nil, []byte(`{"Item":{"v":{"B":"aGk="}}}`))), "")
	want(t, c.AppendLine(nil), `{"schema":"dynamodb","table":"carts","op":"load","version":"000064c3b9e20e000",`+
		`"time":"2026-03-05T00:00:00Z","sent":"2026-03-05T00:00:00Z","types":{"v":"binary"},"row":{"v":"6869"}}`)

	for text, wanted := range map[string]error{
		with(summary, "DYNAMODB_JSON", "ION"):                                             producer.ErrIonExport,
		with(summary, `"exportTime"`, `"exportType":"INCREMENTAL_EXPORT","exportToTime"`): producer.ErrIncrementalExport,
	} {
		if _, err := producer.ParseExport([]byte(text)); !errors.Is(err, wanted) {
			t.Errorf("got %v, want %v", err, wanted)
		}
	}
}
