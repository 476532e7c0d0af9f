package mirror_test

import (
	"testing"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	jsontypes "s3-loader/internal/typed"
	"s3-loader/sink/iceberg/mirror"
)

func TestDeclaredTypesAreExact(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1,
		`{"id":"9007199254740993","Paid":"true","total":12345678901234567890.123456,"day":"0001-01-01","at":"2026-03-04T10:00:00.25+01:00",`+
			`"local":"2026-03-04T10:00:00.000001","blob":"0x00ff","empty":"","doc":{"a":[1]},"tags":["a",null],"none":[],"big":123456789012345680000}`,
		typed(`{"id":"long","Paid":"boolean","total":"decimal(38,6)","day":"date","at":"timestamptz","local":"timestamp","blob":"binary",`+
			`"empty":"string","doc":"json","tags":"list<string>","none":"list<long>","big":"double"}`)))
	r.want(`at=2026-03-04T09:00:00.25Z big=1.2345678901234568e+20 blob=[0 255] day=0001-01-01T00:00:00Z doc={"a":[1]} empty= id=9007199254740993 ` +
		`local=2026-03-04T10:00:00.000001Z none=[] paid=true tags=[a <nil>] total=12345678901234567890.123456`)
	r.wantTypes("id:long paid:boolean total:decimal(38,6) day:date at:timestamptz local:timestamp blob:binary empty:string doc:string " +
		"tags:list<string> none:list<long> big:double")
	r.wantBad()
}

func TestUndeclaredTypesAreInferred(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{ColumnTypes: []jsontypes.Override{
		must(jsontypes.ParseOverride("*_us", "epochMicros")), must(jsontypes.ParseOverride("day", "date")),
	}}))
	r.merge(insert(1, `{"id":1,"n":2,"at":"2026-03-04T10:00:00Z","o":{},"nothing":null,"made_us":1000000,"day":1}`, typed(`{}`)))
	r.wantTypes("id:long n:double at:timestamptz o:string made_us:timestamptz day:date")
	r.want("at=2026-03-04T10:00:00Z day=1970-01-02T00:00:00Z id=1 made_us=1970-01-01T00:00:01Z n=2 o={}")
	r.merge(update(2, `{"id":1,"later":true}`, typed(`{}`)))
	r.want("id=1 later=true")
	r.wantBad()
	if r.logs.FilterMessageSnippet("decimal.handling.mode").Len() != 1 {
		t.Error("want one warning that names the producer's settings")
	}
}

func TestAColumnWidensWhateverTheOrderAndWhetherOrNotTheLogIsWhole(t *testing.T) {
	narrow := insert(1, `{"id":1,"n":7,"price":1.5,"scale":1.5,"mixed":5,"day":"2026-03-04"}`,
		typed(`{"id":"int","n":"int","price":"decimal(4,2)","scale":"decimal(4,2)","mixed":"int","day":"date"}`))
	wide := insert(2, `{"id":5000000000,"n":5000000000,"price":1000.5,"scale":0.125,"mixed":"five","day":"2026-03-05T10:00:00"}`,
		typed(`{"id":"long","n":"long","price":"decimal(20,2)","scale":"decimal(4,3)","mixed":"string","day":"timestamp"}`))
	for _, isTrimmed := range []bool{false, true} {
		for _, order := range [][2]change.Change{{narrow, wide}, {wide, narrow}} {
			r := newRig(t)
			order[0].Version, order[1].Version = narrow.Version, wide.Version
			r.merge(order[0])
			if isTrimmed {
				r.trim()
			}
			r.merge(order[1])
			r.merge(update(3, string(narrow.Row), typed(string(narrow.Types))))
			r.wantTypes("id:long n:long price:decimal(20,2) scale:decimal(5,3) mixed:string day:timestamp")
			r.want("day=2026-03-04T00:00:00Z id=1 mixed=5 n=7 price=1.50 scale=1.500",
				"day=2026-03-05T10:00:00Z id=5000000000 mixed=five n=5000000000 price=1000.50 scale=0.125")
			r.wantBad()
		}
	}
}

func TestALateDefinitionReplacesInferredTypes(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{Key: []string{"id"}}))
	r.merge(insert(2, `{"id":1,"total":12.5,"note":"2026-03-04T10:00:00+01:00"}`, bare))
	r.merge(at(1, change.Define, "", typed(`{"id":"int","total":"decimal(6,2)","note":"string"}`)))
	r.wantTypes("id:int total:decimal(6,2) note:string")
	r.want("id=1 note=2026-03-04T10:00:00+01:00 total=12.50")
}

func TestAValueThatItsColumnCannotHoldIsKeptAndRejected(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{PartialImages: true}), func(o *mirror.Options) { o.MaxColumns = 3 })
	r.merge(insert(1, `{"id":1,"day":"infinity","v":1,"more":"x"}`, typed(`{"id":"long","day":"date","v":"long"}`)))
	r.wantBad(badrow.CauseValueUnfit)
	r.merge(update(2, `{"id":1,"v":2}`))
	r.want(`_unmapped={"day":"infinity","more":"x"} id=1 v=2`)

	r.trim()
	r.restart(overriding(mirror.Override{PartialImages: true, ColumnTypes: []jsontypes.Override{must(jsontypes.ParseOverride("day", "string"))}}))
	r.merge(update(3, `{"id":1,"more":null}`))
	r.want(`day=infinity id=1 v=2`)
	r.wantBad()
}

