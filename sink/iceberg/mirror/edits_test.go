package mirror_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	gluetypes "github.com/aws/aws-sdk-go-v2/service/glue/types"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/sink/iceberg/mirror"
)

// These tests are of what operators do to the settings, the log and the mirrors.

func TestANewKeyThatEarlierChangesLackLeavesTheRowsAlone(t *testing.T) {
	r := newRig(t)
	r.merge(inserts(2)...)
	r.restart(overriding(mirror.Override{Key: []string{"idd"}}))
	if problem := r.try().Problem; problem == nil {
		t.Error("the mirror took a key that no change has")
	}
	r.want("id=1 v=0", "id=2 v=0")
	r.restart(overriding(mirror.Override{}))
	r.merge(remove(3, 1))
	r.want("id=2 v=0")
}

func TestAChosenTypeRejectsTheMergedChangesThatDoNotFit(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1,"v":"a"}`))
	r.restart(choosing("v", "long"))
	r.merge()
	r.want(`_unmapped={"v":"a"} id=1`)
	r.wantBad(badrow.CauseValueUnfit)
}

func TestCorrectedSettingsApplyToTheOlderRows(t *testing.T) {
	t.Run("the unit of a time", func(t *testing.T) {
		r := newRig(t, choosing("at", "epochMicros"))
		r.merge(insert(1, `{"id":1,"at":1772618400000}`))
		r.restart(choosing("at", "epochMillis"))
		r.send(insert(2, `{"id":2,"at":1772618400000}`))
		r.merge()
		r.want("at=2026-03-04T10:00:00Z id=1", "at=2026-03-04T10:00:00Z id=2")
	})
	t.Run("partialImages", func(t *testing.T) {
		r := newRig(t)
		r.merge(insert(1, `{"id":1,"memo":"m"}`), update(2, `{"id":1,"v":1}`))
		r.restart(overriding(mirror.Override{PartialImages: true}))
		r.send(update(3, `{"id":1,"v":2}`))
		r.merge()
		r.want("id=1 memo=m v=2")
	})
	t.Run("columnTypes of an idle table", func(t *testing.T) {
		r := newRig(t)
		r.merge(insert(1, `{"id":1,"v":1}`))
		r.restart(choosing("v", "long"))
		r.merge()
		r.wantTypes("id:long v:long")
	})
	t.Run("a number becomes a time after a trim", func(t *testing.T) {
		r := newRig(t)
		r.merge(insert(1, `{"id":1,"at":1772618400000001,"day":20516,"n":123456789012345}`))
		r.trim()
		r.restart(choosing("at", "epochMicros", "day", "date", "n", "long"))
		r.send(insert(2, `{"id":2}`))
		r.merge()
		r.want("at=2026-03-04T10:00:00.000001Z day=2026-03-04T00:00:00Z id=1 n=123456789012345", "id=2")
	})
}

func TestALogThatIsRestoredFromEarlierMetadataIsMergedOn(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`))
	earlier := r.load(logName).MetadataLocation()
	r.merge(insert(2, `{"id":2}`))
	r.merge(insert(3, `{"id":3}`))

	client := glue.NewFromConfig(r.cloud.Config("operator"))
	now := must(client.GetTable(t.Context(), &glue.GetTableInput{DatabaseName: new("lake"), Name: new("changes")})).Table
	now.Parameters["metadata_location"] = earlier
	must(client.UpdateTable(t.Context(), &glue.UpdateTableInput{DatabaseName: new("lake"), VersionId: now.VersionId, TableInput: &gluetypes.TableInput{
		Name: now.Name, Parameters: now.Parameters, StorageDescriptor: now.StorageDescriptor, TableType: now.TableType,
	}}))
	r.sink = r.newSink()
	r.restart()
	for id := 4; id <= 6; id++ {
		r.send(insert(id, fmt.Sprintf(`{"id":%d}`, id)))
		r.try()
	}
	r.merge()
	r.want("id=1", "id=2", "id=3", "id=4", "id=5", "id=6")
}

func TestAChangeOfTypeKeepsRowsThatTheLogHasLost(t *testing.T) {
	for name, lose := range map[string]func(r *rig, first int64){
		"rolled back": func(r *rig, first int64) { r.rollBack(logName, first); r.sink = r.newSink() },
		"deleted from": func(r *rig, _ int64) {
			r.alter(logName, func(tx *table.Transaction) error {
				return tx.Delete(r.t.Context(), ice.EqualTo(ice.Reference(columns.Version), insert(2, "").Version), nil)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.merge(insert(1, `{"id":1,"v":1}`, typed(`{"id":"long","v":"int"}`)))
			first := r.head(logName)
			r.merge(insert(2, `{"id":2,"v":2}`))
			lose(r, first)
			r.merge(insert(3, `{"id":3,"v":3}`))
			r.want("id=1 v=1", "id=2 v=2", "id=3 v=3")
			r.send(insert(4, `{"id":4,"v":"x"}`, typed(`{"v":"string"}`)))
			r.merge()
			r.want("id=1 v=1", "id=2 v=2", "id=3 v=3", "id=4 v=x")
		})
	}
}

func TestAColumnSurvivesANewCommentOrADrop(t *testing.T) {
	for name, edit := range map[string]func([]ice.NestedField) []ice.NestedField{
		"comment": func(fields []ice.NestedField) []ice.NestedField {
			fields[1].Doc = "The buyer's note"
			return fields
		},
		"drop": func(fields []ice.NestedField) []ice.NestedField { return slices.Delete(fields, 1, 2) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			types := typed(`{"id":"long","memo":"string"}`)
			r.merge(insert(1, `{"id":1,"memo":"a"}`, types), insert(2, `{"id":2,"memo":"b"}`, types))
			r.editSchema(edit)
			r.send(update(3, `{"id":1}`, types, memoUnchanged), insert(4, `{"id":3,"memo":"c"}`, types))
			r.merge()
			r.want("id=1 memo=a", "id=2 memo=b", "id=3 memo=c")
		})
	}
}

func TestAMistakenReloadedAtCanBeTakenBack(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`))
	r.restart(overriding(mirror.Override{ReloadedAt: r.now().Add(9 * time.Hour)}))
	r.wantStuck("in the future")
	r.want("id=1")

	r.restart(overriding(mirror.Override{ReloadedAt: epoch.Add(time.Hour)}))
	r.merge(at(20, change.Load, `{"id":2}`))
	r.want()
	r.restart(overriding(mirror.Override{ReloadedAt: epoch.Add(10 * time.Second)}))
	r.merge()
	r.want("id=2")
	r.restart(overriding(mirror.Override{}))
	r.merge(insert(30, `{"id":3}`))
	r.want("id=2", "id=3")
}
