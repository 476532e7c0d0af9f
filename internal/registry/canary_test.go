package registry_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/internal/registry"
	"s3-loader/internal/typed"
)

// served gives a resolver that has read the named schemas, and has yet to read "new".
func (w *web) served(t *testing.T, names ...string) *registry.Iglu {
	iglu := w.iglu(t, onlyA)
	w.publish("a", "new", "1-0-0", object("x", "string"))
	for _, name := range names {
		w.publish("a", name, "1-0-0", object("x", "string"))
		wantEntity(t, iglu, key(name, "1-0-0"), "struct<x:string>")
	}
	return iglu
}

func TestAHostThatLacksEverythingIsDown(t *testing.T) {
	for _, c := range []struct {
		code   int
		names  []string
		outage time.Duration
	}{
		{404, []string{"private_1"}, 50 * time.Minute},
		{410, []string{"private_1"}, time.Minute},
		{404, []string{"private_1", "private_2", "private_3"}, 90 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWeb()
			iglu := w.served(t, c.names...)
			w.serve("a", status(c.code))
			time.AfterFunc(c.outage, func() { w.serve("a", nil) })
			_, err := iglu.EntitySince(t.Context(), key("new", "1-0-0"), time.Time{})
			if logged := strings.Join(w.failures, "\n"); err != nil || !strings.Contains(logged, "served before") || strings.Contains(logged, "private") {
				t.Errorf("%+v gave %v, and logged %.200q", c, err, logged)
			}
		})
	}
}

func TestAMissFromJustBeforeAHostCameBackIsNotBelieved(t *testing.T) {
	w := newWeb()
	iglu := w.served(t, "old")
	w.serve("a", func(reply http.ResponseWriter, _ *http.Request) {
		w.serve("a", nil)
		reply.WriteHeader(http.StatusNotFound)
	})
	wantEntity(t, iglu, key("new", "1-0-0"), "struct<x:string>")
}

func TestADeletedSchemaIsNoLastingOutage(t *testing.T) {
	for stall, names := range map[time.Duration][]string{0: {"kept", "deleted"}, time.Hour: {"deleted"}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWeb()
			iglu, began := w.served(t, names...), time.Now()
			w.publish("a", "deleted", "1-0-0", "")
			for _, name := range []string{"invented", "another"} {
				wantUnresolved[*typed.Entity](t, "in no Iglu repository")(iglu.EntitySince(t.Context(), key(name, "1-0-0"), time.Time{}))
			}
			if took := time.Since(began).Truncate(time.Minute); took != stall {
				t.Errorf("having served %q, it stalled for %s", names, took)
			}
		})
	}
}
