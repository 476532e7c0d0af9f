package batching_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"s3-loader/batching"
)

func eachKind(t *testing.T, test func(*testing.T, batching.PartOptions)) {
	t.Run("gzip", func(t *testing.T) { test(t, batching.PartOptions{GzipLevel: 1}) })
	t.Run("zstd", func(t *testing.T) { test(t, batching.PartOptions{ZstdLevel: 1}) })
	t.Run("spool", func(t *testing.T) { test(t, spooled) })
}

func TestSpoolTakesAnyBytes(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"", "\n", "\x00", "\xff\xff\xff\xff", strings.Repeat("\r\n", 150_000)})
	anyText := rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) string { return string(data) })
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.OneOf(awkward, anyText), 1, 20).Draw(t, "items")
		buffer := newBuffer(64<<20, spooled)
		for fetch := range slices.Chunk(want, rapid.IntRange(1, 20).Draw(t, "fetch")) {
			mustAppend(t, buffer, "a", unit(1, "all", fetch...))
		}
		if got := itemsOf(t, onlyBatch(t, buffer, func() {}).Parts[0].Objects[0]); !slices.Equal(got, want) {
			t.Fatalf("other items came back than went in")
		}
	})
}

func TestSpoolCannotPassForAGzipFile(t *testing.T) {
	part := batching.NewPart(spooled)
	part.Add(0, batching.Item{Group: "all", Data: []byte("row")})
	part.Finish()
	defer func() {
		if recover() == nil {
			t.Error("Open gave a file that nobody could read")
		}
	}()
	part.Objects[0].Open()
}

func TestOneRecordOfManyRunsComesBackWhole(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	want := []string{"", strings.Repeat("huge ", 1<<20)}
	for range 1500 {
		want = append(want, strings.Repeat(noise(rng, 40), 100))
	}
	eachKind(t, func(t *testing.T, options batching.PartOptions) {
		buffer := newBuffer(64<<20, options)
		object := onlyBatch(t, buffer, func() { mustAppend(t, buffer, "a", unit(1, "all", want...)) }).Parts[0].Objects[0]
		var readers sync.WaitGroup
		for range 2 {
			readers.Go(func() {
				if !slices.Equal(itemsOf(t, object), want) {
					t.Error("other items came back than went in")
				}
			})
		}
		readers.Wait()
		if options.GzipLevel > 0 && !slices.Equal(unpack(t, object), want) {
			t.Error("the file has other lines")
		}
	})
}