func TestEveryColumnGetsANameOfItsOwn(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1,"Name":"a","name":"b","_version":"c","_unmapped":"d","unit price":"e"}`))
	r.wantTypes("id:long name:string name_82a353:string _version_02bc8f:string _unmapped_:string unit_price:string")
}

func TestScrubbedColumnsHaveTheTypesOfWhatIsLeft(t *testing.T) {
	scrubbing := func(key string) func(*mirror.Options) {
		return func(o *mirror.Options) {
			o.IsHashed = func(column string) bool { return column == "id" || column == "phones" }
			o.IsDropped = func(column string) bool { return column == "email" }
			o.HashKey = key
		}
	}
	r := newRig(t, scrubbing("one"))
	r.merge(insert(1, `{"id":"ab12","email":"from before the setting"}`, typed(`{"id":"long","email":"string","phones":"list<long>"}`)))
	r.wantTypes("id:string phones:list<string>")
	r.want("id=ab12")

	r.restart(scrubbing("another"))
	r.send(update(2, `{"id":"cd34"}`))
	r.wantStuck("records.hashKey", "reload")
	r.drop(mirrorName)
	r.wantStuck("records.hashKey") // the log has hashes of both keys
	r.merge(at(3, change.Reload, ""), at(4, change.Load, `{"id":"cd34"}`))
	r.want("id=cd34")
}

func TestARowMovesBetweenPartitions(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{PartitionBy: []columns.Partition{
		{Transform: columns.Day, Column: "at"}, {Transform: columns.Identity, Column: "Region"},
	}}))
	types := typed(`{"id":"long","at":"timestamp","Region":"string"}`)
	r.merge(insert(1, `{"id":1,"at":"2026-03-04T10:00:00","Region":"a/b"}`, types), insert(2, `{"id":2}`), insert(3, `{"id":3,"Region":""}`))
	r.merge(update(4, `{"id":1,"at":"2026-03-05T10:00:00","Region":"c"}`))
	r.want("at=2026-03-05T10:00:00Z id=1 region=c", "id=2", "id=3 region=")
	if files := r.files(mirrorName); len(files) != 3 {
		t.Errorf("%d files for 3 partitions", len(files))
	}
}

func TestAWideningThatComesLateMendsItsRows(t *testing.T) {
	define := func(n int, kind string) change.Change {
		return at(n, change.Define, "", typed(`{"id":"`+kind+`","v":"`+kind+`"}`))
	}
	wideKey, wideValue := insert(4, `{"id":5000000000,"v":1}`, bare), insert(5, `{"id":1,"v":5000000000}`, bare)
	for _, isTrimmed := range []bool{false, true} {
		r := newRig(t)
		r.merge(define(1, "int"), insert(2, `{"id":2}`, bare))
		if isTrimmed {
			r.trim()
		}
		r.merge(wideKey, wideValue)
		r.wantBad(badrow.CauseMissingKey, badrow.CauseValueUnfit)
		r.merge(define(3, "long"))
		if isTrimmed {
			r.want("id=1 v=5000000000", "id=2")
			r.merge(wideKey) // as a replay of its bad row does
		}
		r.want("id=1 v=5000000000", "id=2", "id=5000000000 v=1")
		r.wantBad()
	}
}

func TestAKeyThatIsSpeltInANewWayNeedsAReload(t *testing.T) {
	for _, isMergedFirst := range []bool{false, true} {
		r := newRig(t)
		zoned := typed(`{"id":"timestamptz"}`)
		r.send(insert(1, `{"id":"2026-03-04T10:00:00"}`, typed(`{"id":"timestamp"}`)))
		if isMergedFirst {
			r.merge()
		}
		r.send(update(2, `{"id":"2026-03-04T10:00:00Z"}`, zoned))
		r.wantStuck("the key's column id", "reload")
		r.merge(at(3, change.Reload, "", bare), at(4, change.Load, `{"id":"2026-03-04T10:00:00Z"}`, zoned))
		r.wantTypes("id:timestamptz")
		r.want("id=2026-03-04T10:00:00Z")
	}
}

func TestAKeysNewTypeMustHoldItsValues(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":"a"}`, typed(`{"id":"string"}`)))
	r.trim()
	r.restart(choosing("id", "long"))
	if problem := r.try().Problem; problem == nil {
		t.Error("the mirror took a key that its rows do not fit")
	}
	r.want("id=a")
}

func TestAPartitionsSourceCanWiden(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{PartitionBy: []columns.Partition{{Transform: columns.Identity, Column: "v"}}}))
	rows := inserts(20)
	typed(`{"id":"long","v":"int"}`)(&rows[0])
	r.merge(rows...)
	r.merge(remove(29, 3))
	r.merge(update(30, `{"id":1,"v":0}`, typed(`{"v":"long"}`)), remove(31, 2))
	if got := r.rows(mirrorName); len(got) != 18 {
		t.Errorf("the mirror has %q", got)
	}
}

func TestADoubleHoldsWhatJSONHasNoNumberFor(t *testing.T) {
	r := newRig(t)
	double := typed(`{"id":"long","v":"double"}`)
	r.merge(insert(1, `{"id":1,"v":"NaN"}`, double), insert(2, `{"id":2,"v":"Infinity"}`), insert(3, `{"id":3,"v":"-Infinity"}`))
	r.want("id=1 v=NaN", "id=2 v=+Inf", "id=3 v=-Inf")
	r.trim()
	r.merge(at(4, change.Define, "", typed(`{"v":"string"}`)))
	r.want("id=1 v=NaN", "id=2 v=Infinity", "id=3 v=-Infinity")
	r.wantBad()
}

func TestAnIntegerThatDMSHasRoundedIsNotBelieved(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1.234567890123457e+18}`), insert(2, `{"id":1e3,"v":1.234567890123457e+18}`, typed(`{"id":"long","v":"long"}`)))
	r.want(`_unmapped={"v":1.234567890123457e+18} id=1000`)
	r.wantBad(badrow.CauseMissingKey, badrow.CauseValueUnfit)
}
