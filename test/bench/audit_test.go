package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"s3-loader/test/fakeaws"
)

func archiveOf(t *testing.T, objects map[string][]byte) *archive {
	t.Helper()
	cloud := fakeaws.New()
	cloud.CreateBucket(objectBucket)
	client := s3.NewFromConfig(cloud.Config("test"))
	for key, body := range objects {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(objectBucket), Key: new("good/" + key), Body: bytes.NewReader(body)})
		if err != nil {
			t.Fatal(err)
		}
	}
	return newArchive(cloud)
}

func trafficOf(count int, lines ...string) traffic {
	var c corpus
	for _, line := range lines {
		c.lines = append(c.lines, []byte(line))
	}
	return traffic{c.indexed(), count}
}

const anOrder = `{"id":"f3badd12-46c0-49be-a8e8-384ec39fcf23","type":"a","tenant":"t1","at":"2026-03-01T23:59:59Z"}`

func TestTheAuditPassesOnlyAnExactArchive(t *testing.T) {
	// The corpus has one line, so a plain count of its copies would pass the third case.
	sent := trafficOf(4, anOrder)
	line := sent.collect()
	sound := gzipLines(line[2:])
	for name, c := range map[string]struct {
		second []byte
		want   string
	}{
		"exact":                  {gzipLines([][]byte{line[3], line[2]}), "<nil>"},
		"one lost":               {gzipLines(line[3:]), "1 lost, 0 repeated, and 0 stored"},
		"one in another's stead": {gzipLines([][]byte{line[2], line[2]}), "1 lost, 1 repeated, and 0 stored"},
		"one twice":              {gzipLines(line[1:]), "0 lost, 1 repeated, and 0 stored"},
		"one changed":            {gzipLines([][]byte{line[2], bytes.ToUpper(line[3])}), "1 lost, 0 repeated, and 1 stored"},
		"cut short":              {sound[:len(sound)-1], "read the object good/second"},
	} {
		objects := archiveOf(t, map[string][]byte{"first.zst": zstdLines(line[:2]), "second.gz": c.second, "_check": nil})
		if _, err := objects.audit(t.Context(), sent); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestTheAuditRefusesRecordsThatAreNotDistinct(t *testing.T) {
	sent := trafficOf(2, "a", "a")
	objects := archiveOf(t, map[string][]byte{"1.gz": gzipLines(sent.collect())})
	if _, err := objects.audit(t.Context(), sent); !strings.Contains(fmt.Sprint(err), "only 1 of the 2 records sent are distinct") {
		t.Errorf("got %v", err)
	}
}

func TestTheAuditPassesOnlyOrdersInTheirOwnFolders(t *testing.T) {
	const own = "tenant=t1/type=a/dt=2026-03-01"
	sent := trafficOf(1, anOrder)
	for want, folders := range map[string][]string{
		"<nil>":                       {own},
		"1 lost":                      {"tenant=t1/type=a/dt=2026-03-02"},
		"1 stored that were not sent": {own, "tenant=t2/type=a/dt=2026-03-01"},
		"1 repeated":                  {own, own},
	} {
		objects := map[string][]byte{}
		for i, folder := range folders {
			objects[fmt.Sprintf("%s/%d.gz", folder, i)] = gzipLines(sent.collect())
		}
		if _, err := (orderFolders{archive: archiveOf(t, objects)}).audit(t.Context(), sent); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", folders, err, want)
		}
	}
}

func TestTheCrowdedAuditFailsIfBatchesWereSealedEarly(t *testing.T) {
	sent := trafficOf(2, anOrder)
	objects := map[string][]byte{}
	for i, line := range sent.collect() {
		objects[fmt.Sprintf("tenant=t1/type=a/dt=2026-03-01/%d.gz", i)] = gzipLines([][]byte{line})
	}
	_, err := orderFolders{archive: archiveOf(t, objects), fullBatches: true}.audit(t.Context(), sent)
	if !strings.Contains(fmt.Sprint(err), "sealed early") {
		t.Errorf("got %v", err)
	}
}

func TestARunPastABoundFails(t *testing.T) {
	c := benchCase{group: boundsGroup}
	for want, r := range map[string]result{
		"<nil>":           {peakMiB: c.allowedMiB(), wallSeconds: 25},
		"start-up sum":    {peakMiB: c.allowedMiB() + 1},
		"shutdownTimeout": {wallSeconds: 25.1},
	} {
		if got := fmt.Sprint(c.checkBounds(r)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