func TestEachStopsAtAnErrorAndSurvivesAnAppendToItsData(t *testing.T) {
	eachKind(t, func(t *testing.T, options batching.PartOptions) {
		buffer := newBuffer(1<<20, options)
		batch := onlyBatch(t, buffer, func() { mustAppend(t, buffer, "a", unit(1, "all", "one", "two", "three")) })
		enough := errors.New("enough")
		var got []string
		err := batch.Parts[0].Objects[0].Each(func(_ int, data []byte) error {
			got = append(got, string(append(data, "!!"...)))
			if len(got) == 2 {
				return enough
			}
			return nil
		})
		if !errors.Is(err, enough) || !slices.Equal(got, []string{"one!!", "two!!"}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestObjectListsWhatItsItemsUseOnce(t *testing.T) {
	buffer := newBuffer(1<<20, spooled)
	uses := make([]any, 0, 2) // the caller may reuse it
	add := func(l lane, group string, schemas ...any) {
		u := unit(1, group, "row")
		uses = append(uses[:0], schemas...)
		u.Items[0].Uses = uses
		mustAppend(t, buffer, l, u)
	}
	batch := onlyBatch(t, buffer, func() {
		add("lost", "first", "x", "y")
		add("kept", "second", "y")
		add("kept", "first", "z", "x")
		add("kept", "second", "y", "y")
	})
	objects := batch.Parts[0].Objects
	if !slices.Equal(objects[0].Uses, []any{"x", "y", "z"}) || !slices.Equal(objects[1].Uses, []any{"y"}) {
		t.Errorf("the objects use %v and %v", objects[0].Uses, objects[1].Uses)
	}

	rest, err := batch.WithoutLanes([]batching.Lane{lane("lost")})
	if err != nil {
		t.Fatal(err)
	}
	if got := rest.Parts[0].Objects[0].Uses; !slices.Contains(got, "x") || !slices.Contains(got, "z") {
		t.Errorf("without a lane, the first object uses only %v", got)
	}
}

func TestGroupsPastMaxGroupsShareTheOverflowObject(t *testing.T) {
	buffer := newBuffer(64<<20, batching.PartOptions{MaxGroups: 2})
	want := map[any][]string{}
	batch := onlyBatch(t, buffer, func() {
		// That is more groups than seal a batch with no MaxGroups.
		for i := range 3000 {
			group := i % 1500
			mustAppend(t, buffer, "a", unit(i, group, strconv.Itoa(i)))
			var object any
			if group < 2 {
				object = group
			}
			want[object] = append(want[object], strconv.Itoa(i))
		}
	})
	rest, err := batch.WithoutLanes(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range []*batching.Batch{batch, rest} {
		if got := byGroup(t, b.Parts[0]); !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %d objects, and %d items in the overflow object", len(got), len(got[nil]))
		}
	}
}

func TestOneRecordOpensALimitedNumberOfObjects(t *testing.T) {
	const groups = 30_000
	flood := unit(2, nil)
	want := map[any][]string{"known": {"before", "within"}}
	for i := range groups {
		flood.Items = append(flood.Items, batching.Item{Group: i, Data: []byte(strconv.Itoa(i))})
		var object any
		if i < batching.MaxObjectsPerRecord {
			object = i
		}
		want[object] = append(want[object], strconv.Itoa(i))
	}
	// Objects that are open already take their items, and neither another part nor the next record is short of any.
	flood.Items = append(flood.Items,
		batching.Item{Group: "known", Data: []byte("within")},
		batching.Item{Part: 1, Group: "bad", Data: []byte("row")})
	want["new"] = []string{"after"}

	eachKind(t, func(t *testing.T, options batching.PartOptions) {
		buffer := newBuffer(64<<20, options, options)
		batch := onlyBatch(t, buffer, func() {
			mustAppend(t, buffer, "a", unit(1, "known", "before"), flood, unit(3, "new", "after"))
		})
		if got := byGroup(t, batch.Parts[0]); !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %d objects, and %d items in the overflow object", len(got), len(got[nil]))
		}
		if got := byGroup(t, batch.Parts[1]); len(got["bad"]) != 1 {
			t.Errorf("the other part has %v", got)
		}
	})
}

func TestPartOutsideABufferKeepsItemsAndTheirMarks(t *testing.T) {
	eachKind(t, func(t *testing.T, options batching.PartOptions) {
		rng := rand.New(rand.NewPCG(8, 8))
		part := batching.NewPart(options)
		want := map[any][]string{}
		var data []byte
		// One group fills whole runs, and the others together hold more than may stay uncompressed.
		for range 6000 {
			mark, group := rng.IntN(3), rng.IntN(40)*min(rng.IntN(5), 1)
			text := strconv.Itoa(mark) + strings.Repeat(noise(rng, 8), rng.IntN(500))
			data = append(data[:0], text...)
			part.Add(mark, batching.Item{Group: group, Data: data})
			want[group] = append(want[group], text)
		}
		part.Finish()

		if !maps.EqualFunc(byGroup(t, part), want, slices.Equal) {
			t.Fatal("other items came back than went in")
		}
		for _, object := range part.Objects {
			err := object.Each(func(mark int, data []byte) error {
				if int(data[0]-'0') != mark {
					return errors.New("an item has another's mark")
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}
