package catalog_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

func commit(t *testing.T, c *catalog.Catalog, updates ...table.Update) {
	t.Helper()
	if _, _, err := c.CommitTable(t.Context(), id, nil, updates); err != nil {
		t.Fatal(err)
	}
}

// stageSnapshot adds a snapshot outside the main branch, which uses up a sequence number.
func stageSnapshot(t *testing.T, c *catalog.Catalog) {
	snapshot := *must(c.LoadTable(t.Context(), id)).CurrentSnapshot()
	snapshot.ParentSnapshotID = new(snapshot.SnapshotID)
	snapshot.SnapshotID = 1
	snapshot.SequenceNumber++
	commit(t, c, table.NewAddSnapshotUpdate(&snapshot))
}

func TestARefusedCommitIsAConflictOnlyIfTheTableHasMoved(t *testing.T) {
	for name, test := range map[string]struct {
		rival    func(*testing.T, *catalog.Catalog)
		conflict bool
	}{
		"no other writer": {func(*testing.T, *catalog.Catalog) {}, false},
		"an append": {func(t *testing.T, c *catalog.Catalog) {
			must(appendFile(t.Context(), must(c.LoadTable(t.Context(), id)), "b"))
		}, true},
		"a snapshot on another branch": {stageSnapshot, true},
		"a change of properties": {func(t *testing.T, c *catalog.Catalog) {
			time.Sleep(time.Second)
			commit(t, c, table.NewSetPropertiesUpdate(iceberg.Properties{"team": "web"}))
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				opts := w.options(catalog.REST, nil)
				tbl := must(appendFile(t.Context(), create(t, opts, nil), "a"))
				w.intercept = func(out http.ResponseWriter, request *http.Request) bool {
					if !isCommit(request) {
						return false
					}
					w.intercept = nil
					test.rival(t, open(t, opts))
					return refuse(out, http.StatusBadRequest, "BadRequestException", "Commit validation failed. [ErrorCode: 2010]")
				}
				_, err := appendFile(t.Context(), tbl, "c")
				if errors.Is(err, catalog.ErrConflict) != test.conflict {
					t.Errorf("got %v", err)
				}
				if test.conflict {
					wantOutage(t, err)
				} else {
					wantMistake(t, err, "what the catalog's message names")
				}
			})
		})
	}
}

func TestARefusedCommitIsNoMistakeWhileTheTableCannotBeLoaded(t *testing.T) {
	w := newWorld()
	tbl := create(t, w.options(catalog.REST, nil), nil)
	w.intercept = func(out http.ResponseWriter, request *http.Request) bool {
		if isCommit(request) {
			return refuse(out, http.StatusBadRequest, "BadRequestException", "Commit validation failed.")
		}
		return request.Method == http.MethodGet && refuse(out, http.StatusBadGateway, "BadGateway", "")
	}
	_, err := appendFile(t.Context(), tbl, "a")
	wantOutage(t, err)
}

func TestACommitToAnotherBranchIsAConflictOnGlue(t *testing.T) {
	opts := newWorld().options(catalog.Glue, nil)
	tbl := must(appendFile(t.Context(), create(t, opts, nil), "a"))
	stageSnapshot(t, open(t, opts))
	if _, err := appendFile(t.Context(), tbl, "b"); !errors.Is(err, catalog.ErrConflict) {
		t.Errorf("got %v", err)
	}
}
